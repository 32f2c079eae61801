package cpu

import (
	"errors"
	"fmt"
	"math"

	"ninferkit/runtime/internal/backend"
)

const (
	// convolutionChannels is the number of channels in a task of the convolution.
	convolutionChannels = 512
	l2Epsilon           = 1e-6
)

type deltaNetLayer struct {
	backend.DeltaNetSpec
	width   int       // ValueDim, padded to a multiple of mixUnit
	history []float32 // [slots, Taps-1, channels], oldest first
	states  []float32 // [slots, ValueHeads, KeyDim, width]: S, transposed

	// What each slot's last span left to replay, if it was tentative.
	recorded []int     // [slots]: its columns
	records  []float32 // [slots, MaxTentative] of [input | convolved]
}

// NewDeltaNet implements [backend.Memory].
func (b *Backend) NewDeltaNet(spec backend.DeltaNetSpec) (backend.DeltaNet, error) {
	if err := checkDeltaNet(spec); err != nil {
		return nil, err
	}
	l := &deltaNetLayer{DeltaNetSpec: spec, width: roundUp(spec.ValueDim, mixUnit), recorded: make([]int, b.limits.Slots)}
	err := errors.Join(
		grow(&b.arena, &l.records, b.limits.Slots, backend.MaxTentative, l.recordSize()),
		grow(&b.arena, &l.history, b.limits.Slots, max(spec.Taps-1, 1), spec.Channels()),
		grow(&b.arena, &l.states, b.limits.Slots, spec.ValueHeads, spec.KeyDim, l.width),
		grow(&b.arena, &b.deltaNet.convolved, b.limits.Columns, spec.Channels()),
		b.pool.growScratch(&b.arena, l.scratchSize()+spec.KeyDim*l.width))
	if err != nil {
		return nil, err
	}
	b.deltaNets = append(b.deltaNets, l)
	return l, nil
}

// scratchSize returns how much of a worker's scratch one token needs.
func (l *deltaNetLayer) scratchSize() int { return roundUp(2*l.width+2*l.KeyDim, 16) }

func checkDeltaNet(s backend.DeltaNetSpec) error {
	if min(s.KeyHeads, s.KeyDim, s.ValueHeads, s.ValueDim, s.Taps) < 1 || s.ValueHeads%s.KeyHeads != 0 {
		return fmt.Errorf("%d value heads of size %d, %d key heads of size %d and %d taps do not make a DeltaNet",
			s.ValueHeads, s.ValueDim, s.KeyHeads, s.KeyDim, s.Taps)
	}
	got := [...]int{len(s.Convolution), len(s.ALog), len(s.DtBias), len(s.Norm.Weight)}
	if want := [...]int{s.Taps * s.Channels(), s.ValueHeads, s.ValueHeads, s.ValueDim}; got != want {
		return fmt.Errorf("a DeltaNet's convolution, decays, biases and norm have %v values, not %v", got, want)
	}
	return nil
}

// deltaNetJob is the state of one Recur, which its phases share.
type deltaNetJob struct {
	*deltaNetLayer
	backend   *Backend
	out, in   *buffer
	convolved []float32 // [columns, channels]
}

// The phases of a DeltaNet, each a [job].
type (
	convolvePhase deltaNetJob // task: a span and convolutionChannels channels
	recurPhase    deltaNetJob // task: a span and a value head
)

// Recur implements [backend.Stages].
func (b *Backend) Recur(out, in backend.Buffer, layer backend.DeltaNet) {
	j := &b.deltaNet
	j.deltaNetLayer, j.backend, j.out, j.in = layer.(*deltaNetLayer), b, out.(*buffer), in.(*buffer)
	for i := range b.step.Spans {
		if span := &b.step.Spans[i]; span.Replay > j.recorded[span.Slot] {
			b.fail("span %d: it replays %d columns but its slot has a record of %d", i, span.Replay, j.recorded[span.Slot])
			return
		}
	}
	b.pool.run((*convolvePhase)(j), len(b.step.Spans)*ceilDiv(j.Channels(), convolutionChannels))
	b.pool.run((*recurPhase)(j), len(b.step.Spans)*j.ValueHeads)
	for i := range b.step.Spans {
		j.keepRecord(b.span(i))
	}
}

func (j *convolvePhase) run(w *worker, task int) {
	channels, kept := j.Channels(), j.Taps-1
	blocks := ceilDiv(channels, convolutionChannels)
	span, first := j.backend.span(task / blocks)
	from := task % blocks * convolutionChannels
	n := min(convolutionChannels, channels-from)
	// input returns the channels of the span's token t, which may lie before it.
	input := func(t int) []float32 {
		if t < 0 {
			return j.history[(span.Slot*kept+kept+t)*channels+from:][:n]
		}
		return j.in.column(first + t)[from:][:n]
	}
	for t := -kept; t < 0 && span.Start == 0; t++ {
		clear(input(t))
	}
	for t := -kept; t < 0 && span.Replay > 0; t++ {
		if at := t + span.Replay; at < 0 {
			copy(input(t), input(at))
		} else {
			copy(input(t), j.record(span.Slot, at).input[from:])
		}
	}
	for t := range span.Tokens {
		sum := j.convolved[(first+t)*channels+from:][:n]
		clear(sum)
		for tap := range j.Taps {
			w.multiplyAdd(sum, j.Convolution[tap*channels+from:][:n], input(t-kept+tap))
		}
		w.gate(sum, sum, sum)
	}
	for t := -kept; t < 0 && !span.Tentative; t++ {
		copy(input(t), input(t+len(span.Tokens)))
	}
}

func (j *recurPhase) run(w *worker, task int) {
	span, first := j.backend.span(task / j.ValueHeads)
	head, size := task%j.ValueHeads, j.KeyDim*j.width
	state := j.states[(span.Slot*j.ValueHeads+head)*size:][:size]
	if span.Start == 0 {
		clear(state)
	}
	for t := range span.Replay {
		j.advance(w, state, j.record(span.Slot, t), head)
	}
	if span.Tentative {
		state = append(w.scratch[j.scratchSize():][:0], state...)
	}
	for c := first; c < first+len(span.Tokens); c++ {
		output := j.advance(w, state, (*deltaNetJob)(j).token(c), head)
		out, z := j.out.column(c)[head*j.ValueDim:][:j.ValueDim], j.in.column(c)[j.Channels()+head*j.ValueDim:][:j.ValueDim]
		w.normalize(output, output, &j.Norm)
		w.gate(out, z, z)
		w.multiply(out, out, output, 1)
	}
}

// advance takes one head's state through a token, and returns what the query reads.
//
// One pass over the old state S gives both S k and S q. The output then follows
// without reading the new state: S' q = decay * S q + (k . q) delta.
func (j *recurPhase) advance(w *worker, state []float32, t recurrentToken, head int) []float32 {
	keyDim, valueDim := j.KeyDim, j.ValueDim
	convolved, gates := t.convolved, t.input[j.Channels()+j.OutputWidth():]
	keyHead := head / (j.ValueHeads / j.KeyHeads)
	value := convolved[2*j.KeyHeads*keyDim+head*valueDim:][:valueDim]
	decay, beta := j.decay(head, gates[head]), sigmoid(gates[j.ValueHeads+head])

	reads, probes := w.scratch[:2*j.width], w.scratch[2*j.width:][:2*keyDim]
	key, query := probes[:keyDim], probes[keyDim:]
	w.unitLength(key, convolved[(j.KeyHeads+keyHead)*keyDim:], 1)
	w.unitLength(query, convolved[keyHead*keyDim:], 1/math.Sqrt(float64(keyDim)))
	clear(reads)
	w.mixture = mixture{sums: reads, sumStride: j.width, weights: probes, weightStride: keyDim, count: 2, depth: keyDim, width: j.width}
	w.mixFloats(&w.mixture, state, state)

	delta, output := reads[:j.width], reads[j.width:][:valueDim]
	w.blend(delta[:valueDim], value, -beta*decay, beta)
	w.rankOne(state, key, delta, decay)
	w.blend(output, delta, decay, w.dot(key, query))
	return output
}

// decay returns the share of a head's state that survives a token.
func (l *deltaNetLayer) decay(head int, a float32) float32 {
	x := float64(a) + float64(l.DtBias[head])
	softplus := max(x, 0) + math.Log1p(math.Exp(-math.Abs(x)))
	exponent := -math.Exp(float64(l.ALog[head])) * softplus
	if exponent < leastExponent {
		return 0
	}
	return float32(math.Exp(exponent))
}

// unitLength sets dst to scale * l2(x), for the first len(dst) values of x.
func (k *kernels) unitLength(dst, x []float32, scale float64) {
	copy(dst, x)
	k.scale(dst, float32(scale/math.Sqrt(float64(k.dot(dst, dst))+l2Epsilon)))
}
