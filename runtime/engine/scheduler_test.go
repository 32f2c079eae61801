package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"ninferkit/internal/arch"
	"ninferkit/runtime/internal/backend"
)

// Prompts that make the scripted model misbehave.
const (
	drawsNoToken = 1000
	breaksDevice = 1001
)

// scriptedModel takes a second for each step and records it.
type scriptedModel struct {
	stepper // nil: without a drafter and saved prefixes only Run is called
	steps   []string
}

func (m *scriptedModel) Run(step *backend.Step, _ []float32) (drawn []int32, err error) {
	time.Sleep(time.Second)
	text := ""
	for _, span := range step.Spans {
		text += fmt.Sprintf("%d:%d+%d ", span.Slot, span.Start, len(span.Tokens))
		switch {
		case span.Tokens[0] == breaksDevice:
			return nil, errors.New("the card fell off the bus")
		case span.Tokens[0] == drawsNoToken:
			drawn = append(drawn, backend.NoToken)
		case span.Draws != nil:
			drawn = append(drawn, 7)
		}
	}
	m.steps = append(m.steps, text)
	return drawn, nil
}

// rig is a scheduler of two slots and two pages, on the fake clock of synctest.
type rig struct {
	*scheduler
	t     *testing.T
	model *scriptedModel
}

func withRig(t *testing.T, test func(r rig)) {
	synctest.Test(t, func(t *testing.T) {
		m := &scriptedModel{}
		opts := Options{MaxPending: 1, PendingTimeout: 10 * time.Second, PrefillChunk: 4, MaxConcurrency: 2, MaxContext: 128}
		s := newScheduler(settings{Options: opts}, m, &arch.Text{}, 2000)
		s.start(2)
		defer s.stop()
		test(rig{s, t, m})
	})
}

func (r rig) begin(ctx context.Context, maxTokens int, prompt ...int32) *Generation {
	r.t.Helper()
	seq := newSequence(ctx, Request{Prompt: prompt, MaxTokens: maxTokens})
	if err := r.submit(seq); err != nil {
		r.t.Fatal(err)
	}
	synctest.Wait()
	return seq.Generation
}

func (r rig) expect(g *Generation, want error) Result {
	r.t.Helper()
	result, err := g.Wait()
	if !errors.Is(err, want) {
		r.t.Errorf("error = %v, want %v", err, want)
	}
	return result
}

func TestPrefillChunksTakeTurnsWithDecoding(t *testing.T) {
	withRig(t, func(r rig) {
		first := r.begin(r.t.Context(), 5, 1)
		second := r.begin(r.t.Context(), 2, make([]int32, 10)...)
		r.expect(first, nil)
		result := r.expect(second, nil)
		want := []string{"0:0+1 ", "0:1+1 ", "1:0+4 ", "0:2+1 ", "1:4+4 ", "0:3+1 ", "1:8+2 ", "0:4+1 1:10+1 "}
		if !slices.Equal(r.model.steps, want) {
			r.t.Errorf("steps = %q, want %q", r.model.steps, want)
		}
		if want := (Result{Finish: FinishLength, Generated: 2, Queued: time.Second, Prefill: 6 * time.Second, Decode: time.Second}); result != want {
			r.t.Errorf("result = %+v, want %+v", result, want)
		}
	})
}

func TestQueueIsBoundedInLengthAndTime(t *testing.T) {
	withRig(t, func(r rig) {
		r.begin(r.t.Context(), 60, 1)
		r.begin(r.t.Context(), 60, 1)
		waiting := r.begin(r.t.Context(), 1, 1)
		if err := r.submit(newSequence(r.t.Context(), Request{Prompt: []int32{1}})); !errors.Is(err, ErrOverloaded) {
			r.t.Errorf("a request beyond the queue: %v", err)
		}
		r.expect(waiting, ErrQueueTimeout)
	})
}

func TestCancellingFreesThePagesForTheNextRequest(t *testing.T) {
	withRig(t, func(r rig) {
		ctx, cancel := context.WithCancel(r.t.Context())
		greedy := r.begin(ctx, 127, 1)
		next := r.begin(r.t.Context(), 1, 1)
		time.Sleep(2500 * time.Millisecond)
		cancel()
		r.expect(greedy, context.Canceled)
		if result := r.expect(next, nil); result.Queued != 3*time.Second {
			r.t.Errorf("queued for %v, want until the end of the third step", result.Queued)
		}
	})
}

func TestNonFiniteLogitsFailOneRequestOnly(t *testing.T) {
	withRig(t, func(r rig) {
		good := r.begin(r.t.Context(), 5, 1)
		r.expect(r.begin(r.t.Context(), 5, drawsNoToken), ErrNonFinite)
		if result := r.expect(good, nil); result.Generated != 5 {
			r.t.Errorf("the other request got %d tokens of 5", result.Generated)
		}
	})
}

func TestDeviceFailureEndsEveryRequest(t *testing.T) {
	withRig(t, func(r rig) {
		generations := []*Generation{r.begin(r.t.Context(), 50, 1), r.begin(r.t.Context(), 5, breaksDevice), r.begin(r.t.Context(), 5, 1)}
		for _, g := range generations {
			r.expect(g, ErrUnavailable)
		}
		if err := r.submit(newSequence(r.t.Context(), Request{Prompt: []int32{1}})); !errors.Is(err, ErrUnavailable) {
			r.t.Errorf("a request after the failure: %v", err)
		}
	})
}

// 16 bins have 15 degrees of freedom, and chi-squared then exceeds 50 once in
// 80,000 trials.
func TestUniformIsEvenAcrossIndicesAndSeeds(t *testing.T) {
	const bins, draws = 16, 1 << 16
	for name, draw := range map[string]func(i int) float32{
		"indices": func(i int) float32 { return uniform(0, i) },
		"seeds":   func(i int) float32 { return uniform(uint64(i), 5) },
	} {
		var counts [bins]float64
		for i := range draws {
			counts[int(draw(i)*bins)]++
		}
		chiSquared := 0.0
		for _, count := range counts {
			chiSquared += (count - draws/bins) * (count - draws/bins) / (draws / bins)
		}
		if chiSquared > 50 {
			t.Errorf("across %s: chi-squared is %.1f for %v", name, chiSquared, counts)
		}
	}
}
