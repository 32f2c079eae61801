package conformance

import (
	"slices"

	"ninferkit/runtime/internal/backend"
)

// testMixer runs the schedules that every mixer must survive.
func (h *harness) testMixer(m *mixer) {
	type schedule struct {
		name string
		run  func(*session)
	}
	schedules := []schedule{
		{"several spans", severalSpans},
		{"prefill then decode", func(s *session) { s.feed(4, 65, 129, 60, 1, 1, 1, 1, 4) }},
		{"short chunks", func(s *session) { s.feed(1, 1, 1, 2, 3, 1, 8, 9, 16, 17, 2, 1, 1, 1, 1, 1, 3) }},
		{"reused slots and pages", reusedSlots},
		{"after a sequence of NaN", afterNaN},
		{"copies", copies},
	}
	schedules = some(h, 2, schedules)
	if !m.looksAhead {
		schedules = append(schedules, some(h, 1, []schedule{
			{"rounds of several sequences", concurrentRounds},
			{"rounds give the bits of decoding", sameBitsInRounds},
			{"same bits in any step", sameBitsInAnyStep},
		})...)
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
		s.restart(from, to)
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

// concurrentRounds mixes tentative spans with others, from a sequence's first token on.
func concurrentRounds(s *session) {
	s.play(round{chunk{0, 2}, 2}, round{chunk{1, 20}, final}, round{chunk{3, 1}, 7})
	s.play(round{chunk{1, 3}, 5}, round{chunk{3, 8}, 0}, round{chunk{0, 0}, 8}, round{chunk{2, 1}, 15})
	s.play(round{chunk{3, 1}, 7}, round{chunk{2, 16}, 0}, round{chunk{1, 5}, 3}, round{chunk{0, 2}, 6})
	s.step(chunk{2, 70}, chunk{0, 1}, chunk{1, 2}) // prefill must replay too
	s.end(3)                                       // and a new sequence must not
	s.step(chunk{3, 2}, chunk{2, 1})
}

// sameBitsInRounds checks that drafts, accepted or not, leave no trace.
func sameBitsInRounds(s *session) {
	const prefix = 50
	rounds := [][2]int{
		{0, 4}, {1, 3}, {4, 0}, {2, 2}, {0, 4}, {0, 1}, {1, 15}, {16, 0}, {3, 1}, {1, 0}, {1, final},
		{2, 6}, {3, final}, {5, 11}, {1, 3}, {1, 3}, {8, 0}, {0, 16}, {1, final}, {1, final},
	}
	tokens := 0
	for _, r := range rounds {
		tokens += r[0]
	}
	s.feed(0, prefix)
	want := s.feed(0, slices.Repeat([]int{1}, tokens)...)
	s.restart(0, 1)
	s.feed(1, prefix)
	var got [][]float32
	for i, r := range rounds {
		step := []round{{chunk{1, r[0]}, r[1]}}
		if i%3 == 2 && r[0]+r[1] <= narrowColumns/2 {
			step = slices.Insert(step, 0, round{chunk{4, 2}, 2})
		}
		got = append(got, s.play(step...)[len(step)-1]...)
	}
	s.sameBits("in rounds against one by one", got, want)
}

// copies forks a sequence, with and without a round to replay. The fork shares the
// full page, and goes on only after the original has moved on.
func copies(s *session) {
	s.feed(3, 5) // a state to overwrite
	s.end(3)
	s.feed(0, backend.PageTokens+2)
	for _, rejected := range []int{final, 3} {
		if s.looksAhead {
			rejected = final
		}
		s.play(round{chunk{0, 2}, rejected})
		q := s.slots[0]
		fork := *q
		fork.pages = []int32{q.pages[0], s.takePage()}
		s.check(s.backend.CopySlot(3, 0))
		s.check(s.backend.CopyPage(fork.pages[1], q.pages[1]))
		want := s.feed(0, 1, 4)
		fork.inputs, fork.positions, s.slots[3] = q.inputs, q.positions, &fork
		s.sameBits("the copy against the original", s.feed(3, 1, 4), want)
	}
}
