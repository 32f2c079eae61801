package server_test

import (
	"bytes"
	"encoding/json"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"ninferkit/internal/server"
	"ninferkit/internal/server/anthropic"
	"ninferkit/internal/server/openai"
	"ninferkit/internal/server/responses"
	st "ninferkit/internal/server/servertest"
)

const (
	chatPath        = "/v1/chat/completions"
	completionsPath = "/v1/completions"
	responsesPath   = "/v1/responses"
	messagesPath    = "/v1/messages"

	hello = `"messages":[{"role":"user","content":"Hello!"}],"enable_thinking":false`
)

// A core is every protocol in front of a scripted model, with no port.
type core struct {
	*server.Server
	engine *st.Engine
	model  *server.Model
}

func newCore(t testing.TB, config server.Config) core {
	c := core{Server: server.New(config), engine: &st.Engine{Reply: "Hi", Vision: true}}
	openai.Register(c.Server)
	responses.Register(c.Server, responses.Limits{MaxRecords: 4})
	anthropic.Register(c.Server)
	c.model = c.engine.Model(t, server.Defaults{})
	c.SetModel(c.model)
	return c
}

func (c core) send(method, path string, body io.Reader) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	c.ServeHTTP(w, httptest.NewRequest(method, path, body))
	return w
}

func (c core) post(path, body string) *httptest.ResponseRecorder {
	return c.send(http.MethodPost, path, strings.NewReader(body))
}

// request makes a body of the model's id and the given members.
func request(members ...string) string {
	return `{"model":"` + st.ModelID + `",` + strings.Join(members, "") + `}`
}

// list joins n copies of an item, with its number in the place of each #.
func list(n int, item string) string {
	var text strings.Builder
	for i := range n {
		if i > 0 {
			text.WriteByte(',')
		}
		text.WriteString(strings.ReplaceAll(item, "#", strconv.Itoa(i)))
	}
	return text.String()
}

// A sample is a valid request. Together the samples have every field that is honoured.
type sample struct {
	Path           string
	Request, Hints st.Object
}

func samples(t testing.TB) (all []sample) {
	text, err := os.ReadFile("testdata/requests.json")
	if err == nil {
		err = json.Unmarshal(bytes.ReplaceAll(text, []byte("PICTURE"), []byte(st.Picture(t))), &all)
	}
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func marshal(value any) string {
	text, _ := json.Marshal(value) // it was parsed from JSON
	return string(text)
}

// A place is a value inside parsed JSON.
type place struct {
	path, key string // an item has the key of its list
	value     any
	parent    any
	set       func(any)
}

// places yields all that a value holds, outer before inner, but not the insides of opaque keys.
func places(root any, opaque ...string) iter.Seq[place] {
	return func(yield func(place) bool) {
		var walk func(p place) bool
		walk = func(p place) bool {
			var inner []place
			switch v := p.value.(type) {
			case st.Object:
				for _, key := range slices.Sorted(maps.Keys(v)) {
					inner = append(inner, place{strings.TrimPrefix(p.path+"."+key, "."), key, v[key], v, func(x any) { v[key] = x }})
				}
			case []any:
				for i := range v {
					inner = append(inner, place{p.path + "[" + strconv.Itoa(i) + "]", p.key, v[i], v, func(x any) { v[i] = x }})
				}
			}
			return !slices.ContainsFunc(inner, func(q place) bool { return !yield(q) || !slices.Contains(opaque, q.key) && !walk(q) })
		}
		walk(place{value: root})
	}
}
