package openai

import (
	"net/http"
	"strings"
	"testing"

	"ninferkit/internal/server"
	st "ninferkit/internal/server/servertest"
)

const (
	chatPath = "/v1/chat/completions"
	hello    = `"messages":[{"role":"user","content":"Hello!"}]`
	direct   = hello + `,"enable_thinking":false`

	addSchema     = `{"type":"object","properties":{"b":{"type":"integer"},"a":{"type":"string"}},"required":["b"]}`
	addTool       = `{"type":"function","function":{"description":"Add.","name":"add","parameters":` + addSchema + `}}`
	tools         = `"tools":[` + addTool + `,{"type":"function","function":{"name":"wait"}}]`
	unenforceable = `{"type":"object","properties":{"a":{"$dynamicRef":"#x"}}}`
)

type object = st.Object

type site struct{ *st.Site }

func start(t *testing.T, e *st.Engine) site {
	return startWith(t, e, server.Config{}, server.Defaults{})
}

func startWith(t *testing.T, e *st.Engine, config server.Config, defaults server.Defaults) site {
	return site{st.Serve(t, Register, e.Model(t, defaults), config)}
}

func (s site) chat(t *testing.T, members string) *http.Response {
	t.Helper()
	return s.Post(t, chatPath, members)
}

func joined(chunks []object, field string) string {
	var all strings.Builder
	for _, chunk := range chunks {
		piece, _ := st.At(chunk, "choices", "delta", field).(string)
		all.WriteString(piece)
	}
	return all.String()
}
