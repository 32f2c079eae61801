package host

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"

	"ninferkit/internal/fixture"
	"ninferkit/internal/server/client"
	"ninferkit/internal/server/servertest"
	"ninferkit/runtime/engine"
)

// referenceCase is what transformers answers, greedily, from the unquantized checkpoint.
type referenceCase struct {
	Name, Kind, Task string
	Messages         json.RawMessage
	Tools            []any
	Options          struct {
		EnableThinking bool `json:"enable_thinking"`
	}
	PromptIDs []int32 `json:"prompt_ids"`
	OutputIDs []int32 `json:"output_ids"`
	Expected  struct{ Reasoning, Content string }
}

func textAnswerCases(t *testing.T) (cases []referenceCase) {
	t.Helper()
	data, err := os.ReadFile(fixture.Path(t, "reference", "tiny-dense", "cases.json"))
	if err != nil {
		t.Fatal(err)
	}
	var file struct{ Cases []referenceCase }
	if err := json.Unmarshal(data, &file); err != nil {
		t.Fatal(err)
	}
	for _, c := range file.Cases {
		hasMedia := strings.HasPrefix(c.Task, "image_") || strings.HasPrefix(c.Task, "video_")
		if c.Kind == "answer" && len(c.Tools) == 0 && !hasMedia {
			cases = append(cases, c)
		}
	}
	if len(cases) == 0 {
		t.Fatal("the reference has no text answer cases")
	}
	return cases
}

// check asks for the case's answer both ways. It may run beside other checks.
func (c referenceCase) check(t *testing.T, server *client.Client) {
	request := client.Request{Model: servertest.ArtifactName, Temperature: new(0.0), MaxTokens: 2 * len(c.OutputIDs), EnableThinking: &c.Options.EnableThinking}
	if err := json.Unmarshal(c.Messages, &request.Messages); err != nil {
		t.Error(err)
		return
	}
	want := client.Answer{
		Message:      client.Message{Role: "assistant", Content: c.Expected.Content, Reasoning: c.Expected.Reasoning},
		FinishReason: "stop",
		Usage:        client.Usage{PromptTokens: len(c.PromptIDs), CompletionTokens: len(c.OutputIDs), TotalTokens: len(c.PromptIDs) + len(c.OutputIDs)},
	}
	if want.Message.Reasoning != "" {
		want.Message.Reasoning += "\n" // the reference trims the newline before </think>; the protocol keeps it
	}
	whole, wholeErr := server.Complete(t.Context(), request)
	streamed, streamErr := server.Stream(t.Context(), request, func(client.Message) {})
	whole.Timings, streamed.Timings = client.Timings{}, client.Timings{}
	if err := errors.Join(wholeErr, streamErr); err != nil || whole != want || streamed != want {
		t.Errorf("%s: error %v\n   whole %+v\nstreamed %+v\n    want %+v", c.Name, err, whole, streamed, want)
	}
}

func startOn(t *testing.T, artifact string, options engine.Options) *client.Client {
	t.Helper()
	h, err := Start(t.Context(), Config{Artifact: artifact, Engine: options})
	if errors.Is(err, engine.ErrNoGPU) && os.Getenv("NINFER_REQUIRE_GPU") == "" {
		t.Skipf("this test needs a GPU: %v", err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := h.Close(); err != nil {
			t.Error(err)
		}
	})
	if backend := h.Info().Backend; backend != options.Device {
		t.Fatalf("the model runs on %s, not %s", backend, options.Device)
	}
	return client.New(h.URL())
}

func TestReferenceAnswers(t *testing.T) {
	artifact, cases := servertest.Artifact(t), textAnswerCases(t)
	for _, device := range []string{"cpu", "cuda"} {
		t.Run(device, func(t *testing.T) {
			server := startOn(t, artifact, engine.Options{Device: device})
			for _, c := range cases {
				t.Run(c.Name, func(t *testing.T) { c.check(t, server) })
			}
		})
		t.Run(device+" all at once", func(t *testing.T) {
			server := startOn(t, artifact, engine.Options{
				Device: device, PrefillChunk: 128, MaxConcurrency: 4, MaxPending: len(cases), PendingTimeout: servertest.Patience,
			})
			var clients sync.WaitGroup
			for _, c := range cases {
				clients.Go(func() { c.check(t, server) })
			}
			clients.Wait()
		})
	}
}
