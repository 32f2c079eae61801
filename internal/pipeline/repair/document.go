package repair

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"ninferkit/internal/ordered"
)

// A document is a tokenizer.json. Its tens of megabytes of vocabulary are neither
// parsed nor written anew: a changed member is spliced in where the old one stood.
type document struct {
	text    []byte
	members map[string]span // such as "normalizer" or "model.type"
	edits   []edit
}

type span struct{ begin, end int64 }

type edit struct {
	span
	text []byte
}

func parseDocument(text []byte) (*document, error) {
	d := &document{text: text, members: map[string]span{}}
	return d, d.scan(json.NewDecoder(bytes.NewReader(text)), "")
}

func (d *document) scan(decoder *json.Decoder, prefix string) error {
	if open, err := decoder.Token(); open != json.Delim('{') {
		return errors.Join(err, errors.New("expected a JSON object"))
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		name := prefix + fmt.Sprint(key)
		if len(d.members) == maxMembers {
			return fmt.Errorf("it has more than %d members", maxMembers)
		}
		var size measure
		if name == "model" {
			err = d.scan(decoder, "model.")
		} else if err = decoder.Decode(&size); err == nil {
			d.members[name] = span{decoder.InputOffset() - int64(size), decoder.InputOffset()}
		}
		if err != nil {
			return fmt.Errorf("%.80s: %w", name, err)
		}
	}
	_, err := decoder.Token()
	return err
}

// A measure is the length of a JSON value's text.
type measure int

func (m *measure) UnmarshalJSON(text []byte) error {
	*m = measure(len(text))
	return nil
}

// get parses one member, and reports whether the document has it.
func (d *document) get(name string) (value any, present bool, err error) {
	at, present := d.members[name]
	if at.end-at.begin > maxMemberBytes {
		return nil, true, fmt.Errorf("it is longer than %d MiB", maxMemberBytes>>20)
	} else if present {
		value, err = ordered.Parse(d.text[at.begin:at.end])
	}
	return value, present, err
}

// set replaces a top-level member, or adds one in front.
func (d *document) set(name string, value any) error {
	text, err := indented.Marshal(value)
	text = bytes.ReplaceAll(text, []byte("\n"), []byte("\n"+indented.Indent))
	at, present := d.members[name]
	if !present {
		first := int64(bytes.IndexByte(d.text, '{') + 1)
		at, text = span{first, first}, fmt.Appendf(nil, "\n%s%q: %s,", indented.Indent, name, text)
	}
	d.edits = append(d.edits, edit{at, text})
	return err
}

// bytes returns the document with its edits.
func (d *document) bytes() []byte {
	slices.SortFunc(d.edits, func(a, b edit) int { return int(a.begin - b.begin) })
	var pieces [][]byte
	var done int64
	for _, e := range d.edits {
		pieces, done = append(pieces, d.text[done:e.begin], e.text), e.end
	}
	return slices.Concat(append(pieces, d.text[done:])...)
}
