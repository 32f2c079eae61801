package format

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
)

// DefaultMaxFileBytes is the length beyond which NInfer's converter splits an artifact.
const DefaultMaxFileBytes = 32_000_000_000

// A Layout is an artifact complete but for the contents of its objects.
type Layout struct {
	Directory Directory // with Files and every Offset filled in
	Text      []byte    // the directory as it is stored, padded with spaces
}

// FileBytes returns the length of each file, in the order of Directory.Files.
func (l *Layout) FileBytes() []int64 {
	var sizes []int64
	for _, e := range newExtents(l.Directory.Files, len(l.Text)) {
		sizes = append(sizes, e.fileBytes())
	}
	return sizes
}

// Arrange places the objects of d in their order, and splits the payload so that
// no file is longer than maxFileBytes (0 means [DefaultMaxFileBytes]), both
// exactly as NInfer's converter does. Parts are named after entryName, which has
// no folder. The offsets and files of d are ignored, and d is not changed.
// Arrange refuses any directory that a reader would.
func Arrange(d Directory, entryName string, maxFileBytes int64) (*Layout, error) {
	return arrange(d, entryName, WriteOptions{MaxFileBytes: maxFileBytes})
}

func arrange(d Directory, entryName string, options WriteOptions) (*Layout, error) {
	d.Objects = slices.Clone(d.Objects)
	payload, err := place(d.Objects, options.KeepOffsets)
	if err != nil {
		return nil, err
	}
	d.Files = []Segment{{PayloadBytes: payload}}

	// The file table depends on the room that the directory takes, and is part
	// of the directory, so the room grows until the two agree.
	var text []byte
	var listed []Segment // in text
	for start := int64(0); ; {
		if !slices.Equal(listed, d.Files) {
			if text, err = d.MarshalJSON(); err != nil {
				return nil, fmt.Errorf("directory: %w", err)
			}
			listed = d.Files
		}
		if spare := start - headerBytes - int64(len(text)); spare >= 0 {
			if err := new(Directory).UnmarshalJSON(text); err != nil {
				return nil, err
			}
			return &Layout{d, append(text, bytes.Repeat([]byte(" "), int(spare))...)}, nil
		}
		if start = roundUp(headerBytes+int64(len(text)), payloadAlignment); start > maxDirectoryBytes {
			return nil, fmt.Errorf("the directory takes %d bytes, above the limit of %d; store fewer objects or less metadata", start, maxDirectoryBytes)
		}
		if d.Files, err = split(entryName, start, payload, cmp.Or(options.MaxFileBytes, DefaultMaxFileBytes)); err != nil {
			return nil, err
		}
	}
}

func place(objects []Object, keepOffsets bool) (payload int64, err error) {
	for i := range objects {
		o := &objects[i]
		switch {
		case keepOffsets && o.Offset < payload:
			return 0, fmt.Errorf("object %q starts at %d, before the previous one ends at %d", o.ID, o.Offset, payload)
		case keepOffsets:
			payload = o.Offset
		case o.Kind == KindTensor:
			payload = roundUp(payload, tensorAlignment)
		}
		o.Offset = payload
		if err := o.checkStorage(); err != nil {
			return 0, err
		}
		if o.Bytes <= 0 || o.Bytes > maxPayload-payload {
			return 0, fmt.Errorf("object %q cannot have %d bytes", o.ID, o.Bytes)
		}
		payload += o.Bytes
	}
	return payload, nil
}

// split makes the file table for an entry whose payload begins at start.
func split(entryName string, start, payload, limit int64) ([]Segment, error) {
	if start+payload <= limit {
		return []Segment{{PayloadBytes: payload}}, nil
	}
	if least := start + payloadAlignment; limit < least {
		return nil, fmt.Errorf("a limit of %d bytes a file leaves no room beside the directory, which takes %d; raise the limit", limit, start)
	}
	limit -= limit % payloadAlignment
	files := []Segment{{PayloadBytes: limit - start}}
	for rest := payload - files[0].PayloadBytes; rest > 0; rest -= limit - payloadAlignment {
		if len(files) > maxParts {
			return nil, fmt.Errorf("a limit of %d bytes a file makes more than %d parts; raise the limit", limit, maxParts)
		}
		files = append(files, Segment{partName(entryName, len(files)), min(rest, limit-payloadAlignment)})
	}
	return files, nil
}

func partName(entry string, index int) string { return fmt.Sprintf("%s.part-%04d", entry, index) }
