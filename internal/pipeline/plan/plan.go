// Package plan decides what an artifact will hold, without reading a weight.
//
// [Describe] presents a model to the recipe engine, and [New] turns the engine's
// choices into a [Plan]: the directory, and what goes into each object. The
// objects, their numbers and their order are those of NInfer's converter.
// [format.Arrange] then gives them offsets and files.
package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"ninferkit/format"
	"ninferkit/format/quant"
	"ninferkit/internal/arch"
	"ninferkit/internal/ordered"
	"ninferkit/recipes"
)

// Input is all that a plan depends on.
type Input struct {
	Model         *arch.Model
	Choices       *recipes.Choices // resolved for Describe(Model, ...)
	ResourceBytes map[string]int64 // by role, for each role of the model's components
	Name          string           // the model's public name; "" for none
	Provenance    json.RawMessage
	Divisors      map[Origin]Divisors // of each parameter that is imported as NVFP4
}

// Plan is a whole conversion but for its bytes. The directory's objects are the
// Resources, then the Weights, then the Auxiliaries.
type Plan struct {
	Directory   format.Directory
	Resources   []Resource
	Weights     []Weight
	Auxiliaries []Auxiliary
}

// Resource is an object that holds a file unchanged.
type Resource struct {
	format.Object
	Role string
}

// Weight is an object that holds its members' elements one after another.
type Weight struct {
	format.Object
	Method  recipes.Method
	Members []Member
}

// Member is the rows from Begin up to End of a parameter's leading axis.
type Member struct {
	Parameter  arch.Parameter
	Begin, End int64
	Source     string // the name of the checkpoint that supplies them
}

// Auxiliary is an object that holds one FP32 value.
type Auxiliary struct {
	format.Object
	Value float32
}

// Describe returns the model as recipes see it. Sources names the checkpoints
// that are on offer besides the base.
func Describe(m *arch.Model, sources []string) recipes.Model {
	described := recipes.Model{MoE: m.Text.IsMoE(), Sources: sources}
	for _, p := range m.Parameters() {
		initial := recipes.Parameter{Name: p.Name, Shape: p.Shape, Format: p.Direct, Inputs: p.Inputs}
		if p.Name == arch.ProposalHead {
			initial.Format = quant.Q4
		}
		if slices.Contains(arch.DrafterComponents, p.Component()) {
			initial.Source = p.Component()
		}
		described.Parameters = append(described.Parameters, initial)
	}
	return described
}

// New plans a conversion.
func New(in Input) (*Plan, error) {
	packer, err := newPacker(in.Model.Parameters(), in.Choices, in.Divisors)
	if err != nil {
		return nil, err
	}
	p := &Plan{Directory: format.Directory{Provenance: in.Provenance}}
	if err := errors.Join(p.setName(in.Name), p.addComponents(in), packer.pack(in.Model.Groups())); err != nil {
		return nil, err
	}
	p.Weights = packer.weights
	for _, w := range p.Weights {
		p.Directory.Objects = append(p.Directory.Objects, w.Object)
	}
	p.Directory.Bindings = packer.bindings()
	if err := p.addUses(packer); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Plan) setName(name string) (err error) {
	if name != "" {
		p.Directory.Metadata, err = ordered.Marshal(ordered.Object{{Key: "name", Value: name}})
	}
	return err
}

func (p *Plan) addComponents(in Input) error {
	for _, c := range in.Model.Components() {
		config, err := ordered.Marshal(c.Config)
		if err != nil {
			return err
		}
		component := format.Component{Name: c.Name, Config: config, Target: c.Target}
		for _, role := range c.Resources {
			if in.ResourceBytes[role] <= 0 {
				return fmt.Errorf("%s is missing or empty, and component %s needs it; give it with --resource %[1]s=PATH", role, c.Name)
			}
			object := format.NewResource("resource/"+c.Name+"/"+role, in.ResourceBytes[role])
			component.Resources = append(component.Resources, format.Resource{Role: role, Object: object.ID})
			p.Resources = append(p.Resources, Resource{object, role})
			p.Directory.Objects = append(p.Directory.Objects, object)
		}
		if head := in.Model.Proposal; head != nil && c.Name == arch.ComponentText {
			component.Proposal = new(format.Proposal)
			if head.Indexed {
				component.Proposal.Rows = int64(head.Rows)
			}
		}
		p.Directory.Components = append(p.Directory.Components, component)
	}
	return nil
}

// addUses gives every divisor an object of its own, even if values repeat.
func (p *Plan) addUses(packer *packer) error {
	for _, e := range packer.entries {
		for _, chosen := range e.choice.Uses {
			divisor, err := packer.inputDivisor(e, chosen)
			if err != nil {
				return err
			}
			use := format.Use{Parameter: e.Name, Input: chosen.Input, Policy: chosen.Policy}
			if divisor != 0 {
				object, err := format.NewTensor(fmt.Sprintf("auxiliary/%06d", len(p.Auxiliaries)), quant.FP32, []int64{})
				if err != nil {
					return err
				}
				use.Auxiliaries = []format.Binding{{Name: "activation_input_divisor", Object: object.ID}}
				p.Auxiliaries = append(p.Auxiliaries, Auxiliary{object, divisor})
				p.Directory.Objects = append(p.Directory.Objects, object)
			}
			p.Directory.Uses = append(p.Directory.Uses, use)
		}
	}
	return nil
}
