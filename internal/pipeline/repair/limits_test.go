package repair

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"ninferkit/internal/fixture/budget"
	"ninferkit/internal/tokenizer"
)

// smallFiles need every kind of repair, and are short enough to fuzz. The
// tokenizer is in two halves, since its vocabulary would soak up most mutations.
type smallFiles struct{ words, vocab, config, generation, pictures []byte }

func small() smallFiles {
	var vocab []string
	for char := '!'; len(vocab) < 256; char++ {
		if char <= '~' || char >= '¡' && char != '\u00ad' {
			vocab = append(vocab, fmt.Sprintf("%q:%d", string(char), len(vocab)))
		}
	}
	pattern, _ := json.Marshal(tokenizer.Qwen2Pattern)
	const pictures = `{"patch_size":16,"temporal_patch_size":2,"merge_size":2,"image_mean":[0.5,0.5,0.5],"image_std":[0.5,0.5,0.5],"min_pixels":1,"max_pixels":2,"fps":null}`
	return smallFiles{
		[]byte(`{"added_tokens":[{"id":256,"content":"<|endoftext|>"},{"id":257,"content":"<|im_end|>","normalized":true}],"normalizer":{"type":"NFC"},
"post_processor":{"type":"Sequence","processors":[]},"pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"Split","behavior":"Isolated","invert":false,
"pattern":{"Regex":` + string(pattern) + `}},{"type":"ByteLevel","add_prefix_space":false,"use_regex":false}]},"model":{"type":"BPE","merges":[],"vocab":`),
		[]byte(`{` + strings.Join(vocab, ",") + `}}}`),
		[]byte("{\"add_bos_token\":true,\r\n\"added_tokens_decoder\":{}}"), []byte(`{"eos_token_id":256}`), []byte(pictures),
	}
}

// FuzzRepair wants whatever it passes to be JSON that needs no second repair.
func FuzzRepair(f *testing.F) {
	seed := small()
	assemble := func(words, config, generation, pictures []byte) map[string]File {
		return map[string]File{
			Tokenizer: {Data: []byte(string(words) + string(seed.vocab))}, TokenizerConfig: {Data: config},
			Generation: {Data: generation}, Images: {Data: pictures}, Videos: {Data: pictures},
		}
	}
	if result, err := Qwen35(assemble(seed.words, seed.config, seed.generation, seed.pictures), vision); err != nil || len(result.Changes) < 10 {
		f.Fatalf("the seed gives %v, %v", result.Changes, err)
	}
	f.Add(seed.words, seed.config, seed.generation, seed.pictures)
	f.Fuzz(func(t *testing.T, words, config, generation, pictures []byte) {
		files := assemble(words, config, generation, pictures)
		if _, err := Qwen35(files, vision); err != nil {
			return
		}
		for role, file := range files {
			if !json.Valid(file.Data) {
				t.Errorf("%s became %s", role, file.Data)
			}
		}
		if again, err := Qwen35(files, vision); err != nil || len(again.Changes) > 0 {
			t.Errorf("a second pass gives %v, %v", again.Changes, err)
		}
	})
}

func TestHostileTokenizersAreRefusedCheaply(t *testing.T) {
	if !budget.Capped(t, 128<<20) {
		return
	}
	var members strings.Builder
	for i := range 2 * maxMembers {
		fmt.Fprintf(&members, `"%d":0,`, i)
	}
	for want, text := range map[string]string{
		"longer than 8 MiB":                `{"normalizer":[` + strings.Repeat("0,", maxMemberBytes/2) + `0]}`,
		"more than 1024 members":           `{` + members.String() + `"a":0}`,
		"an added token must be an object": `{"added_tokens":[` + strings.Repeat("0,", 100_000) + `0]}`,
	} {
		_, err := Qwen35(map[string]File{Tokenizer: {Data: []byte(text)}, TokenizerConfig: {Data: []byte("{}")}}, nil)
		if err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 4000 {
			t.Errorf("got %.300v, want %q", err, want)
		}
	}
}

// mending has a tokenizer with many added tokens, all of which its config lacks.
func mending(t testing.TB) func(int) func() {
	return func(scale int) func() {
		seed := small()
		var added strings.Builder
		for i := range 300 * scale {
			fmt.Fprintf(&added, `{"id":%d,"content":"<%[1]d>"},`, 258+i)
		}
		words := strings.Replace(string(seed.words), "[", "["+added.String(), 1) + string(seed.vocab)
		files := map[string]File{Tokenizer: {Data: []byte(words)}, TokenizerConfig: {Data: seed.config}}
		return func() {
			if _, err := Qwen35(maps.Clone(files), nil); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestMemoryGrowsInProportion(t *testing.T) { budget.Proportional(t, mending(t)) }
func BenchmarkScaleRepair(b *testing.B)        { budget.Scale(b, mending(b)) }
