package model

import (
	"fmt"
	"math"
	"slices"

	"ninferkit/format/quant"
	"ninferkit/internal/arch"
	"ninferkit/runtime/internal/backend"
)

// convolved is a branch of DFlash2: x += after(inner(before(n))), where n = norm(x)
// also gives the kernels of the two convolutions.
type convolved struct {
	norm          backend.Norm
	kernels       backend.Matrix
	before, after backend.Convolution
	inner         func(b backend.Backend, out, in backend.Buffer)

	n, coefficients, input backend.Buffer
}

func (l *loader) convolved(prefix string, config *arch.Drafter, norm backend.Norm, inner func(b backend.Backend, out, in backend.Buffer)) *convolved {
	hidden := l.text.Hidden
	perSide := config.ConvTaps * hidden / config.ConvGroup
	c := &convolved{
		norm: norm, inner: inner,
		kernels:      l.matrix(prefix, "kernel_projection"),
		n:            l.buffer("normed", backend.PerColumn, hidden),
		coefficients: l.buffer("coefficients", backend.PerColumn, 2*perSide),
		input:        l.buffer("convolved", backend.Operand, hidden),
	}
	base := l.values(prefix + "base_kernel")
	side := func(i int) backend.Convolution {
		return backend.Convolution{
			Base: made(l, l.backend.NewVector, base[i*len(base)/2:][:len(base)/2]),
			Taps: config.ConvTaps, GroupSize: config.ConvGroup, Offset: i * perSide, Add: i == 1,
		}
	}
	c.before, c.after = side(0), side(1)
	return c
}

func (c *convolved) forward(b backend.Backend, x backend.Buffer) {
	b.Normalize(c.n, 0, x, c.norm)
	b.NormProject(c.coefficients, c.n, nil, c.kernels)
	b.Convolve(c.input, c.n, c.coefficients, c.before)
	c.inner(b, c.n, c.input)
	b.Convolve(x, c.n, c.coefficients, c.after)
}

// apply is the branch without its norm and its residual.
func (a *attention) apply(b backend.Backend, out, in backend.Buffer) {
	b.NormProject(a.projected, in, nil, a.input)
	b.Attend(a.mixed, a.projected, a.layer)
	b.NormProject(out, a.mixed, nil, a.output)
}

// apply is the branch without its norm and its residual.
func (m *mlp) apply(b backend.Backend, out, in backend.Buffer) {
	b.NormSwiGLU(m.product, in, nil, m.gateUp)
	b.NormProject(out, m.product, nil, m.down)
}

// maxCandidates is the longest shortlist that a backend makes.
const maxCandidates = 64

// A selector picks each of DFlash2's drafts among its column's best tokens, in
// the light of the token before. The device shortlists, and the host walks: it
// needs a few rows of two large codebooks, which so stay in the file.
type selector struct {
	head                     *head
	projection               backend.Matrix
	predecessors, successors []quant.Matrix
	candidates, rank         int

	shortlists, projected backend.Buffer // per output
	host                  struct{ shortlists, projected, predecessor, successor []float32 }
}

func (l *loader) selector(config *arch.Drafter, head *head) *selector {
	own := config.Component + "/candidate_selector/"
	candidates, rank := min(config.SelectorTopK, head.rows), config.SelectorRank
	if candidates > maxCandidates {
		l.fail(fmt.Errorf("%s chooses among %d candidates, and at most %d are supported; use another drafter", config.Component, candidates, maxCandidates))
	}
	s := &selector{
		head: head, candidates: candidates, rank: rank,
		projection:   l.matrix(own, "hidden_projection"),
		predecessors: l.rows(own + "predecessor_codebook"),
		successors:   l.rows(own + "successor_codebook"),
		shortlists:   l.buffer("shortlists", backend.PerOutput, 2*candidates),
		projected:    l.buffer("selector", backend.PerOutput, rank),
	}
	s.host.predecessor, s.host.successor = make([]float32, rank), make([]float32, rank)
	return s
}

func (s *selector) forward(b backend.Backend, finalNorm backend.Norm) {
	b.Shortlist(s.shortlists, s.head.logits, s.head.sampler)
	b.NormProject(s.projected, s.head.final, finalNorm, s.projection)
}

// read fetches what choose needs from the last step.
func (s *selector) read(b backend.Backend, outputs int) error {
	h := &s.host
	h.shortlists = slices.Grow(h.shortlists[:0], outputs*2*s.candidates)[:outputs*2*s.candidates]
	h.projected = slices.Grow(h.projected[:0], outputs*s.rank)[:outputs*s.rank]
	if err := b.Read(h.shortlists, s.shortlists); err != nil {
		return err
	}
	return b.Read(h.projected, s.projected)
}

// choose returns the output's candidate v with the best score, the earlier on a tie:
//
//	logit(v) + sum over r of predecessors[previous, r] * projected[r] * successors[v, r]
func (s *selector) choose(output int, previous int32) (chosen int32) {
	h := &s.host
	decodeRow(h.predecessor, s.predecessors, previous)
	for r, value := range h.projected[output*s.rank:][:s.rank] {
		h.predecessor[r] *= value
	}
	list, best := h.shortlists[output*2*s.candidates:], float32(math.Inf(-1))
	for i, row := range list[:s.candidates] {
		token, score := s.head.draft(int32(row)), list[s.candidates+i]
		decodeRow(h.successor, s.successors, token)
		for r, value := range h.successor {
			score += h.predecessor[r] * value
		}
		if score > best {
			chosen, best = token, score
		}
	}
	return chosen
}

// decodeRow decodes one row of stacked runs.
func decodeRow(dst []float32, runs []quant.Matrix, row int32) {
	for _, run := range runs {
		if int(row) < run.Rows {
			run.DecodeRow(dst, int(row))
			return
		}
		row -= int32(run.Rows)
	}
}
