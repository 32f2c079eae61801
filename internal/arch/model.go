// Package arch describes the models that ninferkit knows: their configs, and
// the logical parameters that follow from a config.
//
// [FromCheckpoint] reads a checkpoint's config.json and [FromArtifact] the
// components of an artifact. Both give a [Model], so the converter and the
// runtime work from one table, [Model.Parameters].
//
// Every count in a Model has been bounded, and no product of them that forms a
// shape overflows. The package reads no files and no weights.
package arch

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ninferkit/internal/ordered"
	"ninferkit/internal/suggest"
)

// The components of a model. Each is also the first segment of the names of its
// parameters; the proposal head has such a segment but belongs to text.
const (
	ComponentText    = "text"
	ComponentVision  = "vision"
	ComponentMTP     = "mtp"
	ComponentDFlash  = "dflash"
	ComponentDFlash2 = "dflash2"
)

var supportedComponents = []string{ComponentText, ComponentVision, ComponentMTP, ComponentDFlash, ComponentDFlash2}

// ErrUnsupported marks a well-formed model that ninferkit cannot handle.
var ErrUnsupported = errors.New("not supported")

// Model holds the normalised configs of the selected components.
type Model struct {
	Text     Text
	Vision   *Vision   // nil unless selected
	MTP      bool      // one attention block with the text's geometry
	DFlash   *Drafter  // nil unless selected
	DFlash2  *Drafter  // likewise
	Proposal *Proposal // nil without a proposal head

	architecture string // as the config names it
	textPrefix   string // what the checkpoint's text tensor names begin with
}

// Proposal describes the second output head, which drafts tokens.
type Proposal struct {
	Rows    int
	Indexed bool // the rows are a shortlist, named by [ProposalTokenIDs]
}

// FromCheckpoint builds the selected components of the model that a
// checkpoint's config.json describes. It reports all faults together. A
// drafter has a config of its own, so the caller adds it with [Model.AddDrafter].
func FromCheckpoint(configJSON []byte, components []string) (*Model, error) {
	if err := CheckComponents(components); err != nil {
		return nil, err
	}
	root, err := parseConfig(configJSON)
	if err != nil {
		return nil, err
	}
	m := &Model{MTP: slices.Contains(components, ComponentMTP)}
	m.readText(root)
	if err := root.err(); err != nil {
		return nil, err
	}
	if slices.Contains(components, ComponentVision) {
		if !root.has("vision_config") {
			return nil, errors.New("the config has no vision_config; leave vision out of the components")
		}
		m.readVision(root.child("vision_config"))
	}
	if err := root.err(); err != nil {
		return nil, err
	}
	return m, nil
}

// CheckComponents reports whether names is a valid selection of components.
func CheckComponents(names []string) error {
	for i, name := range names {
		switch {
		case !slices.Contains(supportedComponents, name):
			return fmt.Errorf("unknown component %q (known: %s)%s",
				name, strings.Join(supportedComponents, ", "), suggest.Hint(name, supportedComponents))
		case slices.Contains(names[:i], name):
			return fmt.Errorf("component %q is listed twice", name)
		}
	}
	if !slices.Contains(names, ComponentText) {
		return errors.New("the components must include text")
	}
	return nil
}

// AddProposal gives the model a proposal head: a shortlist of that many rows of
// the output head.
func (m *Model) AddProposal(rows int) error {
	if rows < 1 || rows > m.Text.Vocab {
		return fmt.Errorf("a proposal head needs from 1 to %d rows, the size of the vocabulary, not %d", m.Text.Vocab, rows)
	}
	m.Proposal = &Proposal{Rows: rows, Indexed: true}
	return nil
}

// Component is one entry of an artifact's components.
type Component struct {
	Name      string
	Config    ordered.Object // exactly the keys that NInfer's engine accepts, in its order
	Target    string         // the component that this one serves; "" for text
	Resources []string       // roles, which are also file names in a checkpoint
}

// Components returns the selected components in the order an artifact lists them.
func (m *Model) Components() []Component {
	list := []Component{{
		Name:      ComponentText,
		Config:    adapters[m.Text.Family].config(m),
		Resources: []string{"tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "generation_config.json"},
	}}
	if m.Vision != nil {
		list = append(list, Component{
			Name:      ComponentVision,
			Config:    m.Vision.config(&m.Text),
			Target:    ComponentText,
			Resources: []string{"preprocessor_config.json", "video_preprocessor_config.json"},
		})
	}
	if m.MTP {
		list = append(list, Component{
			Name:   ComponentMTP,
			Config: ordered.Object{{Key: "architectures", Value: []string{m.Text.qwenName("MTP")}}},
			Target: ComponentText,
		})
	}
	for _, d := range m.Drafters() {
		list = append(list, Component{Name: d.Component, Config: d.config(), Target: ComponentText})
	}
	return list
}

func parseConfig(data []byte) (section, error) {
	if len(data) > maxConfigBytes {
		return section{}, fmt.Errorf("the config is longer than %d MiB; is it the right file?", maxConfigBytes>>20)
	}
	value, err := ordered.Parse(bytes.TrimPrefix(data, []byte("\ufeff")))
	if err != nil {
		return section{}, err
	}
	object, ok := value.(ordered.Object)
	if !ok {
		return section{}, errors.New("the config must be a JSON object")
	}
	return section{values: object, faults: new([]error)}, nil
}
