package artifact

import (
	"slices"

	"ninferkit/format"
	"ninferkit/internal/arch"
)

// ReadModel returns the model of as many components as can be read, and the
// error of each that cannot. The model is nil if the text component is among those.
func ReadModel(d *format.Directory) (*arch.Model, map[string]error) {
	text, _ := d.Component(arch.ComponentText)
	readable := []format.Component{text}
	model, err := arch.FromArtifact(readable)
	if err != nil {
		return nil, map[string]error{text.Name: err}
	}
	faults := map[string]error{}
	for _, c := range d.Components {
		if c.Name == text.Name {
			continue
		}
		more := append(slices.Clone(readable), c)
		if larger, err := arch.FromArtifact(more); err != nil {
			faults[c.Name] = err
		} else {
			model, readable = larger, more
		}
	}
	return model, faults
}

// ReadText returns the model of the text component alone.
func ReadText(d *format.Directory) (*arch.Model, error) {
	text, _ := d.Component(arch.ComponentText)
	text.Proposal = nil
	return arch.FromArtifact([]format.Component{text})
}
