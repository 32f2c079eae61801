package model

import "ninferkit/runtime/internal/backend"

type layer struct {
	mixer, ffn branch
	tap        *tap // nil unless a drafter reads the layer's output
}

func (l *layer) forward(b backend.Backend, x backend.Buffer) {
	l.mixer.forward(b, x)
	l.ffn.forward(b, x)
	if l.tap != nil {
		b.Normalize(l.tap.features, l.tap.offset, x, nil)
	}
}

// A tap is a place in a wider buffer for a copy of the residual stream.
type tap struct {
	features backend.Buffer
	offset   int
}

// A branch adds its result to the residual stream x.
type branch interface {
	forward(b backend.Backend, x backend.Buffer)
}

// mixer holds what attention and Gated DeltaNet have in common.
type mixer struct {
	norm             backend.Norm
	input, output    backend.Matrix
	projected, mixed backend.Buffer
}

type attention struct {
	mixer
	layer backend.Attention
}

func (a *attention) forward(b backend.Backend, x backend.Buffer) {
	b.NormProject(a.projected, x, a.norm, a.input)
	b.Attend(a.mixed, a.projected, a.layer)
	b.AddProjection(x, a.output, a.mixed)
}

type deltaNet struct {
	mixer
	layer backend.DeltaNet
}

func (d *deltaNet) forward(b backend.Backend, x backend.Buffer) {
	b.NormProject(d.projected, x, d.norm, d.input)
	b.Recur(d.mixed, d.projected, d.layer)
	b.AddProjection(x, d.output, d.mixed)
}

type mlp struct {
	norm    backend.Norm
	gateUp  backend.GatedMatrix
	down    backend.Matrix
	product backend.Buffer
}

func (m *mlp) forward(b backend.Backend, x backend.Buffer) {
	b.NormSwiGLU(m.product, x, m.norm, m.gateUp)
	b.AddProjection(x, m.down, m.product)
}

type mixture struct {
	norm    backend.Norm
	experts backend.Experts
}

func (m *mixture) forward(b backend.Backend, x backend.Buffer) {
	b.AddExperts(x, m.norm, m.experts)
}
