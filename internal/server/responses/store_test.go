package responses

import (
	"fmt"
	"strings"
	"testing"

	st "ninferkit/internal/server/servertest"
)

func create(t *testing.T, h *st.Site, members string) (id string) {
	t.Helper()
	return st.Body(t, h.Post(t, path, members), 200)["id"].(string)
}

func isStored(t *testing.T, h *st.Site, id string) bool {
	t.Helper()
	return h.Send(t, "GET", path+"/"+id, nil).StatusCode == 200
}

func TestPreviousResponse(t *testing.T) {
	e := &st.Engine{Reply: "1</think>2"}
	h := start(t, e)
	first := create(t, h, `"input":"a","instructions":"Once.","chat_template_kwargs":{"preserve_thinking":true},`+tools)
	second := create(t, h, `"input":"b","previous_response_id":"`+first+`"`)
	st.WantJSON(t, st.Body(t, h.Send(t, "DELETE", path+"/"+first, nil), 200), `{"id":"`+first+`","object":"response.deleted","deleted":true}`)
	create(t, h, `"input":"other branch","previous_response_id":"`+second+`"`)
	create(t, h, `"input":"c","previous_response_id":"`+second+`"`)

	const ask, reply = "<|im_start|>user\n%s<|im_end|>\n<|im_start|>assistant\n<think>\n", "1\n</think>\n\n2<|im_end|>\n"
	if want := fmt.Sprintf(ask+reply+ask+reply+ask, "a", "b", "c"); e.LastPrompt() != want {
		t.Errorf("got %q, want %q", e.LastPrompt(), want)
	}
	gone := h.Post(t, path, hello+`,"previous_response_id":"`+first+`"`)
	st.WantError(t, st.Body(t, gone, 404), "invalid_request_error", "previous_response_id", "response_not_found")
}

func TestSubRoutes(t *testing.T) {
	h := start(t, &st.Engine{Reply: "1"})
	created := st.Body(t, h.Post(t, path, input(`{"id":"a","role":"user","content":"1"}`, `{"id":"b","role":"user","content":"2"}`, `{"id":"c","role":"user","content":"3"}`)), 200)
	own := path + "/" + created["id"].(string)
	st.WantJSON(t, st.Body(t, h.Send(t, "GET", own, nil), 200), marshal(t, created))
	for query, want := range map[string]string{
		"":                   `"first_id":"c","last_id":"a","has_more":false,"data":["*","*","*"]`,
		"?order=asc&limit=2": `"first_id":"a","last_id":"b","has_more":true,"data":["*","*"]`,
		"?after=a":           `"first_id":null,"last_id":null,"has_more":false,"data":[]`,
		"?after=b":           `"first_id":"a","last_id":"a","has_more":false,"data":[{"id":"a","type":"message","role":"user","content":[{"type":"input_text","text":"1"}]}]`,
	} {
		st.WantJSON(t, st.Body(t, h.Send(t, "GET", own+"/input_items"+query, nil), 200), `{"object":"list",`+want+`}`)
	}
	for _, tt := range []struct {
		method, path string
		status       int
		param, code  string
	}{
		{"GET", own + "/input_items?limit=101", 400, "limit", ""},
		{"GET", own + "/input_items?order=up", 400, "order", ""},
		{"GET", own + "/input_items?after=z", 400, "after", ""},
		{"POST", own + "/cancel", 400, "response_id", "background_not_supported"},
		{"POST", path + "/compact", 400, "", "compaction_not_supported"},
		{"PUT", own, 405, "", ""},
		{"DELETE", path + "/resp_0", 404, "response_id", "response_not_found"},
	} {
		st.WantError(t, st.Body(t, h.Send(t, tt.method, tt.path, nil), tt.status), "invalid_request_error", tt.param, tt.code)
	}
}

func TestStoreDropsTheLeastRecentlyUsed(t *testing.T) {
	// A record holds its input twice, so each of these takes over 20,000 bytes.
	long := `"input":"a` + strings.Repeat(" ", 10000) + `"`
	for name, limits := range map[string]Limits{"records": {MaxRecords: 2}, "bytes": {MaxBytes: 50000}} {
		t.Run(name, func(t *testing.T) {
			h := startWith(t, &st.Engine{}, limits)
			used, unused := create(t, h, long), create(t, h, long)
			isStored(t, h, used)
			newest, unwanted := create(t, h, long), create(t, h, long+`,"store":false`)
			st.WantJSON(t, []any{isStored(t, h, used), isStored(t, h, unused), isStored(t, h, newest), isStored(t, h, unwanted)}, `[true,false,true,false]`)
		})
	}
}

func TestRecordLargerThanTheStore(t *testing.T) {
	h := startWith(t, &st.Engine{}, Limits{MaxBytes: 500})
	st.WantError(t, st.Body(t, h.Post(t, path, hello), 400), "invalid_request_error", "store", "response_store_capacity_exceeded")
	events, _ := st.Frames(t, h.Post(t, path, hello+`,"stream":true`))
	st.WantJSON(t, st.At(events[len(events)-1], "response", "error", "code"), `"response_store_capacity_exceeded"`)
	create(t, h, hello+`,"store":false`)
}
