package card

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"ninferkit/internal/checkpoint"
)

const (
	maxNoticeBytes = 256 << 10 // several times the longest common licence
	maxNotices     = 64        // of one source
)

var noticeName = regexp.MustCompile(`(?i)^(licen[cs]e|notice|copying|use_policy)([._-][\w-]+)*$`)

var frontMatter = regexp.MustCompile(`(?s)^\x{feff}?---[ \t]*\r?\n(.*?)\r?\n---`)

// licenceLine finds the licence's keys line by line. A stranger's YAML is not
// worth parsing whole for three scalars.
var licenceLine = regexp.MustCompile(`(?m)^(license|license_name|license_link):\s*(?:- +|\[)?["']?([\w(][^\r\n"'\]<>|]*)`)

// readLicence returns the licence that a README declares, or the zero Licence.
func readLicence(readme []byte) (l Licence) {
	match := frontMatter.FindSubmatch(readme)
	if match == nil {
		return l
	}
	fields := map[string]*string{"license": &l.ID, "license_name": &l.Name, "license_link": &l.Link}
	for _, line := range licenceLine.FindAllSubmatch(match[1], -1) {
		if value, _, _ := strings.Cut(string(line[2]), " #"); !strings.HasSuffix(value, ":") && !strings.Contains(value, ": ") {
			*fields[string(line[1])] = strings.TrimSpace(value)
		}
	}
	return l
}

// ReadTerms returns the licence and the notices that lie in a checkpoint's folder.
func ReadTerms(ctx context.Context, folder *checkpoint.Checkpoint) (Licence, []Notice, error) {
	readme, err := folder.ReadFile(ctx, ReadmeName, checkpoint.MaxTextBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Licence{}, nil, err
	}
	names, err := folder.FileNames()
	errs := []error{err}
	var notices []Notice
	for _, name := range slices.Sorted(slices.Values(names)) {
		if !noticeName.MatchString(name) {
			continue
		}
		if len(notices) == maxNotices {
			return Licence{}, nil, fmt.Errorf("%s is one of more than %d licence files; write this card by hand", folder.Path(name), maxNotices)
		}
		text, err := folder.ReadFile(ctx, name, maxNoticeBytes)
		if errors.Is(err, checkpoint.ErrTooLong) || slices.Contains(text, 0) {
			text, err = []byte("This file is too long to quote, or is not text. Read it at the source."), nil
		}
		notices, errs = append(notices, Notice{Name: name, Text: strings.ToValidUTF8(string(text), "\ufffd")}), append(errs, err)
	}
	return readLicence(readme), notices, errors.Join(errs...)
}
