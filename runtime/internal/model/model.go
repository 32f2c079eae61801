// Package model is the forward pass of the text model, written once for every
// backend.
//
// It serves the hybrid Qwen3.5/3.6 stack and the plain transformer, which is the
// same stack with attention in every layer and neither gates nor head norms.
// All geometry comes from the artifact's config.
package model

import "ninferkit/runtime/internal/backend"

// Model is a text model whose weights a backend holds.
type Model struct {
	backend backend.Backend
	program *backend.Program

	embedding backend.Matrix
	layers    []layer
	finalNorm backend.Norm
	head      backend.Matrix
	sampler   backend.Sampler

	x      backend.Buffer // the residual stream [columns, hidden]
	final  backend.Buffer // its output columns [outputs, hidden]
	logits backend.Buffer // [outputs, vocab]

	// Cost is the work that the model's steps take.
	Cost Cost
}

// Run advances the step's sequences and returns the tokens that it drew.
func (m *Model) Run(step *backend.Step) ([]int32, error) {
	return m.backend.Run(step, m.program)
}

// ReadLogits copies the last step's logits, one row of the head for each output.
func (m *Model) ReadLogits(dst []float32) error {
	return m.backend.Read(dst, m.logits)
}

func (m *Model) forward(step *backend.Step) {
	b, shape := m.backend, step.Shape()
	b.Embed(m.x, m.embedding)
	for _, l := range m.layers {
		l.mixer.forward(b, m.x)
		l.ffn.forward(b, m.x)
	}
	if shape.Outputs > 0 {
		b.Gather(m.final, m.x)
		b.NormProject(m.logits, m.final, m.finalNorm, m.head)
	}
	if shape.Draws > 0 {
		b.Sample(m.logits, m.sampler)
	}
}

type layer struct {
	mixer, ffn branch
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
