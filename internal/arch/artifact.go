package arch

import (
	"errors"
	"fmt"
	"slices"

	"ninferkit/format"
)

// FromArtifact builds the model that an artifact's components describe. It reads
// all that it is given, so a caller leaves out those it will not run.
func FromArtifact(components []format.Component) (*Model, error) {
	var names []string
	for _, c := range components {
		names = append(names, c.Name)
	}
	if err := CheckComponents(names); err != nil {
		return nil, err
	}
	m := &Model{MTP: slices.Contains(names, ComponentMTP)}
	// Text comes first, because the others are checked against it.
	for _, name := range supportedComponents {
		if i := slices.Index(names, name); i >= 0 {
			if err := m.readComponent(components[i]); err != nil {
				return nil, fmt.Errorf("component %s: %w", name, err)
			}
		}
	}
	return m, nil
}

func (m *Model) readComponent(c format.Component) error {
	s, err := parseConfig(c.Config)
	if err != nil {
		return err
	}
	switch c.Name {
	case ComponentText:
		m.readText(s)
		if s.err() == nil && c.Proposal != nil {
			return m.readProposal(c.Proposal.Rows)
		}
	case ComponentVision:
		m.readVision(s)
	case ComponentMTP:
		s.fixed("architectures", `["`+m.Text.qwenName("MTP")+`"]`)
	default:
		m.readDrafter(c.Name, s)
	}
	return s.err()
}

func (m *Model) readProposal(rows int64) error {
	switch {
	case rows == 0:
		m.Proposal = &Proposal{Rows: m.Text.Vocab}
		return nil
	case rows > maxVocab:
		return errors.New("the proposal head has more rows than any vocabulary")
	}
	return m.AddProposal(int(rows))
}
