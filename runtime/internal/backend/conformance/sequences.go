package conformance

import (
	"fmt"
	"slices"

	"ninferkit/runtime/internal/backend"
)

// A source invents the tokens of one sequence for a mixer, and knows their outputs.
type source interface {
	// next returns the input of a new token, and its position unless that is its index.
	next() (input []float32, position *[3]int32)
	output(token, spanEnd int) []float64
}

// mixer is a layer under test that remembers its sequences.
type mixer struct {
	in, out   buffer
	program   *backend.Program
	newSource func(h *harness) source
	roundings func(tokens int) roundings
	// checkEvery thins out the columns of long spans whose reference is computed.
	checkEvery int
	// looksAhead is set if a column's output depends on the later ones of its span.
	looksAhead bool
}

// sequence is a source on its way through a slot.
type sequence struct {
	source
	inputs    [][]float32
	positions [][3]int32 // nil if they are the indices
	consumed  int
	replay    int // tokens that stand of its last span, if that was tentative
	pages     []int32
	spoiled   bool // its inputs are damaged, so its outputs have no reference
}

// chunk asks for a span of a slot's next tokens.
type chunk struct{ slot, tokens int }

// round is a chunk followed by columns that will be taken back. Its span is
// tentative unless rejected is final.
type round struct {
	chunk
	rejected int
}

const final = -1

// session feeds sequences to a mixer.
type session struct {
	*harness
	*mixer
	slots []*sequence
	free  []int32 // pages, the next to be used last
}

func (h *harness) newSession(m *mixer) *session {
	free := each(h.rng.Perm(limits.Pages), func(page int) int32 { return int32(page) })
	return &session{h, m, make([]*sequence, limits.Slots), free}
}

// end frees a slot. Its pages are the next to be used.
func (s *session) end(slot int) {
	s.free = append(s.free, s.slots[slot].pages...)
	s.slots[slot] = nil
}

// span advances a slot, starting a sequence if it is free, and returns the span
// with its inputs.
func (s *session) span(c round) (backend.Span, [][]float32) {
	if s.slots[c.slot] == nil {
		s.slots[c.slot] = &sequence{source: s.newSource(s.harness)}
	}
	q := s.slots[c.slot]
	start, end, rejected := q.consumed, q.consumed+c.tokens, max(c.rejected, 0)
	for len(q.inputs) < end {
		input, position := q.next()
		if q.inputs = append(q.inputs, input); position != nil {
			q.positions = append(q.positions, *position)
		}
	}
	for len(q.pages)*backend.PageTokens < end+rejected {
		q.pages = append(q.pages, s.takePage())
	}
	span := backend.Span{
		Slot: c.slot, Start: start, Tokens: make([]int32, c.tokens+rejected), Pages: slices.Clone(q.pages),
		Tentative: c.rejected != final, Replay: q.replay,
	}
	if q.consumed, q.replay = end, 0; span.Tentative {
		q.replay = c.tokens
	}
	if q.positions != nil {
		span.Positions = slices.Concat(q.positions[start:end], make([][3]int32, rejected))
	}
	return span, slices.Concat(q.inputs[start:end], s.columns(rejected, s.in.width))
}

func (s *session) takePage() (page int32) {
	last := len(s.free) - 1
	page, s.free = s.free[last], s.free[:last]
	return page
}

// restart moves a sequence to a free slot, where it starts again with the same tokens.
func (s *session) restart(from, to int) {
	q := s.slots[from]
	s.end(from)
	q.consumed, q.replay, q.pages = 0, 0, nil
	s.slots[to] = q
}

// step runs one step, checks it, and returns the outputs of each chunk.
func (s *session) step(chunks ...chunk) [][][]float32 {
	s.Helper()
	return s.play(each(chunks, func(c chunk) round { return round{c, final} })...)
}

// play is step for rounds. It returns the outputs of the tokens that stand.
func (s *session) play(chunks ...round) [][][]float32 {
	s.Helper()
	var step backend.Step
	var inputs [][]float32
	for _, c := range chunks {
		span, columns := s.span(c)
		step.Spans, inputs = append(step.Spans, span), append(inputs, columns...)
	}
	s.write(s.in, inputs)
	s.poison(s.out, len(inputs))
	s.run(&step, s.program)

	var results [][][]float32
	rest := s.read(s.out, len(inputs))
	for i, span := range step.Spans {
		got := rest[:chunks[i].tokens]
		results, rest = append(results, got), rest[len(span.Tokens):]
		if q := s.slots[span.Slot]; !q.spoiled {
			what := fmt.Sprintf("T=%d, span %d of %d (slot %d, start %d, %d tokens)", len(inputs), i, len(chunks), span.Slot, span.Start, len(got))
			s.compare(what, got, s.reference(q, span.Start, len(got)), s.tolerance(s.roundings(q.consumed)))
		}
	}
	return results
}

// reference returns the outputs of n tokens, with nil for those left unchecked.
func (s *session) reference(q *sequence, start, n int) [][]float64 {
	want := make([][]float64, n)
	parallel(n, func(i int) {
		if n <= narrowColumns+1 || i%s.checkEvery == 0 || i == n-1 {
			want[i] = q.output(start+i, start+n)
		}
	})
	return want
}

// feed runs chunks of the given sizes through a slot, each in a step of its own.
func (s *session) feed(slot int, sizes ...int) (outputs [][]float32) {
	s.Helper()
	for _, n := range sizes {
		outputs = append(outputs, s.step(chunk{slot, n})[0]...)
	}
	return outputs
}

type mixerSpec interface {
	InputWidth() int
	OutputWidth() int
}

func (h *harness) newMixer(spec mixerSpec, stage func(out, in backend.Buffer)) *mixer {
	in, out := h.buffer(backend.PerColumn, spec.InputWidth()), h.buffer(backend.Operand, spec.OutputWidth())
	return &mixer{in: in, out: out, checkEvery: 1, program: &backend.Program{Issue: func(*backend.Step) { stage(out.handle, in.handle) }}}
}
