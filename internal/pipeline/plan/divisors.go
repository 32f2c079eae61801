package plan

import (
	"fmt"
	"slices"

	"ninferkit/format"
	"ninferkit/format/quant"
	"ninferkit/recipes"
)

// An Origin is a parameter as one source has it.
type Origin struct{ Source, Parameter string }

// Divisors are what an NVFP4 checkpoint stores beside a matrix.
type Divisors struct {
	Weight float32
	Input  float32 // 0 if there is none
}

// divisorsOf returns zeros for every other format.
func (p *packer) divisorsOf(e *entry, s recipes.Selection) Divisors {
	if s.Format != quant.NVFP4 {
		return Divisors{}
	}
	return p.divisors[Origin{s.Source, e.Name}]
}

// otherDivisor returns the index of a piece that cannot share the first one's
// object, which has one divisor for all its rows; or -1.
func (p *packer) otherDivisor(pieces []piece) int {
	first := p.divisorsOf(pieces[0].entry, pieces[0].Selection).Weight
	return slices.IndexFunc(pieces, func(other piece) bool { return p.divisorsOf(other.entry, other.Selection).Weight != first })
}

// inputDivisor returns the divisor that the recipe gives a use, or else, if it
// runs NVFP4 weights with 4-bit activations, the imported one.
func (p *packer) inputDivisor(e *entry, use recipes.Use) (divisor float32, err error) {
	if use.InputDivisor != 0 || use.Policy != format.AllowA4 {
		return use.InputDivisor, nil
	}
	stored := e
	if e.target != nil {
		stored = e.target
	}
	for _, s := range stored.choice.Selections {
		if s.Format != quant.NVFP4 {
			continue
		}
		// What was calibrated for the target's input says nothing of an alias's.
		imported := p.divisorsOf(e, s).Input
		if imported == 0 || divisor != 0 && divisor != imported {
			return 0, fmt.Errorf("%s allows 4-bit activations, but its source gives no single input_global_scale for them; "+
				"give it auxiliaries: {activation_input_divisor: X}, or activation_policy: A16Only", e.Name)
		}
		divisor = imported
	}
	return divisor, nil
}
