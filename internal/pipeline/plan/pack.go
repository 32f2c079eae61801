package plan

import (
	"errors"
	"fmt"
	"slices"

	"ninferkit/format"
	"ninferkit/internal/arch"
	"ninferkit/recipes"
)

// maxColumns bounds a worker's memory, since a quantized row is never cut.
const maxColumns = 1 << 20

// maxFaults is enough to show what all the layers have in common.
const maxFaults = 20

// An entry is a parameter, the choice made for it, and where it has been put.
type entry struct {
	arch.Parameter
	choice recipes.Choice
	target *entry // of an alias
	parts  []format.Part
	whole  bool // its one part is a whole object of its own shape
}

// A piece is one selection of an entry, on its way into an object.
type piece struct {
	*entry
	recipes.Selection
}

func (p piece) shape() []int64 {
	return append([]int64{p.End - p.Begin}, p.Shape[1:]...)
}

// A packer sorts parameters into weight objects.
type packer struct {
	choices  *recipes.Choices
	divisors map[Origin]Divisors
	entries  []*entry
	byName   map[string]*entry
	weights  []Weight
}

func newPacker(parameters []arch.Parameter, choices *recipes.Choices, divisors map[Origin]Divisors) (*packer, error) {
	if !slices.EqualFunc(parameters, choices.Parameters, func(p arch.Parameter, c recipes.Choice) bool { return p.Name == c.Name }) {
		return nil, errors.New("the choices were resolved for another model")
	}
	p := &packer{choices: choices, divisors: divisors, byName: make(map[string]*entry, len(parameters))}
	for i, parameter := range parameters {
		e := &entry{Parameter: parameter, choice: choices.Parameters[i]}
		p.entries = append(p.entries, e)
		p.byName[e.Name] = e
	}
	for _, alias := range choices.Aliases {
		p.byName[alias.Name].target = p.byName[alias.Target]
	}
	return p, nil
}

// pack makes the objects in three passes: the groups that a recipe asked for,
// the architecture's groups that can be had, and whatever is left.
func (p *packer) pack(fusable [][]string) error {
	var errs []error
	for _, group := range p.choices.Groups {
		if err := p.add(p.pieces(group.Members), group.Shape); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", group.Origin, err))
		}
	}
	for _, names := range fusable {
		if p.canFuse(names) {
			errs = append(errs, p.add(p.pieces(names), nil))
		}
	}
	for _, e := range p.entries {
		if e.parts != nil {
			continue
		}
		for _, selection := range e.choice.Selections {
			errs = append(errs, p.add([]piece{{e, selection}}, nil))
		}
	}
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	if more := len(errs) - maxFaults; more > 0 {
		errs = append(errs[:maxFaults], fmt.Errorf("%d more objects cannot be made", more))
	}
	return errors.Join(errs...)
}

// pieces returns the one selection of each named parameter.
func (p *packer) pieces(names []string) []piece {
	pieces := make([]piece, len(names))
	for i, name := range names {
		pieces[i] = piece{p.byName[name], p.byName[name].choice.Selections[0]}
	}
	return pieces
}

func (p *packer) canFuse(names []string) bool {
	first := p.byName[names[0]].choice
	for _, name := range names {
		e := p.byName[name]
		if e.parts != nil || e.choice.Separate || len(e.choice.Selections) != 1 || !e.choice.Selections[0].Compatible(first.Selections[0]) {
			return false
		}
	}
	return p.otherDivisor(p.pieces(names)) < 0
}

// add makes the next object. A nil shape is derived from the pieces.
func (p *packer) add(pieces []piece, shape []int64) error {
	if i := p.otherDivisor(pieces); i >= 0 {
		return fmt.Errorf("%s and %s have different NVFP4 divisors, and an object has only one", pieces[0].Name, pieces[i].Name)
	}
	shape, err := objectShape(pieces, shape)
	if err != nil {
		return err
	}
	if cols := shape[len(shape)-1]; pieces[0].Format.GroupSize() > 0 && cols > maxColumns {
		return fmt.Errorf("%s would have quantized rows of %d values, and at most %d are encoded at once; leave it bf16, or give a group another shape",
			pieces[0].Name, cols, maxColumns)
	}
	object, err := format.NewTensor(fmt.Sprintf("weight/%06d", len(p.weights)), pieces[0].Format, shape)
	if err != nil {
		return fmt.Errorf("%s: %w", pieces[0].Name, err)
	}
	weight := Weight{Object: object, Method: pieces[0].Method}
	var begin int64
	for _, piece := range pieces {
		if cols := piece.Shape[len(piece.Shape)-1]; piece.Method == recipes.ImportEncoded && shape[1] != cols {
			return fmt.Errorf("%s is imported row by row, so its object must keep its %d columns", piece.Name, cols)
		}
		end := begin + elements(piece.shape())
		piece.parts = append(piece.parts, format.Part{Object: object.ID, Begin: begin, End: end})
		piece.whole = len(pieces) == 1 && slices.Equal(shape, piece.Shape)
		weight.Members = append(weight.Members, Member{piece.Parameter, piece.Begin, piece.End, piece.Source})
		begin = end
	}
	p.weights = append(p.weights, weight)
	return nil
}

func objectShape(pieces []piece, explicit []int64) ([]int64, error) {
	var total int64
	for _, piece := range pieces {
		total += elements(piece.shape())
	}
	first, quantized := pieces[0], pieces[0].Format.GroupSize() > 0
	switch {
	case explicit != nil && !holds(explicit, total):
		return nil, fmt.Errorf("shape %v does not hold the group's %d elements", explicit, total)
	case explicit != nil:
		return explicit, nil
	case len(pieces) == 1 && !quantized:
		return first.shape(), nil
	}
	for _, piece := range pieces[1:] {
		if len(piece.Shape) > 2 || !slices.Equal(piece.Shape[1:], first.Shape[1:]) {
			return nil, fmt.Errorf("%s %v and %s %v cannot be stacked; give the group a shape", first.Name, first.Shape, piece.Name, piece.Shape)
		}
	}
	switch width := first.Shape[len(first.Shape)-1]; {
	case len(first.Shape) > 1:
		return []int64{total / width, width}, nil
	case quantized:
		return []int64{1, total}, nil
	}
	return []int64{total}, nil
}

func elements(shape []int64) int64 {
	n := int64(1)
	for _, size := range shape {
		n *= size
	}
	return n
}

// holds divides, because the product of a shape from a recipe may overflow.
func holds(shape []int64, n int64) bool {
	for _, size := range shape {
		if size < 1 || n%size != 0 {
			return false
		}
		n /= size
	}
	return n == 1
}

// bindings lists the stored parameters in their order, then the aliases.
func (p *packer) bindings() []format.Binding {
	bindings := make([]format.Binding, 0, len(p.entries))
	for _, e := range p.entries {
		if e.parts != nil {
			bindings = append(bindings, e.bindAs(e.Name))
		}
	}
	for _, alias := range p.choices.Aliases {
		bindings = append(bindings, p.byName[alias.Target].bindAs(alias.Name))
	}
	return bindings
}

func (e *entry) bindAs(name string) format.Binding {
	if e.whole {
		return format.Binding{Name: name, Object: e.parts[0].Object}
	}
	return format.Binding{Name: name, Parts: e.parts}
}
