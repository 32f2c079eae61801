// Package artifact holds what the commands that look at artifacts share:
// opening one on a disk or on the Hub, finding where a parameter is stored, and
// reading it in little memory. The commands themselves are its subpackages.
package artifact

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ninferkit/format"
	"ninferkit/format/quant"
	"ninferkit/internal/arch"
)

// InputDivisor is the role of the one auxiliary that engines know.
const InputDivisor = "activation_input_divisor"

// A Piece is the elements from Begin up to End of a tensor.
type Piece struct {
	*format.Object
	Begin, End int64
}

// An Index looks things up in a directory whose references are sound, as those
// of a reader and of a plan are.
type Index struct {
	*format.Directory
	objects  map[string]*format.Object
	bindings map[string]*format.Binding
	uses     map[string][]*format.Use
}

// NewIndex indexes d, which must not change afterwards.
func NewIndex(d *format.Directory) *Index {
	x := &Index{d, map[string]*format.Object{}, make(map[string]*format.Binding, len(d.Bindings)), make(map[string][]*format.Use, len(d.Uses))}
	for i, o := range d.Objects {
		x.objects[o.ID] = &d.Objects[i]
	}
	for i, b := range d.Bindings {
		x.bindings[b.Name] = &d.Bindings[i]
	}
	for i, u := range d.Uses {
		x.uses[u.Parameter] = append(x.uses[u.Parameter], &d.Uses[i])
	}
	return x
}

// Object returns the object of that id, or nil.
func (x *Index) Object(id string) *format.Object { return x.objects[id] }

// UsesOf returns the uses of a parameter.
func (x *Index) UsesOf(parameter string) []*format.Use { return x.uses[parameter] }

// Has reports whether a parameter is bound.
func (x *Index) Has(parameter string) bool { return x.bindings[parameter] != nil }

// Pieces returns what a parameter is made of, or nil if it is not bound.
func (x *Index) Pieces(parameter string) []Piece {
	if b := x.bindings[parameter]; b != nil {
		return x.Resolve(*b)
	}
	return nil
}

// Resolve returns the pieces of a binding, with those that continue each other joined.
func (x *Index) Resolve(b format.Binding) (pieces []Piece) {
	if o := x.objects[b.Object]; o != nil {
		return []Piece{{o, 0, o.Elements()}}
	}
	for _, p := range b.Parts {
		next := Piece{x.objects[p.Object], p.Begin, p.End}
		if last := len(pieces) - 1; last >= 0 && next.Follows(pieces[last]) {
			pieces[last].End = next.End
		} else {
			pieces = append(pieces, next)
		}
	}
	return pieces
}

// Follows reports whether p begins where previous ends, in the same tensor.
func (p Piece) Follows(previous Piece) bool {
	return p.Object == previous.Object && p.Begin == previous.End
}

// Elements returns how many values the pieces have together.
func Elements(pieces []Piece) (count int64) {
	for _, p := range pieces {
		count += p.End - p.Begin
	}
	return count
}

// maxNamedFormats is more than are known, so only made-up ones are left out.
const maxNamedFormats = 16

// Formats names the formats of the pieces, each once, joined by "+".
func Formats(pieces []Piece) string {
	var names []string
	for _, p := range pieces {
		if len(names) < maxNamedFormats && !slices.Contains(names, string(p.Format)) {
			names = append(names, string(p.Format))
		}
	}
	return strings.Join(names, "+")
}

// Direct reports whether a format stores one plain word for each value.
func Direct(f quant.Format) bool { return f.Layout() == quant.BF16.Layout() }

// IsMatrix reports whether engines read a parameter by rows, in its stored
// format. A proposal head has no inputs in a model without a drafter.
func IsMatrix(p arch.Parameter) bool {
	return len(p.Inputs) > 0 || p.Name == "text/token_embedding" || p.Name == arch.ProposalHead
}

// CheckBinding reports whether a parameter is bound as its architecture needs:
// with the right shape, in whole rows, and with a use for each of its inputs.
func (x *Index) CheckBinding(p arch.Parameter) error {
	if err := cmp.Or(x.checkPieces(p), x.checkUses(p)); err != nil {
		return fmt.Errorf("parameter %q %w", p.Name, err)
	}
	return nil
}

func (x *Index) checkPieces(p arch.Parameter) error {
	b := x.bindings[p.Name]
	if b == nil {
		return errors.New("is missing")
	}
	if whole := x.objects[b.Object]; whole != nil && !slices.Equal(whole.Shape, p.Shape) {
		return fmt.Errorf("has shape %v, but the config implies %v", whole.Shape, p.Shape)
	}
	pieces := x.Resolve(*b)
	if have, want := Elements(pieces), (format.Object{Shape: p.Shape}).Elements(); have != want {
		return fmt.Errorf("has %d elements, but the config implies %d in shape %v", have, want, p.Shape)
	}
	cols := p.Shape[len(p.Shape)-1]
	for _, piece := range pieces {
		if (piece.Format == quant.Int32) != (p.Direct == quant.Int32) {
			return fmt.Errorf("cannot be stored as %s", piece.Format)
		}
		if IsMatrix(p) && !piece.wholeRows(cols) {
			return fmt.Errorf("takes elements %d to %d of object %q, which are not whole rows of %d", piece.Begin, piece.End, piece.ID, cols)
		}
	}
	return nil
}

func (p Piece) wholeRows(cols int64) bool {
	if Direct(p.Format) { // plain words can be cut anywhere
		return (p.End-p.Begin)%cols == 0
	}
	return len(p.Shape) == 2 && p.Shape[1] == cols && p.Begin%cols == 0 && p.End%cols == 0
}

func (x *Index) checkUses(p arch.Parameter) error {
	for _, input := range p.Inputs {
		if !slices.ContainsFunc(x.uses[p.Name], func(u *format.Use) bool { return u.Input == input && u.Policy != "" }) {
			return fmt.Errorf("has no use with an activation policy at %q", input)
		}
	}
	return nil
}

// StoredBytes returns the pieces' share of their tensors' bytes.
func StoredBytes(pieces ...Piece) (bytes int64) {
	for _, p := range pieces {
		bytes += int64(float64(p.Bytes) * float64(p.End-p.Begin) / float64(p.Elements()))
	}
	return bytes
}
