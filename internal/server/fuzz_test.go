package server_test

import (
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"ninferkit/internal/server"
	st "ninferkit/internal/server/servertest"
)

var (
	fuzzedPaths = []string{chatPath, completionsPath, responsesPath, responsesPath + "/input_tokens", messagesPath, messagesPath + "/count_tokens"}
	replies     = []string{"Hi é END no", "Hm.\n</think>\n\nSo. " + st.Call("add", "a", "1"), "</think>" + st.Call("box__run", "input", `{"a":`), ""}

	oddValues = `[null, true, false, 0, -1, 0.5, 2147483648, 1e308, "", " ", "\u0000", "\ufdd3", "<|im_end|>", "<|image_pad|>", "</think>", "{", "[]",
		"https://pictures.invalid/a.png", "data:,", "video_url", "input_video", "grammar", "required", [], {}, [[]], [null], [{}], {"$ref": "#"}]`
)

// A mangler edits requests with the keys and values of the samples. That reaches
// deeper than changed bytes, which mostly break the JSON.
type mangler struct {
	core
	samples []sample
	parts   []place
}

func newMangler(t testing.TB) mangler {
	t.Setenv("PATH", "") // no ffmpeg is run
	m := mangler{core: newCore(t, server.Config{}), samples: samples(t)}
	var odd any
	if err := json.Unmarshal([]byte(oddValues), &odd); err != nil {
		t.Fatal(err)
	}
	for range 8 {
		m.parts = slices.AppendSeq(m.parts, places(odd))
	}
	for _, s := range m.samples {
		m.parts = slices.AppendSeq(m.parts, places(s.Request))
	}
	return m
}

// mangle applies an edit for each five bytes: where, with what, and how.
func (m mangler) mangle(body string, edits []byte) string {
	var root any
	if len(edits) < 5 || json.Unmarshal([]byte(body), &root) != nil {
		return body
	}
	for edit := range slices.Chunk(edits[:min(len(edits)/5, 8)*5], 5) {
		all := slices.Collect(places(root))
		if len(all) == 0 {
			break
		}
		at, choice := all[(int(edit[0])<<8|int(edit[1]))%len(all)], int(edit[2])<<8|int(edit[3])
		parts := m.parts
		if alike := slices.DeleteFunc(slices.Clone(parts), func(p place) bool { return p.key != at.key }); edit[4]%4 == 0 && len(alike) > 0 {
			parts = alike
		}
		var value any
		part := parts[choice%len(parts)]
		_ = json.Unmarshal([]byte(marshal(part.value)), &value) // a copy, since later edits change it
		switch object, inObject := at.parent.(st.Object); {
		case edit[4]%4 == 1 && inObject:
			delete(object, at.key)
		case edit[4]%4 == 2 && inObject:
			object[part.key] = value
		default:
			at.set(value)
		}
	}
	return marshal(root)
}

// check wants a well-formed answer or a 4xx in the protocol's shape, and reports which it got.
func (m mangler) check(t *testing.T, path, body, reply string) (answered bool) {
	m.engine.Reply = reply
	w := m.post(path, body)
	defer func() {
		if t.Failed() {
			t.Logf("%s %.3000s\ngot %d %.3000s", path, body, w.Code, w.Body)
		}
	}()
	if held := m.Held(); held != 0 {
		t.Errorf("%d bytes are still claimed", held)
	}
	switch {
	case w.Code != http.StatusOK:
		checkRefusal(t, path, w)
	case w.Header().Get("Content-Type") == "text/event-stream":
		m.checkStream(t, path, w)
	default:
		m.checkWhole(t, path, st.Parse(t, w.Body.String()))
	}
	return w.Code == http.StatusOK
}

func checkRefusal(t *testing.T, path string, w *httptest.ResponseRecorder) {
	body := st.Parse(t, w.Body.String())
	if message, _ := st.At(body, "error", "message").(string); w.Code/100 != 4 || message == "" {
		t.Error("want a 4xx with a message")
	}
	if strings.HasPrefix(path, messagesPath) {
		st.WantJSON(t, body, `{"type":"error","error":{"type":"invalid_request_error","message":"*"},"request_id":"`+w.Header().Get("Request-Id")+`"}`)
	} else {
		st.WantJSON(t, body, `{"error":{"message":"*","type":"invalid_request_error","param":"*","code":"*"}}`)
	}
}

func (m mangler) checkStream(t *testing.T, path string, w *httptest.ResponseRecorder) {
	frames, done := st.Frames(t, w.Result())
	switch last := frames[len(frames)-1]; path {
	case responsesPath:
		m.checkWhole(t, path, last["response"])
	case messagesPath:
		if frames[0]["type"] != "message_start" || last["type"] != "message_stop" {
			t.Error("the stream does not start or does not stop")
		}
	default:
		if !done || !slices.ContainsFunc(frames, func(frame st.Object) bool { return st.At(frame, "choices", "finish_reason") != nil }) {
			t.Error("the stream has no finish reason or no [DONE]")
		}
	}
}

func (m mangler) checkWhole(t *testing.T, path string, body any) {
	tokens, ending := st.At(body, "usage", "input_tokens"), st.At(body, "stop_reason")
	switch path {
	case messagesPath:
	case chatPath, completionsPath:
		tokens, ending = st.At(body, "usage", "prompt_tokens"), st.At(body, "choices", "finish_reason")
	case responsesPath:
		if ending = st.At(body, "status"); ending != "completed" && ending != "incomplete" {
			t.Errorf("the status is %v", ending)
		}
		if st.At(body, "store") == true {
			m.checkStored(t, body)
		}
	default:
		tokens, ending = st.At(body, "input_tokens"), "counted"
	}
	if count, _ := tokens.(float64); count < 1 || ending == nil {
		t.Errorf("the prompt has %v tokens and the answer ends with %v", tokens, ending)
	}
}

func (m mangler) checkStored(t *testing.T, response any) {
	id := st.At(response, "id").(string)
	st.WantJSON(t, st.Body(t, m.send(http.MethodGet, responsesPath+"/"+id, nil).Result(), http.StatusOK), marshal(response))
	st.Body(t, m.send(http.MethodGet, responsesPath+"/"+id+"/input_items", nil).Result(), http.StatusOK)
	m.check(t, responsesPath, request(`"store":false,"input":"And?","previous_response_id":"`, id, `"`), "Hi")
}

func FuzzRequest(f *testing.F) {
	m := newMangler(f)
	for i, s := range m.samples {
		f.Add(uint8(slices.Index(fuzzedPaths, s.Path)), marshal(s.Request), []byte(nil), replies[i%len(replies)])
		f.Add(uint8(slices.Index(fuzzedPaths, s.Path)), marshal(s.Request), []byte{0, 9, 1, byte(i), 0}, replies[1])
	}
	f.Fuzz(func(t *testing.T, route uint8, body string, edits []byte, reply string) {
		m.check(t, fuzzedPaths[int(route)%len(fuzzedPaths)], m.mangle(body, edits), reply)
	})
}

func TestMangledRequestsAreAnsweredOrRefused(t *testing.T) {
	const count = 300
	m, source, answered := newMangler(t), rand.NewChaCha8([32]byte{}), 0
	for i := 0; i < count && !t.Failed(); i++ {
		s, edits := m.samples[i%len(m.samples)], make([]byte, 5+i%3*5)
		_, _ = source.Read(edits) // it never fails
		if m.check(t, s.Path, m.mangle(marshal(s.Request), edits), replies[source.Uint64()%uint64(len(replies))]) {
			answered++
		}
	}
	if answered < count/10 || answered > count*9/10 {
		t.Errorf("%d of %d were answered, so one side is hardly tested", answered, count)
	}
}
