package conformance

import "ninferkit/runtime/internal/backend"

func testRecur(h *harness) {
	cases := []struct {
		name                      string
		keyHeads, valueHeads, dim int
		short                     bool // gets one short schedule unless Options.Large
	}{
		{"16_48x128", 16, 48, 128, true},
		{"2_4x128", 2, 4, 128, false},
		{"2_6x32", 2, 6, 32, false},
	}
	for _, c := range cases {
		if h.Minimal && c.short {
			continue
		}
		h.subtest(c.name, func(h *harness) {
			spec := backend.DeltaNetSpec{
				KeyHeads: c.keyHeads, KeyDim: c.dim, ValueHeads: c.valueHeads, ValueDim: c.dim, Taps: 4,
				ALog: h.normal(c.valueHeads, -2, 1.5), DtBias: h.normal(c.valueHeads, -1, 1), Norm: h.normSpec(c.dim, 1),
			}
			spec.Convolution = h.normal(spec.Taps*spec.Channels(), 0, 0.5)
			spec.ALog[0] = -6 // a head that remembers, even through a large a
			layer := h.made(h.backend.NewDeltaNet(spec))
			m := h.newMixer(spec, func(out, in backend.Buffer) { h.backend.Recur(out, in, layer) })
			m.newSource = func(h *harness) source { return &deltaNetSource{h, deltaNetReference{DeltaNetSpec: spec}} }
			// A query and a key are nearly orthogonal, which amplifies the error of
			// their product about tenfold. BF16 may touch them, the value and the output.
			m.roundings = func(tokens int) roundings { return roundings{fp32: 100 * (c.dim + tokens), bf16: 4} }
			if c.short && !h.Large || c.dim > 32 && h.Brief && !h.Minimal {
				s := h.newSession(m)
				s.feed(1, 2, 1, 17)
				s.play(round{chunk{0, 3}, final}, round{chunk{1, 1}, 2})
				s.feed(1, 1)
				return
			}
			h.testMixer(m)
			if !h.Minimal {
				h.subtest("widest step", func(h *harness) { h.newSession(m).feed(0, limits.Columns, 1) })
			}
		})
	}
}

type deltaNetSource struct {
	h *harness
	deltaNetReference
}

func (d *deltaNetSource) next() ([]float32, *[3]int32) {
	input := d.h.normal(d.InputWidth(), 0, 1)
	a := input[d.Channels()+d.OutputWidth():][:d.ValueHeads]
	switch len(d.inputs) % 11 {
	case 4:
		a[0], a[1] = 120, 120 // exp(a) overflows FP32, but softplus must not
	case 7:
		a[1] = -120
	}
	d.append(input)
	return input, nil
}
