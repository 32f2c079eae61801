package engine_test

import (
	"bytes"
	"log/slog"
	"os"
	"strings"
	"testing"

	"ninferkit/internal/fixture"
	"ninferkit/internal/tokenizer"
	"ninferkit/runtime/engine"
)

var quantizedKVTypes = []string{"int8", "fp8", "rk8v4", "rk4v4"}

// heldOut returns the first tokens of a text that the tiny models were not trained on.
func heldOut(t *testing.T, e *engine.Engine, count int) []int32 {
	t.Helper()
	text, err := os.ReadFile(fixture.Path(t, "reference", dense, "heldout.txt"))
	if err != nil {
		t.Fatal(err)
	}
	return tokenizerOf(t, e).Encode(string(text))[:count]
}

func tokenizerOf(t *testing.T, e *engine.Engine) *tokenizer.Tokenizer {
	t.Helper()
	vocabulary, _ := e.Resource("tokenizer.json")
	settings, _ := e.Resource("tokenizer_config.json")
	codec, err := tokenizer.Load(vocabulary, settings)
	if err != nil {
		t.Fatal(err)
	}
	return codec
}

// driftFrom returns a function that gives the mean KL, over held-out text, of an
// artifact under other options from the same under the given ones.
func driftFrom(t *testing.T, artifact string, base engine.Options, count int) func(engine.Options) float64 {
	t.Helper()
	e := open(t, artifact, base)
	tokens := heldOut(t, e, count)
	want := lastLogits(t, e, tokens, count)
	return func(opts engine.Options) float64 {
		var a agreement
		for i, got := range lastLogits(t, open(t, artifact, opts), tokens, count) {
			a.add(want[i], got)
		}
		return a.sumKL / a.rows
	}
}

// checkKVTypes holds int8 to its bound, and the coarser types to having some effect.
func checkKVTypes(t *testing.T, artifact string, opts engine.Options, count int) {
	t.Helper()
	drift := driftFrom(t, artifact, opts, count)
	for _, opts.KVType = range quantizedKVTypes {
		kl := drift(opts)
		t.Logf("%s: mean KL %.2g against bf16", opts.KVType, kl)
		if ok := kl > 0 && (kl < 0.002 || opts.KVType != "int8"); !ok {
			t.Errorf("%s: want a KL above 0, and for int8 under 0.002", opts.KVType)
		}
	}
}

func TestKVTypesStayCloseToBF16(t *testing.T) {
	artifact := convertTiny(t, "bf16")
	onDevices(t, "cpu cuda", func(t *testing.T, opts engine.Options) { checkKVTypes(t, artifact, opts, 512) })
}

func TestLatticeKVTypeIsStoredAsRK4V4(t *testing.T) {
	var log bytes.Buffer
	e := open(t, convertTiny(t, "bf16"), engine.Options{Device: "cpu", KVType: "rk4v4-e8", Logger: slog.New(slog.NewTextHandler(&log, nil))})
	if e.Info().KVType != "rk4v4" || strings.Count(log.String(), "encoded as rk4v4") != 1 {
		t.Errorf("the type is %s and the log says %q", e.Info().KVType, log.String())
	}
}

func TestA8AppliesOnlyWhereTheArtifactAllows(t *testing.T) {
	for recipe, allowed := range map[string]bool{quantizing[dense]: true, "qwen3_6_27b": false} {
		t.Run(recipe, func(t *testing.T) {
			artifact := convertTiny(t, recipe)
			onDevices(t, "cpu cuda", func(t *testing.T, opts engine.Options) {
				opts.A8 = "off"
				drift := driftFrom(t, artifact, opts, 512)
				opts.A8 = "on"
				kl := drift(opts)
				t.Logf("mean KL %.2g against 16-bit inputs", kl)
				if ok := (kl != 0) == allowed && kl < 0.002 && open(t, artifact, opts).Info().A8 == allowed; !ok {
					t.Errorf("want a KL under 0.002, and an effect: %v", allowed)
				}
			})
		})
	}
}
