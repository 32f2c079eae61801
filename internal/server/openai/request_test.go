package openai

import (
	"math"
	"net/http"
	"strings"
	"testing"

	"ninferkit/internal/chat"
	"ninferkit/internal/server"
	st "ninferkit/internal/server/servertest"
	"ninferkit/runtime/engine"
)

func TestRefusedFields(t *testing.T) {
	field := func(member string) string { return hello + "," + member }
	message := func(members string) string { return `"messages":[{` + members + `}]` }
	part := func(members string) string { return message(`"role":"user","content":[{` + members + `}]`) }
	tests := []struct{ members, param, code string }{
		{`"stream":true`, "messages", ""},
		{`"messages":[]`, "messages", ""},
		{`"messages":"hi"`, "messages", ""},
		{`"messages":["hi"]`, "messages[0]", ""},
		{message(`"content":"hi"`), "messages[0].role", ""},
		{message(`"role":"user"`), "messages[0].content", ""},
		{message(`"role":"user","content":7`), "messages[0].content", ""},
		{message(`"role":"critic","content":"hi"`), "messages[0].role", "unsupported_role"},
		{message(`"role":"user","content":"hi","name":"Ada"`), "messages[0].name", "message_name_not_supported"},
		{message(`"role":"tool","content":"7"`), "messages[0].tool_call_id", ""},
		{message(`"role":"assistant","tool_calls":[{}]`), "messages[0].tool_calls[0].function", ""},
		{message(`"role":"assistant","function_call":{"name":"f","arguments":"{"}`), "messages", "invalid_prompt"},
		{message(`"role":"assistant","reasoning":"a","reasoning_content":"b"`), "messages[0].reasoning", ""},
		{message(`"role":"system","content":"no question follows"`), "messages", "invalid_prompt"},
		{part(`"type":"text"`), "messages[0].content[0].text", ""},
		{part(`"type":"image_url","image_url":"data:,"`), "messages", "vision_disabled"},
		{part(`"type":"input_audio"`), "messages[0].content[0].type", "modality_not_supported"},
		{part(`"type":"refusal","refusal":"no"`), "messages[0].content[0].type", "modality_not_supported"},
		{field(`"temperature":2.1`), "temperature", ""},
		{field(`"temperature":"hot"`), "temperature", ""},
		{field(`"top_p":1.5`), "top_p", ""},
		{field(`"min_p":-0.1`), "min_p", ""},
		{field(`"top_k":-1`), "top_k", ""},
		{field(`"presence_penalty":-3`), "presence_penalty", ""},
		{field(`"frequency_penalty":3`), "frequency_penalty", ""},
		{field(`"max_tokens":1.5`), "max_tokens", ""},
		{field(`"seed":18446744073709551616`), "seed", ""},
		{field(`"stop":""`), "stop", ""},
		{field(`"stop":[1]`), "stop", ""},
		{field(`"stop":["a","b","c","d","e"]`), "stop", ""},
		{field(`"stream_options":{"include_usage":1}`), "stream_options.include_usage", ""},
		{field(`"stream":true,"reasoning_effort":"huge"`), "reasoning_effort", "invalid_template_option"},
		{field(`"reasoning_effort":"none","enable_thinking":true`), "reasoning_effort", "conflicting_template_option"},
		{field(`"chat_template_kwargs":[]`), "chat_template_kwargs", ""},
		{field(`"continue_final_message":true`), "messages", "invalid_prompt"},
		{field(`"add_generation_prompt":false`), "add_generation_prompt", "continuation_not_supported"},
		{field(`"tools":[{"type":"function","function":{"name":"f>"}}]`), "tools[0].function.name", ""},
		{field(`"tools":[{"type":"custom"}]`), "tools[0].type", "tool_type_not_supported"},
		{field(`"tools":[` + addTool + `,` + addTool + `]`), "tools", ""},
		{field(`"tools":[{"function":{"name":"f","strict":true,"parameters":` + unenforceable + `}}]`), "tools[0].function.parameters", "schema_not_supported"},
		{field(`"response_format":{"type":"json_schema","json_schema":{"schema":` + unenforceable + `}}`), "response_format.json_schema.schema", "schema_not_supported"},
		{field(`"response_format":{"type":"json_schema"}`), "response_format.json_schema.schema", ""},
		{field(`"thinking_budget":10,"max_tokens":12`), "max_tokens", "thinking_budget_capacity_insufficient"},
		{field(tools + `,"tool_choice":{"type":"function","function":{"name":"other"}}`), "tool_choice", ""},
		{field(tools + `,"tool_choice":"any"`), "tool_choice", ""},
		{field(`"tool_choice":"required"`), "tool_choice", ""},
		{field(`"tool_choice":{"type":"function"}`), "tool_choice.function", ""},
		{field(`"functions":[{}]`), "functions", "legacy_tools_not_supported"},
		{field(`"response_format":{"type":"xml"}`), "response_format.type", "response_format_not_supported"},
		{field(`"grammar":"root ::= x"`), "grammar", "constrained_decoding_not_supported"},
		{field(`"guided_regex":"a+"`), "guided_regex", "constrained_decoding_not_supported"},
		{field(`"logprobs":true,"top_logprobs":21`), "top_logprobs", ""},
		{field(`"top_logprobs":2`), "top_logprobs", ""},
		{field(`"logit_bias":{"1":0,"2":5}`), "logit_bias", "logit_bias_not_supported"},
		{field(`"n":2`), "n", "n_not_supported"},
		{field(`"repetition_penalty":1.1`), "repetition_penalty", "repetition_penalty_not_supported"},
		{field(`"store":true`), "store", "store_not_supported"},
		{field(`"verbosity":"low"`), "verbosity", "verbosity_not_supported"},
		{field(`"web_search_options":{}`), "web_search_options", "web_search_not_supported"},
		{field(`"modalities":["text","audio"]`), "modalities", "modality_not_supported"},
	}
	e := &st.Engine{}
	h := start(t, e)
	for _, tt := range tests {
		t.Run(strings.TrimPrefix(tt.members, hello+","), func(t *testing.T) {
			st.WantError(t, st.Body(t, h.chat(t, tt.members), http.StatusBadRequest), "invalid_request_error", tt.param, tt.code)
		})
	}
	if len(e.Started) > 0 {
		t.Error("a refused request reached the engine")
	}
}

func TestHopelessPromptNeverReachesTheEngine(t *testing.T) {
	huge := `"messages":[{"role":"user","content":"` + strings.Repeat("word ", 1<<19) + `"}]`
	body := st.Body(t, start(t, &st.Engine{}).chat(t, huge), http.StatusBadRequest)
	st.WantError(t, body, "invalid_request_error", "messages", "context_length_exceeded")
}

func TestNeutralValuesAreAccepted(t *testing.T) {
	h := start(t, &st.Engine{})
	st.Text(t, h.chat(t, hello+`,"tools":[],"tool_choice":"auto","functions":[],"function_call":"none","response_format":{"type":"text"},
		"grammar":"","logprobs":false,"top_logprobs":0,"logit_bias":{"5":0},"n":1,"repetition_penalty":1.0,"store":false,"verbosity":"medium",
		"modalities":["text"],"mm_processor_kwargs":{},"audio":null,"temperature":null,"stop":null,"seed":null,"stream_options":null`), http.StatusOK)
	if log := h.Log.String(); strings.Contains(log, "no effect") {
		t.Errorf("a neutral value was logged: %s", log)
	}
}

func TestHintsAreLoggedOnce(t *testing.T) {
	h := start(t, &st.Engine{})
	for range 2 {
		st.Text(t, h.chat(t, hello+`,"user":"u","mirostat":2,"stream_options":{"include_obfuscation":true}`), http.StatusOK)
	}
	for _, field := range []string{"user", "mirostat", "stream_options.include_obfuscation"} {
		if n := strings.Count(h.Log.String(), "field="+field+"\n"); n != 1 {
			t.Errorf("%s was logged %d times in:\n%s", field, n, &h.Log)
		}
	}
}

func TestPrompt(t *testing.T) {
	const (
		question = "<|im_start|>user\nHello!<|im_end|>\n"
		thinking = "<|im_start|>assistant\n<think>\n"
		answer   = thinking + "\n</think>\n\n"
		history  = `"messages":[{"role":"user","content":"Hello!"},{"role":"assistant","content":"Hi.","reasoning":"Greet."},{"role":"user","content":"Hello!"}]`
		kept     = question + thinking + "Greet.\n</think>\n\nHi.<|im_end|>\n" + question + thinking
		dropped  = question + "<|im_start|>assistant\nHi.<|im_end|>\n" + question + thinking
	)
	tests := []struct {
		name          string
		defaults      chat.Defaults
		members, want string
	}{
		{"the template thinks by default", chat.Defaults{}, hello, question + thinking},
		{"parts are joined", chat.Defaults{}, `"messages":[{"role":"user","content":[{"type":"text","text":"Hel"},{"type":"text","text":"lo!"}]}]`, question + thinking},
		{"a message is continued", chat.Defaults{}, `"messages":[{"role":"user","content":"Hello!"},{"role":"assistant","content":"Hi"}],"continue_final_message":true,"add_generation_prompt":false`, question + "<|im_start|>assistant\nHi"},
		{"effort none", chat.Defaults{}, hello + `,"reasoning_effort":"none"`, question + answer},
		{"a template argument", chat.Defaults{}, hello + `,"chat_template_kwargs":{"enable_thinking":false}`, question + answer},
		{"the server's default", chat.Defaults{NoThinking: true}, hello, question + answer},
		{"the request beats the server", chat.Defaults{NoThinking: true}, hello + `,"enable_thinking":true`, question + thinking},
		{"the server preserves thinking", chat.Defaults{PreserveThinking: true}, history, kept},
		{"the request does not", chat.Defaults{PreserveThinking: true}, history + `,"preserve_thinking":false`, dropped},
		{"tool_choice none leaves tools out", chat.Defaults{}, hello + `,"tool_choice":"none","tools":[{"type":"function","function":{"name":"f"}}]`, question + thinking},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			e := &st.Engine{}
			st.Text(t, startWith(t, e, server.Config{}, server.Defaults{Chat: tt.defaults}).chat(t, tt.members), http.StatusOK)
			if got := e.LastPrompt(); got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestSettingsReachTheEngine(t *testing.T) {
	tests := []struct {
		name, members string
		maxTokens     int
		want          engine.Sampling
	}{
		{"the thinking preset", hello + `,"seed":-1`, 77, engine.Sampling{Temperature: 1, TopK: 20, TopP: 0.95, Seed: math.MaxUint64}},
		{"the direct preset", direct + `,"seed":18446744073709551615`, 77, engine.Sampling{Temperature: 0.7, TopK: 20, TopP: 0.8, PresencePenalty: 1.5, Seed: math.MaxUint64}},
		{
			"every field", hello + `,"max_tokens":1e30,"temperature":0.5,"top_k":40,"top_p":0.75,"min_p":0.25,"presence_penalty":-1,"frequency_penalty":2,"seed":3`,
			math.MaxInt32, engine.Sampling{Temperature: 0.5, TopK: 40, TopP: 0.75, MinP: 0.25, PresencePenalty: -1, FrequencyPenalty: 2, Seed: 3},
		},
	}
	e := &st.Engine{}
	h := startWith(t, e, server.Config{}, server.Defaults{MaxTokens: 77})
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			st.Text(t, h.chat(t, tt.members), http.StatusOK)
			if got := e.LastRequest(); got.Sampling != tt.want || got.MaxTokens != tt.maxTokens {
				t.Errorf("got %+v and %d tokens, want %+v and %d", got.Sampling, got.MaxTokens, tt.want, tt.maxTokens)
			}
		})
	}
}
