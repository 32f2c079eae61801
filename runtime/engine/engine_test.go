package engine_test

import (
	"bytes"
	"errors"
	"log/slog"
	"math"
	"strings"
	"testing"

	"ninferkit/runtime/engine"
)

func TestOpenRefusesBadOptions(t *testing.T) {
	artifact := convertTiny(t, "bf16")
	for _, tt := range []struct {
		name string
		opts engine.Options
		want string
	}{
		{"unknown device", engine.Options{Device: "gpu"}, `unknown device "gpu"; use auto, cpu, cuda`},
		{"exact on a GPU", engine.Options{Device: "cuda", Exact: true}, "only on the CPU"},
		{"context beyond the model's", engine.Options{MaxContext: 262145}, "from 1 to 262144, not 262145"},
		{"pool smaller than a context", engine.Options{MaxContext: 512, KVCapacity: 256}, "KV capacity"},
		{"negative threads", engine.Options{Threads: -1}, "negative"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			if _, err := engine.Open(t.Context(), artifact, tt.opts); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("error = %v, want %q in it", err, tt.want)
			}
		})
	}
}

func TestAutoSaysWhenItUsesTheCPU(t *testing.T) {
	var log bytes.Buffer
	e := open(t, convertTiny(t, "bf16"), engine.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	if said := strings.Contains(log.String(), "using the CPU"); said != (e.Info().Backend == "cpu") {
		t.Errorf("the backend is %s and the log says %q", e.Info().Backend, log.String())
	}
}

func TestGenerateRefusesBadRequests(t *testing.T) {
	e := open(t, convertTiny(t, "bf16"), engine.Options{Device: "cpu", MaxContext: 8})
	for _, tt := range []struct {
		name    string
		request engine.Request
		want    error
	}{
		{"no prompt", engine.Request{MaxTokens: 1}, engine.ErrInvalidRequest},
		{"a padding row as a token", engine.Request{Prompt: []int32{2033}}, engine.ErrInvalidRequest},
		{"negative limit", engine.Request{Prompt: []int32{1}, MaxTokens: -1}, engine.ErrInvalidRequest},
		{"NaN temperature", engine.Request{Prompt: []int32{1}, Sampling: engine.Sampling{Temperature: float32(math.NaN())}}, engine.ErrInvalidRequest},
		{"prompt beyond the context", engine.Request{Prompt: make([]int32, 9)}, engine.ErrContextLength},
		{"no room for an answer", engine.Request{Prompt: make([]int32, 8), MaxTokens: 1}, engine.ErrContextLength},
	} {
		t.Run(tt.name, func(t *testing.T) {
			if _, err := e.Generate(t.Context(), tt.request); !errors.Is(err, tt.want) {
				t.Errorf("error = %v, want %v", err, tt.want)
			}
		})
	}
}

func TestOutputEndsAtItsLimit(t *testing.T) {
	e := open(t, convertTiny(t, "bf16"), engine.Options{Device: "cpu", MaxContext: 8})
	for maxTokens, want := range map[int]int{0: 0, 2: 2, math.MaxInt: 5} {
		ids, result := collect(t, start(t, e, engine.Request{Prompt: []int32{1, 2, 3}, MaxTokens: maxTokens}))
		if len(ids) != want || result.Generated != want || result.Finish != engine.FinishLength {
			t.Errorf("MaxTokens %d gave %d tokens and %+v, want %d", maxTokens, len(ids), result, want)
		}
	}
}

func TestScoreStopsAtTheVisitorsError(t *testing.T) {
	e := open(t, convertTiny(t, "bf16"), engine.Options{Device: "cpu"})
	enough, last := errors.New("enough"), -1
	err := e.Score(t.Context(), make([]int32, 200), 3, func(index int, _ []float32) error {
		if last = index; index == 70 {
			return enough
		}
		return nil
	})
	if !errors.Is(err, enough) || last != 70 || e.Err() != nil {
		t.Errorf("Score = %v after index %d, and the engine's state is %v", err, last, e.Err())
	}
}

func TestClosedEngineIsUnavailable(t *testing.T) {
	e := open(t, convertTiny(t, "bf16"), engine.Options{Device: "cpu"})
	if err := e.Close(); err != nil {
		t.Fatal(err)
	}
	_, generateErr := e.Generate(t.Context(), engine.Request{Prompt: []int32{1}})
	_, rooflineErr := e.Roofline()
	for _, err := range []error{e.Err(), generateErr, rooflineErr} {
		if !errors.Is(err, engine.ErrUnavailable) {
			t.Errorf("error = %v, want %v", err, engine.ErrUnavailable)
		}
	}
}
