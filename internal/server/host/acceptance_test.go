package host

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"golang.org/x/sync/errgroup"

	st "ninferkit/internal/server/servertest"
	"ninferkit/runtime/engine"
)

// sized returns full if NINFER_TEST_FULL is set, and otherwise quick.
func sized(quick, full int) int {
	if os.Getenv("NINFER_TEST_FULL") != "" {
		return full
	}
	return quick
}

// startSpeculating serves the tiny model on the CPU with drafts and vision.
func startSpeculating(t *testing.T, config Config) *Host {
	t.Helper()
	config.Artifact = st.Artifact(t)
	config.Engine = engine.Options{
		Device: "cpu", Drafter: "mtp", DraftTokens: 3, Vision: true,
		MaxContext: 2048, KVCapacity: 8192, MaxConcurrency: 4, MaxPending: 24, PendingTimeout: st.Patience,
	}
	h, err := Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := h.Close(); err != nil {
			t.Error(err)
		}
	})
	return h
}

// post sends the given members after the model's name, and reads the whole answer.
func post(ctx context.Context, client *http.Client, url, members string) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(`{"model":"`+st.ArtifactName+`",`+members+`}`))
	if err != nil {
		return 0, "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

// The tiny model knows no JSON and ends nothing by itself, so each schema bounds its values.
var boundedSchemas = map[string]string{
	"scalars": `{"type":"object","additionalProperties":false,"required":["name","age","member"],"properties":{
		"name":{"type":"string","minLength":1,"maxLength":12},"age":{"type":"integer","minimum":0,"maximum":120},"member":{"type":"boolean"}}}`,
	"a list": `{"type":"object","additionalProperties":false,"required":["lights"],"properties":{"lights":{"type":"array","minItems":1,"maxItems":3,
		"items":{"type":"object","additionalProperties":false,"required":["room"],"properties":{"room":{"enum":["hall","bed \"1\"","küche"]},"on":{"type":"boolean"}}}}}}`,
	"patterns and references": `{"type":"object","additionalProperties":false,"required":["code","day"],"$defs":{"code":{"type":"string","pattern":"^[A-Z]{2}-[0-9]{3}$"}},
		"properties":{"code":{"$ref":"#/$defs/code"},"day":{"type":"string","format":"date"}}}`,
	"alternatives": `{"type":"object","additionalProperties":false,"required":["value","unit"],"properties":{"unit":{"enum":["7",7,null]},
		"value":{"anyOf":[{"type":"null"},{"type":"integer","minimum":-50,"maximum":50},{"type":"array","maxItems":2,"items":{"const":true}}]}}}`,
}

// A sampler asks for a value of a schema in one way, and finds it in the answer.
type sampler struct {
	path, members string // with a verb for the schema
	value         []string
}

const userAsks = `"messages":[{"role":"user","content":"Tell me a story."}]`

var samplers = []sampler{
	{"/v1/chat/completions", userAsks + `,"response_format":{"type":"json_schema","json_schema":{"schema":%s}}`, []string{"choices", "message", "content"}},
	{
		"/v1/chat/completions", userAsks + `,"tools":[{"type":"function","function":{"name":"f","strict":true,"parameters":%s}}],"tool_choice":{"type":"function","function":{"name":"f"}}`,
		[]string{"choices", "message", "tool_calls", "function", "arguments"},
	},
	{"/v1/responses", `"input":"Write some Python.","text":{"format":{"type":"json_schema","schema":%s}}`, []string{"output", "content", "text"}},
	{"/v1/messages", userAsks + `,"output_config":{"format":{"type":"json_schema","schema":%s}}`, []string{"content", "text"}},
}

func (s sampler) draw(ctx context.Context, h *Host, schema string, seed int) (string, error) {
	thinking := `"enable_thinking":false`
	if s.path == samplers[0].path && seed%3 == 0 {
		thinking = `"thinking_budget":4`
	}
	members := fmt.Sprintf(s.members+`,%s,"temperature":1.5,"top_k":200,"top_p":1,"seed":%d`, schema, thinking, seed)
	status, body, err := post(ctx, http.DefaultClient, h.URL()+s.path, members)
	var answer any
	_ = json.Unmarshal([]byte(body), &answer) // a bad body has no value
	value, found := st.At(answer, s.value...).(string)
	if err != nil || !found {
		return "", fmt.Errorf("seed %d: status %d: %s: %w", seed, status, body, err)
	}
	return value, nil
}

func TestSampledOutputsSatisfyTheirSchemas(t *testing.T) {
	h := startSpeculating(t, Config{})
	for name, schema := range boundedSchemas {
		t.Run(name, func(t *testing.T) {
			compiler := jsonschema.NewCompiler()
			compiler.AssertFormat = true
			if err := compiler.AddResource("schema.json", strings.NewReader(schema)); err != nil {
				t.Fatal(err)
			}
			validator, outputs := compiler.MustCompile("schema.json"), make([]string, sized(8, 200))
			var clients errgroup.Group
			clients.SetLimit(4)
			for seed := range outputs {
				clients.Go(func() (err error) {
					outputs[seed], err = samplers[seed%len(samplers)].draw(t.Context(), h, schema, seed)
					return err
				})
			}
			if err := clients.Wait(); err != nil {
				t.Fatal(err)
			}
			distinct := map[string]bool{}
			for seed, output := range outputs {
				var value any
				if err := json.Unmarshal([]byte(output), &value); err != nil || validator.Validate(value) != nil {
					t.Errorf("seed %d: %q does not satisfy the schema: %v", seed, output, validator.Validate(value))
				}
				distinct[output] = true
			}
			if t.Logf("%d outputs, %d distinct", len(outputs), len(distinct)); len(distinct) < 2 {
				t.Error("the outputs were not sampled")
			}
		})
	}
	if stats := h.engine.Stats(); stats.Accepted == 0 {
		t.Errorf("no draft was accepted: %+v", stats)
	}
}
