package model

import (
	"cmp"
	"fmt"

	"ninferkit/internal/logits"
	"ninferkit/runtime/internal/backend"
)

// expertBatch is how many tokens wait for an expert before it is worth a step.
const expertBatch = 256

// An expertProbe recovers the input of each expert's down projection, which the fused
// stage keeps to itself. It routes the layer's tokens again on the host, and runs each
// expert's gate and up on those that it gets.
type expertProbe struct {
	hidden, chosen, batch int
	normed, scores        backend.Buffer // of the layer's step
	routed                []routedExpert

	inputs, logits []float32 // host copies of normed and scores
}

type routedExpert struct {
	product probe
	program *backend.Program // from the buffer normed to product
	waiting []float32
}

// probeMixture returns the stages that keep a mixture's input, the router's logits and
// the shared expert's product.
func (l partLoader) probeMixture(prefix string, x backend.Buffer, norm backend.Norm) func() {
	b, geometry, name := l.backend, l.text.MoE, l.inputs[prefix+"router"]
	keepInput := l.probeNorm(name, x, norm)
	e := &expertProbe{
		hidden: l.text.Hidden, chosen: geometry.Chosen,
		normed: l.buffer(name, backend.PerColumn, l.text.Hidden),
		scores: l.buffer("scores", backend.PerColumn, geometry.Experts),
	}
	product := l.buffer("expert product", backend.Operand, geometry.Width)
	for i := 0; i < geometry.Experts && l.err == nil; i++ {
		own := fmt.Sprintf("%sexperts/%d/", prefix, i)
		gateUp := l.gatedMatrix(own)
		e.routed = append(e.routed, routedExpert{
			product: probe{l.inputs[own+"down"], geometry.Width, product},
			program: &backend.Program{Issue: func(*backend.Step) { b.NormSwiGLU(product, e.normed, nil, gateUp) }},
		})
	}
	router, shared := l.matrix(prefix, "router"), l.gatedMatrix(prefix+"shared/")
	sharedProduct := l.buffer("shared product", backend.Operand, geometry.SharedWidth)
	l.probeInput(prefix+"shared/down", sharedProduct)
	l.part.experts = e
	return func() {
		keepInput()
		b.NormProject(e.scores, x, norm, router)
		b.NormSwiGLU(sharedProduct, x, norm, shared)
	}
}

// route hands the columns of the last step to their experts.
func (p *Part) route(columns int, pages []int32) error {
	e := p.experts
	var inputsErr, logitsErr error
	e.inputs, inputsErr = p.read(e.inputs, e.normed, columns*e.hidden)
	e.logits, logitsErr = p.read(e.logits, e.scores, columns*len(e.routed))
	if err := cmp.Or(inputsErr, logitsErr); err != nil {
		return err
	}
	best := make([]int, 0, e.chosen+1)
	for column := range columns {
		for _, i := range logits.Largest(best, e.logits[column*len(e.routed):][:len(e.routed)], e.chosen) {
			expert := &e.routed[i]
			if expert.waiting = append(expert.waiting, e.inputs[column*e.hidden:][:e.hidden]...); len(expert.waiting) < e.batch*e.hidden {
				continue
			}
			if err := p.runExpert(expert, pages); err != nil {
				return err
			}
		}
	}
	return nil
}

// runExpert shows the observer an expert's product for the tokens that wait for it.
func (p *Part) runExpert(expert *routedExpert, pages []int32) error {
	columns := len(expert.waiting) / p.experts.hidden
	if columns == 0 {
		return nil
	}
	if err := p.backend.Write(p.experts.normed, expert.waiting); err != nil {
		return err
	}
	expert.waiting = expert.waiting[:0]
	// The span only counts the columns. Its slot is not that of the sequence in progress.
	step := backend.Step{Spans: []backend.Span{{Slot: PartSlots - 1, Tokens: make([]int32, columns), Pages: pages}}}
	if _, err := p.backend.Run(&step, expert.program); err != nil {
		return err
	}
	return p.show(expert.product, columns)
}
