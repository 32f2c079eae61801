package engine_test

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"ninferkit/format"
	"ninferkit/internal/fixture"
	"ninferkit/internal/pipeline"
	"ninferkit/runtime/engine"
)

// A recorder keeps every token of every activation.
type recorder struct {
	rows        map[string][][]float32
	flushErr    error
	done, total int64
}

func (r *recorder) Observe(activation string, width int, values []float32) {
	r.rows[activation] = slices.AppendSeq(r.rows[activation], slices.Chunk(slices.Clone(values), width))
}
func (r *recorder) Flush() error               { return r.flushErr }
func (r *recorder) Progress(done, total int64) { r.done, r.total = done, total }

func record(t *testing.T, path string, opts engine.Options, sequences [][]int32) *recorder {
	t.Helper()
	r := &recorder{rows: map[string][][]float32{}}
	if err := engine.Trace(t.Context(), path, opts, sequences, r); errors.Is(err, engine.ErrNoGPU) {
		fixture.NoGPU(t, err)
	} else if err != nil {
		t.Fatal(err)
	}
	return r
}

// A fingerprint is what tools/reference/activations.py keeps of an activation.
type fingerprint struct{ Tokens, Squares, Along float64 }

func fingerprintOf(rows [][]float32) (f fingerprint) {
	for _, row := range rows {
		along := 0.0
		for i, x := range row {
			f.Squares, along = f.Squares+float64(x)*float64(x), along+float64(x)*math.Cos(float64(i*i))
		}
		f.Tokens, f.Along = f.Tokens+1, f.Along+along*along
	}
	return f
}

func TestTraceMatchesTransformers(t *testing.T) {
	reference := fixture.JSON[struct {
		Sequences [][]int32
		Models    map[string]map[string]fingerprint
	}](t, "reference", "activations.json")
	for _, model := range []string{dense, moe} {
		artifact, wanted := convert(t, fixture.Path(t, "models", model), "bf16"), reference.Models[model]
		t.Run(model, func(t *testing.T) {
			onDevices(t, "exact cpu cuda", func(t *testing.T, opts engine.Options) {
				opts.PrefillChunk = 64 // states cross steps, and experts run in the middle of a sequence
				r := record(t, artifact, opts, reference.Sequences)
				if got, want := slices.Sorted(maps.Keys(r.rows)), slices.Sorted(maps.Keys(wanted)); !slices.Equal(got, want) {
					t.Fatalf("the activations are %v, want %v", got, want)
				}
				if tokens := int64(wanted["text/final_hidden"].Tokens); r.done != tokens || r.total != tokens {
					t.Errorf("the progress ends at %d of %d, want %d", r.done, r.total, tokens)
				}
				for name, want := range wanted {
					if got := fingerprintOf(r.rows[name]); !got.near(want, opts.Exact, strings.Contains(name, "/experts/")) {
						t.Errorf("%s: got %+v, want %+v", name, got, want)
					}
				}
			})
		})
	}
}

// near allows for rounding, which off the exact path may also send a close call to another expert.
func (f fingerprint) near(want fingerprint, exact, routed bool) bool {
	within := func(got, want, tolerance float64) bool { return math.Abs(got-want) <= tolerance*want }
	switch {
	case exact:
		return f.Tokens == want.Tokens && within(f.Squares, want.Squares, 1e-4) && within(f.Along, want.Along, 1e-4)
	case routed:
		return math.Abs(f.Tokens-want.Tokens) <= 3 && (f.Tokens != want.Tokens || within(f.Squares, want.Squares, 0.1))
	}
	return f.Tokens == want.Tokens && within(f.Squares, want.Squares, 0.02) && within(f.Along, want.Along, 0.05)
}

func convertWithMTP(t *testing.T, model, recipe string) (string, *format.File) {
	t.Helper()
	path := convertWith(t, pipeline.Options{Model: fixture.Path(t, "models", model), Recipe: recipe, Components: []string{"text", "mtp"}})
	file, err := format.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return path, file
}

func TestTraceOfMTPGivesItsLogits(t *testing.T) {
	path, file := convertWithMTP(t, dense, "bf16")
	head, err := file.Values("text/output_head")
	if err != nil {
		t.Fatal(err)
	}
	reference := fixture.Path(t, "reference", dense, "tensors.safetensors")
	want := tensor[float32](t, reference, "text_function/mtp_logits")
	onDevices(t, "exact cpu cuda", func(t *testing.T, opts engine.Options) {
		opts.PrefillChunk = 20
		rows := record(t, path, opts, tensor[int32](t, reference, "text_function/input_ids")).rows["mtp/final_hidden"]
		if len(rows) != len(want) {
			t.Fatalf("%d rows, want %d", len(rows), len(want))
		}
		var a agreement
		for i, hidden := range rows {
			logits := make([]float32, len(want[i]))
			for j, weight := range head {
				logits[j/len(hidden)] += weight * hidden[j%len(hidden)]
			}
			a.add(want[i], logits)
		}
		a.check(t, opts.Exact)
	})
}

func TestTraceCoversEveryUseOfAQuantizedArtifact(t *testing.T) {
	for _, model := range []string{dense, moe} {
		path, file := convertWithMTP(t, model, quantizing[model])
		text := tensor[int32](t, fixture.Path(t, "reference", model, "tensors.safetensors"), "text_long/input_ids")[0]
		t.Run(model, func(t *testing.T) {
			onDevices(t, "cpu cuda", func(t *testing.T, opts engine.Options) {
				sequences := [][]int32{text[:400], text[400:401], text[401:404]}
				first, second := record(t, path, opts, sequences).rows, record(t, path, opts, sequences).rows
				for _, use := range file.Directory().Uses {
					if first[use.Input] == nil && !strings.Contains(use.Input, "/experts/") {
						t.Errorf("%s was not shown", use.Input)
					}
					if !slices.EqualFunc(first[use.Input], second[use.Input], slices.Equal) {
						t.Errorf("%s differs between two runs", use.Input)
					}
				}
			})
		})
	}
}

func TestTraceFailures(t *testing.T) {
	path, full := convertTiny(t, "bf16"), errors.New("the disk is full")
	tests := []struct {
		name      string
		sequences [][]int32
		want      error
	}{
		{"no sequence", nil, engine.ErrInvalidRequest},
		{"an empty sequence", [][]int32{{1}, {}}, engine.ErrInvalidRequest},
		{"a token beyond the embedding", [][]int32{{1 << 20}}, engine.ErrInvalidRequest},
		{"the observer fails", [][]int32{{1}}, full},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if err := engine.Trace(t.Context(), path, engine.Options{Device: "cpu"}, tt.sequences, &recorder{flushErr: full}); !errors.Is(err, tt.want) {
				t.Errorf("got %v, want %v", err, tt.want)
			}
		})
	}
}
