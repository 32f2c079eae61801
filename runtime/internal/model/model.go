// Package model holds the forward passes of the text model, its drafters and the
// vision tower, written once for every backend.
//
// It serves the hybrid Qwen3.5/3.6 stack, dense or with experts, and the plain
// transformer, which is the same stack with attention in every layer and neither
// gates nor head norms. All geometry comes from the artifact's config.
package model

import "ninferkit/runtime/internal/backend"

// Model is a text model whose weights a backend holds.
type Model struct {
	backend         backend.Backend
	whole, headOnly *backend.Program
	hidden          int

	embedding backend.Matrix
	layers    []layer
	finalNorm backend.Norm
	head      *head
	drafter   drafter // nil without one
	draftHead *head   // likewise

	x backend.Buffer // the residual stream [columns, hidden]

	// Cost is the work that the model's steps take.
	Cost Cost
	// A8 reports whether [backend.Step.A8] changes any product.
	A8 bool
}

// Run advances the step's sequences and returns the tokens that it drew. If the
// step has [backend.Injected] tokens, embeddings holds a row for each column up to
// the last of them.
func (m *Model) Run(step *backend.Step, embeddings []float32) ([]int32, error) {
	return m.runOn(m.x, embeddings, step, m.whole)
}

// Recall repeats the end of an earlier Run, for one column whose hidden state
// [Model.ReadHidden] gave. It touches no cache and no recurrent state.
func (m *Model) Recall(step *backend.Step, hidden []float32) ([]int32, error) {
	if step.Spans[0].Outputs == 0 {
		return nil, m.backend.Write(m.x, hidden) // for the drafter alone
	}
	return m.runOn(m.x, hidden, step, m.headOnly)
}

// runOn runs a program once the first columns of x hold the given values.
func (m *Model) runOn(x backend.Buffer, values []float32, step *backend.Step, program *backend.Program) ([]int32, error) {
	if len(values) > 0 {
		if err := m.backend.Write(x, values); err != nil {
			return nil, err
		}
	}
	return m.backend.Run(step, program)
}

// ReadLogits copies the last step's logits, one row of the head for each output.
func (m *Model) ReadLogits(dst []float32) error {
	return m.backend.Read(dst, m.head.logits)
}

// ReadHidden returns the residual stream at one output of the last step.
func (m *Model) ReadHidden(output int) ([]float32, error) {
	rows := make([]float32, (output+1)*m.hidden)
	err := m.backend.Read(rows, m.head.final)
	return rows[output*m.hidden:], err
}

func (m *Model) forward(step *backend.Step) {
	m.backend.Embed(m.x, m.embedding)
	for i := range m.layers {
		m.layers[i].forward(m.backend, m.x)
	}
	m.predict(step)
}

func (m *Model) predict(step *backend.Step) {
	m.head.forward(m.backend, step, m.x, m.finalNorm)
}
