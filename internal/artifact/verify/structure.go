package verify

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/internal/artifact"
	"ninferkit/internal/pipeline/repair"
	"ninferkit/internal/tokenizer"
)

const (
	headerBytes = 32
	// maxResourceBytes is twenty times the largest tokenizer.
	maxResourceBytes = 256 << 20
)

// checkStructure does what a reader puts off until first use, and checks the padding that it never looks at.
func (v *verifier) checkStructure() {
	for i, segment := range v.file.Files {
		raw, err := v.file.Stored.Raw(i)
		if err == nil {
			begin := int64(headerBytes)
			if i == 0 {
				begin += int64(len(v.file.Stored.Layout().Text))
			}
			if err = checkZero(raw, begin, raw.Size()-segment.PayloadBytes); err != nil {
				err = fmt.Errorf("the padding before the payload of file %d: %w", i, err)
			}
		}
		if err != nil {
			v.fail(checkStructure, 0, "%v", err)
		}
	}
	for i, o := range v.file.Objects {
		if _, err := v.file.Stored.Section(o.ID); err != nil {
			v.fail(checkStructure, 0, "%v", err)
		} else {
			v.readable = append(v.readable, &v.file.Objects[i])
		}
	}
}

// checkZero reads a range that alignment keeps short.
func checkZero(r io.ReaderAt, begin, end int64) error {
	padding := make([]byte, end-begin)
	if n, err := r.ReadAt(padding, begin); n < len(padding) {
		return err
	}
	if rest := bytes.TrimLeft(padding, "\x00"); len(rest) > 0 {
		return fmt.Errorf("byte %d is not zero", end-int64(len(rest)))
	}
	return nil
}

func (v *verifier) checkBindings() {
	var faults map[string]error
	v.model, faults = artifact.ReadModel(v.file.Directory)
	for _, name := range slices.Sorted(maps.Keys(faults)) {
		v.fail(checkBindings, 0, "%v", faults[name])
	}
	if v.model == nil {
		return
	}
	for _, p := range v.model.Parameters() {
		list := &v.result.Components
		if len(*list) == 0 || (*list)[len(*list)-1].Name != p.Component() {
			*list = append(*list, Component{Name: p.Component()})
		}
		(*list)[len(*list)-1].Parameters++
		if err := v.file.CheckBinding(p); err != nil {
			v.fail(checkBindings, 0, "%v", err)
		} else {
			v.parameters = append(v.parameters, p)
		}
	}
}

func (v *verifier) checkDivisors() {
	for _, use := range v.file.Uses {
		for _, a := range use.Auxiliaries {
			if a.Name != artifact.InputDivisor {
				continue
			}
			value, err := v.file.Scalar(v.file.Resolve(a))
			if err == nil && !(value > 0 && value <= math.MaxFloat32) {
				err = fmt.Errorf("%v is not a finite number above 0", value)
			}
			if err != nil {
				v.fail(checkWords, 0, "the %s of %q: %v", a.Name, use.Parameter, err)
			}
		}
	}
}

// checkResources returns the number of tokens, or 0 if the tokenizer is unreadable.
func (v *verifier) checkResources() int {
	if v.model == nil {
		return 0
	}
	files := map[string][]byte{}
	for _, c := range v.model.Components() {
		for _, role := range c.Resources {
			data, err := v.readResource(c.Name, role)
			if files[role] = data; err != nil {
				v.fail(checkResources, 0, "%s %v", role, err)
			}
		}
	}
	if len(v.faults[checkResources]) == 0 && v.model.Text.Family == arch.Qwen35 {
		v.checkDemands(files)
	}
	if files["tokenizer.json"] == nil || files["tokenizer_config.json"] == nil {
		return 0
	}
	domain, err := tokenizer.LoadDomain(files["tokenizer.json"], files["tokenizer_config.json"])
	if err != nil {
		v.fail(checkResources, 0, "the tokenizer: %v", err)
		return 0
	}
	if domain.Count() > v.model.Text.Vocab {
		v.fail(checkResources, 0, "the tokenizer has %d tokens, but the model only %d rows", domain.Count(), v.model.Text.Vocab)
	}
	return domain.Count()
}

// checkDemands warns of whatever a conversion would have repaired or refused.
func (v *verifier) checkDemands(resources map[string][]byte) {
	files := map[string]repair.File{}
	for role, data := range resources {
		files[role] = repair.File{Data: data, Origin: role}
	}
	found, err := repair.Qwen35(files, v.model.Vision)
	if err != nil {
		v.result.Warnings = strings.Split(err.Error(), "\n")
	}
	for _, change := range found.Changes {
		v.result.Warnings = append(v.result.Warnings, fmt.Sprintf("%s lacks a repair that a conversion makes: %s", change.Role, change.Action))
	}
}

func (v *verifier) readResource(component, role string) ([]byte, error) {
	c, _ := v.file.Component(component)
	i := slices.IndexFunc(c.Resources, func(r format.Resource) bool { return r.Role == role })
	if i < 0 {
		return nil, fmt.Errorf("is missing from component %s", component)
	}
	if size := v.file.Object(c.Resources[i].Object).Bytes; size > maxResourceBytes {
		return nil, fmt.Errorf("has %d bytes, above the limit of %d MiB", size, maxResourceBytes>>20)
	}
	switch data, err := v.file.Stored.Resource(component, role); {
	case err != nil:
		return nil, fmt.Errorf("cannot be read: %w", err)
	case !utf8.Valid(data):
		return nil, errors.New("is not UTF-8 text")
	case strings.HasSuffix(role, ".json") && !json.Valid(data):
		return nil, errors.New("is not valid JSON")
	default:
		return data, nil
	}
}

// checkProposal demands distinct tokens. Their number is 0 if it is unknown.
func (v *verifier) checkProposal(tokens int) {
	if !slices.ContainsFunc(v.parameters, func(p arch.Parameter) bool { return p.Name == arch.ProposalTokenIDs }) {
		return
	}
	if tokens == 0 {
		tokens = v.model.Text.Vocab
	}
	ids, err := v.file.Stored.Values(arch.ProposalTokenIDs)
	if err != nil {
		v.fail(checkWords, 0, "%v", err)
		return
	}
	seen := map[float32]bool{}
	for i, id := range ids {
		switch {
		case id < 0 || id >= float32(tokens):
			v.fail(checkWords, 0, "entry %d of %q is %.0f, outside the %d tokens", i, arch.ProposalTokenIDs, id, tokens)
			return
		case seen[id]:
			v.fail(checkWords, 0, "entry %d of %q repeats token %.0f", i, arch.ProposalTokenIDs, id)
			return
		}
		seen[id] = true
	}
}
