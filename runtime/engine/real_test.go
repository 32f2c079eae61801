package engine_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/chat"
	"ninferkit/internal/fixture"
	"ninferkit/runtime/engine"
)

// The checkpoint and the sampling of its logits, as in tools/reference/real_model.py.
const (
	realModel   = "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac"
	logitStride = 32
)

func convertReal(t *testing.T, recipe string) string {
	t.Helper()
	if os.Getenv("NINFER_TEST_REAL") == "" {
		t.Skip("this downloads 270 MB from huggingface.co; run `make test-real`")
	}
	return convert(t, realModel, recipe)
}

// ask returns the prompt for a question, and the greedy reply as tokens and text.
func ask(t *testing.T, e *engine.Engine, question string) (prompt, reply []int32, text string) {
	t.Helper()
	codec, err := chat.Load(e.Resource, nil)
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := codec.Encode(chat.Request{Messages: []chat.Message{{Role: chat.User, Content: question}}})
	if err != nil {
		t.Fatal(err)
	}
	reply, _ = collect(t, start(t, e, engine.Request{Prompt: encoded.Tokens, MaxTokens: 48, StopTokens: codec.StopTokens()}))
	decoder := codec.NewDecoder(encoded, nil)
	for _, id := range reply {
		text += decoder.Add(id).Content
	}
	return encoded.Tokens, reply, text + decoder.Flush().Content
}

func TestRealModelMatchesTransformers(t *testing.T) {
	e := open(t, convertReal(t, "bf16"), engine.Options{Device: "cpu", Exact: true})
	reference := fixture.Path(t, "reference", "smollm2-135m.safetensors")
	want := tensor[int32](t, reference, "input_ids")[0]

	prompt, reply, _ := ask(t, e, "Why is the sky blue? Answer in 2 sentences.")
	if got := slices.Concat(prompt, reply); !slices.Equal(got, want) {
		t.Errorf("prompt and greedy reply = %v, want %v", got, want)
	}

	rows := lastLogits(t, e, want, len(want))
	largest := largestDifference(tensor[float32](t, reference, "last_logits")[0], rows[len(rows)-1])
	for i, sampled := range tensor[float32](t, reference, "sampled_logits") {
		for j := range sampled {
			largest = max(largest, largestDifference(sampled[j:], rows[i][j*logitStride:][:1]))
		}
	}
	t.Logf("%d positions: largest difference %.2g", len(rows), largest)
	if ok := largest <= 1e-3; !ok {
		t.Error("want every logit within 1e-3")
	}
}

func TestRealModelAnswersWhenQuantized(t *testing.T) {
	e := open(t, convertReal(t, "llama_q4q5"), engine.Options{Device: "cpu"})
	for question, want := range map[string]string{
		"What is the capital of France?":                   "Paris",
		"Which planet is the largest in our solar system?": "Jupiter",
		"Write a Python function that adds two numbers.":   "return",
	} {
		_, _, answer := ask(t, e, question)
		t.Logf("%s\n%s", question, answer)
		if !strings.Contains(answer, want) {
			t.Errorf("the answer to %q lacks %q", question, want)
		}
	}
}

func TestRealModelKVTypesStayCloseToBF16(t *testing.T) {
	checkKVTypes(t, convertReal(t, "bf16"), engine.Options{Device: "cpu"}, 512)
}

func TestRealModelRecallsAcross4KTokens(t *testing.T) {
	artifact := convertReal(t, "bf16")
	const filler = "The grass is green. The sky is blue. The sun is yellow. Here we go. There and back again. "
	text := "The secret word is pineapple. Remember it. The secret word is pineapple.\n" +
		strings.Repeat(filler, 172) + "\nWhat is the secret word? The secret word is"
	for _, kvType := range append([]string{"bf16"}, quantizedKVTypes...) {
		t.Run(kvType, func(t *testing.T) {
			e := open(t, artifact, engine.Options{Device: "cpu", KVType: kvType})
			codec := tokenizerOf(t, e)
			prompt := codec.Encode(text)
			reply, _ := generate(t, e, engine.Request{Prompt: prompt, MaxTokens: 4})
			answer := codec.Decode(reply)
			t.Logf("after %d tokens: %q", len(prompt), answer)
			if len(prompt) < 4096+16 || !strings.Contains(answer, "pineapple") {
				t.Error("want the word from at least 4096 tokens back")
			}
		})
	}
}
