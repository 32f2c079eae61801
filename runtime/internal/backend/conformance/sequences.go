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
	output(token int) []float64
}

// mixer is a layer under test that remembers its sequences.
type mixer struct {
	in, out   buffer
	program   *backend.Program
	newSource func(h *harness) source
	roundings func(tokens int) roundings
	// checkEvery thins out the columns of long spans whose reference is computed.
	checkEvery int
}

// sequence is a source on its way through a slot.
type sequence struct {
	source
	inputs    [][]float32
	positions [][3]int32 // nil if they are the indices
	consumed  int
	pages     []int32
	spoiled   bool // its inputs are NaN, and its outputs of no interest
}

// chunk asks for a span of a slot's next tokens.
type chunk struct{ slot, tokens int }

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
func (s *session) span(c chunk) (backend.Span, [][]float32) {
	if s.slots[c.slot] == nil {
		s.slots[c.slot] = &sequence{source: s.newSource(s.harness)}
	}
	q := s.slots[c.slot]
	start, end := q.consumed, q.consumed+c.tokens
	for len(q.inputs) < end {
		input, position := q.next()
		if q.inputs = append(q.inputs, input); position != nil {
			q.positions = append(q.positions, *position)
		}
	}
	for len(q.pages)*backend.PageTokens < end {
		last := len(s.free) - 1
		q.pages, s.free = append(q.pages, s.free[last]), s.free[:last]
	}
	q.consumed = end
	span := backend.Span{Slot: c.slot, Start: start, Tokens: make([]int32, c.tokens), Pages: slices.Clone(q.pages)}
	if q.positions != nil {
		span.Positions = q.positions[start:end]
	}
	return span, q.inputs[start:end]
}

// step runs one step, checks it, and returns the outputs of each chunk.
func (s *session) step(chunks ...chunk) [][][]float32 {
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
		got := rest[:len(span.Tokens)]
		results, rest = append(results, got), rest[len(got):]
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
			want[i] = q.output(start + i)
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

// testMixer runs the schedules that every mixer must survive.
func (h *harness) testMixer(m *mixer) {
	schedules := []struct {
		name string
		run  func(*session)
	}{
		{"short chunks", func(s *session) { s.feed(1, 1, 1, 2, 3, 1, 8, 9, 16, 17, 2, 1, 1, 1, 1, 1, 3) }},
		{"prefill then decode", func(s *session) { s.feed(4, 65, 129, 60, 1, 1, 1, 1, 4) }},
		{"several spans", severalSpans},
		{"reused slots and pages", reusedSlots},
		{"after a sequence of NaN", afterNaN},
		{"same bits in any step", sameBitsInAnyStep},
	}
	for _, schedule := range schedules {
		h.subtest(schedule.name, func(h *harness) { schedule.run(h.newSession(m)) })
	}
}

func severalSpans(s *session) {
	s.step(chunk{3, 64}, chunk{0, 1}, chunk{2, 5})
	s.step(chunk{0, 62}, chunk{2, 2}, chunk{3, 6}) // the same shape, arranged otherwise
	s.step(chunk{2, 1}, chunk{1, 30}, chunk{3, 1}, chunk{0, 1}, chunk{4, 3})
	s.step(chunk{0, 1}, chunk{1, 1}, chunk{2, 1})
	s.step(chunk{4, 1}, chunk{3, 1}, chunk{0, 1})
	s.step(chunk{1, 4}, chunk{0, 4}, chunk{3, 4}, chunk{4, 4})
}

func reusedSlots(s *session) {
	s.step(chunk{0, 70}, chunk{1, 5})
	s.end(0)
	s.step(chunk{1, 1}, chunk{0, 1})
	s.step(chunk{1, 1}, chunk{0, 1})
	s.end(1)
	s.feed(1, 2, 20)
	s.end(0)
	s.feed(0, 20, 1)
}

// afterNaN checks that a failed request spoils neither its neighbour nor the
// next user of its slot and pages, as a stale NaN times a zero weight would.
func afterNaN(s *session) {
	const tokens = backend.PageTokens + 1
	s.slots[2] = &sequence{spoiled: true, inputs: slices.Repeat([][]float32{nans(s.in.width)}, tokens)}
	s.step(chunk{2, tokens - 1}, chunk{0, 3})
	s.step(chunk{2, 1}, chunk{0, 1})
	s.end(2)
	s.step(chunk{2, 1}, chunk{3, 20})
	s.feed(2, 2, 1)
}

// sameBitsInAnyStep repeats the end of one sequence in steps of several widths.
func sameBitsInAnyStep(s *session) {
	const prefix = 58 // so that the end crosses a page
	s.feed(0, prefix)
	want := s.feed(0, narrowColumns)
	again := func(from, to int, sizes ...int) {
		q := s.slots[from]
		s.end(from)
		q.consumed, q.pages = 0, nil
		s.slots[to] = q
		s.feed(to, sizes...)
	}

	again(0, 1, prefix)
	s.sameBits("one by one against 16 at once", s.feed(1, slices.Repeat([]int{1}, narrowColumns)...), want)
	again(1, 2, prefix)
	got := slices.Concat(s.feed(2, 3), s.step(chunk{3, 7}, chunk{2, 9})[1], s.step(chunk{2, 4}, chunk{3, 1})[0])
	s.sameBits("beside another sequence against alone", got, want)
	if s.AnyWidth {
		again(2, 0)
		s.sameBits("within the prefill against after it", s.feed(0, prefix+narrowColumns)[prefix:], want)
	}
}
