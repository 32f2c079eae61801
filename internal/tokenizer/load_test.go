package tokenizer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/fixture/budget"
)

const (
	smallTokenizer = `{
		"added_tokens": [{"id": 6, "content": "<s>", "special": true, "lstrip": false}],
		"normalizer": {"type": "NFC"},
		"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
			{"type": "Digits", "individual_digits": true},
			{"type": "ByteLevel", "add_prefix_space": false}]},
		"post_processor": null,
		"decoder": {"type": "ByteLevel"},
		"model": {"type": "BPE", "ignore_merges": false,
			"vocab": {"a": 0, "b": 1, "abb": 2, "ab": 3, "\u0120": 4, "ba": 5},
			"merges": [["a", "b"], "ab b"]}}`
	smallConfig = `{"added_tokens_decoder": {"6": {"content": "<s>", "special": true}, "7": {"content": "<t>"}}}`
)

func TestDomain(t *testing.T) {
	d, err := LoadDomain([]byte(smallTokenizer), []byte(smallConfig))
	if err != nil {
		t.Fatal(err)
	}
	if id, ok := d.AddedID("<t>"); d.Count() != 8 || !slices.Equal(d.SpecialIDs(), []int32{6}) || id != 7 || !ok {
		t.Errorf("got %d ids, special %v and <t> = %d; want 8, [6] and 7", d.Count(), d.SpecialIDs(), id)
	}
	want := []int64{3, 3, 1, 2, 3, 0, 3, 3}
	if got, err := d.MergeOrder(); err != nil || !slices.Equal(got, want) {
		t.Errorf("MergeOrder() = %v, %v; want %v", got, err, want)
	}
}

func TestLoadRefuses(t *testing.T) {
	const digits = `"Digits", "individual_digits": true},` + "\n\t\t\t{"
	split := func(members string) string { return `"Split", ` + members + `}, {"use_regex": false, ` }
	tests := []struct {
		name, old, new string // a change to either file
		want           string
		domainLoads    bool
	}{
		{"gap", `"7":`, `"8":`, "no token has id 7", false},
		{"huge id", `"7":`, `"2000000000":`, "no token has id 7", false},
		{"id beyond 32 bits", `"ba": 5`, `"ba": 4294967301`, "expected a token id", false},
		{"id with a leading zero", `"ba": 5`, `"ba": 05`, "expected a token id", false},
		{"negative id", `"id": 6`, `"id": -6`, "id of 0 or more", false},
		{"fractional id", `"ba": 5`, `"ba": 5.5`, "damaged", false},
		{"key that is no id", `"7":`, `"x":`, `key "x" is not a token id`, false},
		{"empty token", `"<t>"`, `""`, "needs some text", false},
		{"two texts for an id", `"6": {"content": "<s>"`, `"6": {"content": "<x>"`, `id 6 is given to both "<s>" and "<x>"`, false},
		{"files disagree on special", `"special": true}`, `"special": false}`, "special true in tokenizer.json but false in tokenizer_config.json", false},
		{"no vocabulary", `"vocab"`, `"words"`, "model.vocab", false},
		{"bad literal", `null`, `nil`, "expected a JSON value", false},
		{"deep nesting", `null`, strings.Repeat("[", 1<<20), "at most 64 levels", false},
		{"not UTF-8", `"ba"`, "\"\xff\"", "not UTF-8", false},

		{"repeated text", `"ba": 5`, `"ab": 5`, `lists "ab" twice`, true},
		{"merge outside the vocabulary", `"ab b"`, `"b b"`, "model.merges[1]", true},
		{"model", `"BPE"`, `"WordPiece"`, "model.type", true},
		{"ignore_merges", `"ignore_merges": false`, `"ignore_merges": true`, "model.ignore_merges", true},
		{"normalizer", `"NFC"`, `"NFKC"`, "normalizer.type is NFKC", true},
		{"decoder", `{"type": "ByteLevel"}`, `{"type": "Metaspace"}`, "decoder.type", true},
		{"post-processor adds a token", `null`, `{"type": "TemplateProcessing", "single": [{"SpecialToken": {}}, {"Sequence": {}}]}`, "post_processor", true},
		{"pre-tokenizer", `"Sequence"`, `"Whitespace"`, "pre_tokenizer", true},
		{"runs of digits", `"individual_digits": true`, `"individual_digits": false`, "individual_digits", true},
		{"prefix space", `"add_prefix_space": false`, `"add_prefix_space": true`, "add_prefix_space", true},
		{"pattern", digits, split(`"behavior": "Isolated", "pattern": {"Regex": "."}`), "pretokenizers[0].pattern", true},
		{"behavior", digits, split(`"behavior": "Removed"`), "pretokenizers[0].behavior", true},
		{"long token", `"ba"`, `"` + strings.Repeat("b", maxTokenBytes+1) + `"`, "token 5 is 4097, but only up to 4096", true},
		{"long added token", `"<t>"`, `"` + strings.Repeat("t", maxAddedBytes+1) + `"`, "token 7 is 257, but only up to 256", true},
		{"stripping token", `"lstrip": false`, `"lstrip": true`, `"<s>": lstrip`, true},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			tokenizerJSON := []byte(strings.Replace(smallTokenizer, tt.old, tt.new, 1))
			configJSON := []byte(strings.Replace(smallConfig, tt.old, tt.new, 1))
			if _, err := Load(tokenizerJSON, configJSON); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("Load gives error %v, want one with %q", err, tt.want)
			}
			if _, err := LoadDomain(tokenizerJSON, configJSON); (err == nil) != tt.domainLoads {
				t.Errorf("LoadDomain gives error %v, want success %t", err, tt.domainLoads)
			}
		})
	}
}

func TestResavedPostProcessorIsAccepted(t *testing.T) {
	resaved := strings.Replace(smallTokenizer, "null", `{"type": "TemplateProcessing", "single": [{"Sequence": {"id": "A"}}]}`, 1)
	got, want := mustLoad(t, []byte(resaved), []byte(smallConfig)).Encode("abb ba<t>"), []int32{2, 4, 1, 0, 7}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEveryTruncationIsAnError(t *testing.T) {
	for n := range len(smallTokenizer) {
		if _, err := LoadDomain([]byte(smallTokenizer[:n]), []byte(smallConfig)); err == nil {
			t.Errorf("the first %d bytes load", n)
		}
	}
}

func TestLargeFilesAreRefused(t *testing.T) {
	if !budget.Capped(t, 256<<20) {
		return
	}
	crowded := strings.Replace(smallTokenizer, `"added_tokens": [`, `"added_tokens": [`+strings.Repeat("{},", 5_000_000), 1)
	for want, file := range map[string][]byte{
		"the limit is 134217728":  make([]byte, maxFileBytes+1),
		"more than 500000 values": []byte(crowded),
	} {
		if _, err := Load(file, []byte(smallConfig)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

// FuzzLoad holds our scanner to encoding/json, and uses whatever loads.
func FuzzLoad(f *testing.F) {
	f.Add(smallTokenizer, smallConfig, "abb ba<t><s")
	f.Add(strings.Replace(smallTokenizer, `{"type": "NFC"}`, "null", 1), "{}", "\xffab<s>")
	f.Fuzz(func(t *testing.T, tokenizerJSON, configJSON, text string) {
		d, err := LoadDomain([]byte(tokenizerJSON), []byte(configJSON))
		if err != nil {
			return
		}
		if !json.Valid([]byte(tokenizerJSON)) {
			t.Fatal("a file that is not JSON loads")
		}
		if counts, err := d.MergeOrder(); err == nil && len(counts) != d.Count() {
			t.Errorf("%d counts for %d ids", len(counts), d.Count())
		}
		tok, err := Load([]byte(tokenizerJSON), []byte(configJSON))
		if err != nil {
			return
		}
		for _, id := range tok.EncodeExcept(text, tok.ControlOffsets(text)) {
			if tok.Bytes(id) == "" {
				t.Errorf("%q has the id %d, which has no text", text, id)
			}
		}
	})
}

func loading(t testing.TB) func(scale int) func() {
	return func(scale int) func() {
		file := ofSize(5000 * scale)
		return func() { mustLoad(t, file, []byte(`{}`)) }
	}
}

func TestLoadingGrowsInProportion(t *testing.T) { budget.Proportional(t, loading(t)) }
func BenchmarkScaleLoad(b *testing.B)           { budget.Scale(b, loading(b)) }

// ofSize returns a tokenizer.json with this many tokens, about as long as Qwen3.5's.
func ofSize(tokens int) []byte {
	texts, seen := make([]string, 0, tokens), map[string]bool{}
	for r := 'à'; r <= 'ÿ'; r++ {
		texts = append(texts, string(r))
	}
	var vocab, merges bytes.Buffer
	for rng := rand.New(rand.NewPCG(1, 2)); len(texts) < tokens; {
		left, right := texts[rng.IntN(len(texts))], texts[rng.IntN(min(len(texts), 200))]
		if joined := left + right; len(joined) <= 14 && !seen[joined] {
			seen[joined], texts = true, append(texts, joined)
			fmt.Fprintf(&merges, ",\n      \"%s %s\"", left, right)
		}
	}
	for id, text := range texts {
		fmt.Fprintf(&vocab, ",\n      \"%s\": %d", text, id)
	}
	pipeline := smallTokenizer[strings.Index(smallTokenizer, `"normalizer"`):strings.Index(smallTokenizer, `"vocab"`)]
	return fmt.Appendf(nil, `{%s "vocab": {%s}, "merges": [%s]}}`, pipeline, vocab.Bytes()[1:], merges.Bytes()[1:])
}

func BenchmarkFullSize(b *testing.B) {
	tokenizerJSON, configJSON := ofSize(248_044), []byte(`{}`)
	tok := mustLoad(b, tokenizerJSON, configJSON)
	run := func(name string, load func() (any, error)) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(tokenizerJSON)))
			for b.Loop() {
				if _, err := load(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("LoadDomain", func() (any, error) { return LoadDomain(tokenizerJSON, configJSON) })
	run("MergeOrder", func() (any, error) { return tok.MergeOrder() })
	run("Load", func() (any, error) { return Load(tokenizerJSON, configJSON) })
}
