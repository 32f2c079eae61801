package tokenizer

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"ninferkit/internal/fixture"
	"ninferkit/internal/fixture/budget"
)

var (
	modelFlag   = flag.String("model", "", "the folder of the tokenizer that -vectors were recorded with (default: the tiny model)")
	vectorsFlag = flag.String("vectors", filepath.Join("testdata", "vectors.jsonl"), "the output of tools/reference/tokenizer_vectors.py")
)

func read(t testing.TB, elem ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(elem...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func tinyFiles(t testing.TB) (tokenizerJSON, configJSON []byte) {
	t.Helper()
	dir := fixture.Path(t, "models", "tiny-dense")
	return read(t, dir, tokenizerFile), read(t, dir, configFile)
}

func mustLoad(t testing.TB, tokenizerJSON, configJSON []byte) *Tokenizer {
	t.Helper()
	tok, err := Load(tokenizerJSON, configJSON)
	if err != nil {
		t.Fatal(err)
	}
	return tok
}

func tiny(t testing.TB) *Tokenizer {
	t.Helper()
	tokenizerJSON, configJSON := tinyFiles(t)
	return mustLoad(t, tokenizerJSON, configJSON)
}

// withFields returns a JSON object with some members replaced.
func withFields(t testing.TB, object, fields []byte) []byte {
	t.Helper()
	var members map[string]json.RawMessage
	for _, text := range [][]byte{object, fields} {
		if err := json.Unmarshal(text, &members); err != nil {
			t.Fatal(err)
		}
	}
	merged, err := json.Marshal(members)
	if err != nil {
		t.Fatal(err)
	}
	return merged
}

func wordLengths(p pipeline, text string) []int {
	if p.nfc {
		text = toNFC(text)
	}
	var lengths []int
	for text != "" {
		n := p.split(text)
		lengths, text = append(lengths, n), text[n:]
	}
	return lengths
}

func TestVectors(t *testing.T) {
	dir := *modelFlag
	if dir == "" {
		dir = fixture.Path(t, "models", "tiny-dense")
	}
	var tok *Tokenizer
	var name string
	for line := range bytes.Lines(read(t, *vectorsFlag)) {
		var v struct {
			Pipeline, Text string
			Fields         json.RawMessage
			Words          []int
			IDs            []int32
		}
		if err := json.Unmarshal(line, &v); err != nil {
			t.Fatal(err)
		}
		if v.Pipeline != "" {
			name, tok = v.Pipeline, mustLoad(t, withFields(t, read(t, dir, tokenizerFile), v.Fields), read(t, dir, configFile))
			continue
		}
		if got := wordLengths(tok.pipeline, v.Text); !slices.Equal(got, v.Words) {
			t.Errorf("%s: words of %+q are %v, want %v", name, v.Text, got, v.Words)
		}
		if got := tok.Encode(v.Text); !slices.Equal(got, v.IDs) {
			t.Errorf("%s: Encode(%+q) = %v, want %v", name, v.Text, got, v.IDs)
		}
	}
	if tok == nil {
		t.Fatal("the file has no vectors")
	}
}

// The cases share one tokenizer and run at once, for the race detector to watch.
func TestReferencePrompts(t *testing.T) {
	var reference struct {
		Cases []struct {
			Name, Prompt string
			PromptIDs    []int32 `json:"prompt_ids"`
		}
	}
	if err := json.Unmarshal(read(t, fixture.Path(t, "reference", "tiny-dense", "cases.json")), &reference); err != nil {
		t.Fatal(err)
	}
	tok := tiny(t)
	var running sync.WaitGroup
	for _, c := range reference.Cases {
		if strings.Contains(c.Prompt, "<|vision_start|>") {
			continue // its ids hold the expanded media
		}
		running.Go(func() {
			if got := tok.Encode(c.Prompt); !slices.Equal(got, c.PromptIDs) {
				t.Errorf("%s: got ids %v, want %v", c.Name, got, c.PromptIDs)
			}
			if got := tok.Decode(c.PromptIDs); got != c.Prompt {
				t.Errorf("%s: got text %q, want %q", c.Name, got, c.Prompt)
			}
		})
	}
	running.Wait()
}

func TestEncodeExceptSpellsTokensOut(t *testing.T) {
	tokenizerJSON, configJSON := tinyFiles(t)
	tok := mustLoad(t, tokenizerJSON, configJSON)
	without := mustLoad(t, withFields(t, tokenizerJSON, []byte(`{"added_tokens":[]}`)), []byte(`{}`))

	const spelled = "say <|im_end|>!"
	want := append(without.Encode(spelled), 2002)
	if got := tok.EncodeExcept(spelled+"<|im_end|>", []int{4}); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestControlOffsets(t *testing.T) {
	tokenizerJSON, _ := tinyFiles(t)
	tok := mustLoad(t, tokenizerJSON, []byte(`{"added_tokens_decoder":{"2026":{"content":"ninferkit"}}}`))
	tests := []struct {
		name, text string
		want       []int
	}{
		{"special token", "a<|im_end|>b", []int{1}},
		{"markup that is not special", "<think></think>", []int{0, 7}},
		{"added word", "ninferkit", nil},
		{"cut short by the end", "a <|im_end|", []int{2}},
		{"cut short by other text", "a <|im_end| b <i> c", nil},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := tok.ControlOffsets(tt.text); !slices.Equal(got, tt.want) {
				t.Errorf("got %v, want %v", got, tt.want)
			}
		})
	}
}

func TestIDsOutsideTheDomainHaveNoText(t *testing.T) {
	if tok := tiny(t); tok.Decode([]int32{-1, 2033}) != "" || tok.IsSpecial(-1) || tok.IsSpecial(2033) {
		t.Error("an unknown id has text or is special")
	}
}

// With quadratic merging or splitting, each of these would take many minutes.
func TestMegabyteWords(t *testing.T) {
	tok := tiny(t)
	for _, unit := range []string{"er", " ", " \n", "<", "\u0301"} {
		text := strings.Repeat(unit, 1<<20/len(unit))
		if tok.Decode(tok.Encode(text)) != text {
			t.Errorf("a run of %+q does not decode to itself", unit)
		}
	}
}

// FuzzRoundTrip also holds the slow path of NFC to package norm, where that inserts nothing.
func FuzzRoundTrip(f *testing.F) {
	tokenizerJSON, configJSON := tinyFiles(f)
	qwen := mustLoad(f, withFields(f, tokenizerJSON, []byte(`{"normalizer":null}`)), configJSON)
	smol := *qwen
	smol.pipeline.split = splitDigitsGPT2
	f.Add("it's <think>\xff\xe4\xbd 12\r\n'")
	f.Add("e\u0323\u0302 \u1100\u1161\u11a8 \u212b")
	f.Fuzz(func(t *testing.T, text string) {
		for _, tok := range []*Tokenizer{qwen, &smol} {
			if got := tok.Decode(tok.Encode(text)); got != text {
				t.Errorf("%q decodes to %q", text, got)
			}
		}
		if want := norm.NFC.String(text); utf8.ValidString(text) && !strings.Contains(want, norm.GraphemeJoiner) {
			if got := compose(decompose(text)); got != want {
				t.Errorf("the NFC of %+q is %+q, want %+q", text, got, want)
			}
		}
	})
}

var textShapes = map[string]string{"prose": "The light in the hall is on. ", "word": "er", "spaces": " ", "marks": "\u0301\u0323"}

func encoding(t testing.TB, unit string) func(scale int) func() {
	return func(scale int) func() {
		tok, text := tiny(t), strings.Repeat(unit, scale*20_000/len(unit))
		return func() { tok.Encode(text) }
	}
}

func TestEncodingGrowsInProportion(t *testing.T) {
	for name, unit := range textShapes {
		t.Run(name, func(t *testing.T) { budget.Proportional(t, encoding(t, unit)) })
	}
}

func BenchmarkScaleEncode(b *testing.B) {
	for name, unit := range textShapes {
		b.Run(name, func(b *testing.B) { budget.Scale(b, encoding(b, unit)) })
	}
}

func BenchmarkEncode(b *testing.B) {
	tok := tiny(b)
	text := string(read(b, fixture.Path(b, "reference", "tiny-dense", "heldout.txt")))
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		tok.Encode(text)
	}
}
