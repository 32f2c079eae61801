package server_test

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"ninferkit/internal/fixture/budget"
	"ninferkit/internal/server"
	st "ninferkit/internal/server/servertest"
)

// filler is an endless run of one byte.
type filler byte

func (f filler) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(f)
	}
	return len(p), nil
}

func wantRefusal(t *testing.T, w *httptest.ResponseRecorder, status int, words string) {
	t.Helper()
	if w.Code != status || !strings.Contains(w.Body.String(), words) || w.Body.Len() > 1000 {
		t.Errorf("got %d %.1000s, want %d and a short message with %q", w.Code, w.Body, status, words)
	}
}

func TestExcessIsRefusedInLittleMemory(t *testing.T) {
	if !budget.Capped(t, 256<<20) {
		return
	}
	zeros, user := strings.Repeat("0,", 1<<22), `{"role":"user","content":"a"}`
	tests := []struct {
		name, path, members string
		status              int
		words               string
	}{
		{"values", chatPath, hello + `,"user":[` + zeros + `0]`, 413, "JSON values"},
		{"values inside a call's arguments", chatPath,
			`"messages":[` + user + `,{"role":"assistant","function_call":{"name":"f","arguments":"{\"a\":[` + zeros + `0]}"}}]`, 413, "JSON values"},
		{"nesting", messagesPath, `"a":` + strings.Repeat("[", 1<<20), 400, "nested"},
		{"messages", messagesPath, `"messages":[` + list(100_001, "{}") + `]`, 400, "100000 items"},
		{"tools", chatPath, hello + `,"tools":[` + list(2049, `{"function":{"name":"f#"}}`) + `]`, 400, "2048 tools"},
		{"tools in namespaces", responsesPath,
			`"input":"a","tools":[` + list(50, `{"type":"namespace","name":"n#","tools":[`+list(50, `{"type":"custom","name":"f"}`)+`]}`) + `]`, 400, "2048 tools"},
		{"allowed tools", responsesPath, `"input":"a","tools":[{"type":"namespace","name":"n","tools":[` + list(2000, `{"type":"custom","name":"f#"}`) +
			`]}],"tool_choice":{"type":"allowed_tools","mode":"auto","tools":[` + list(10_000, `{"type":"namespace","name":"n"}`) + `]}`, 400, "list 2048 tools"},
		{"images", chatPath, `"messages":[{"role":"user","content":[` + list(1025, `{"type":"image_url","image_url":"data:,"}`) + `]}]`, 400, "may have 1024"},
		{"stop strings", messagesPath, hello + `,"stop_sequences":[` + list(65, `"#"`) + `]`, 400, "64 strings"},
		{"a long stop string", chatPath, hello + `,"stop":"` + strings.Repeat("a", 4097) + `"`, 400, "4096 bytes"},
		{"prompts", completionsPath, `"prompt":[` + list(257, `"a"`) + `]`, 400, "256"},
		{"log probabilities", completionsPath, `"max_tokens":4096,"logprobs":20,"prompt":[` + list(256, `"a"`) + `]`, 400, "stream it"},
		{"text beyond the context", chatPath, `"messages":[{"role":"user","content":"` + zeros + `"}]`, 400, "context_length_exceeded"},
		{"text that a template may drop", chatPath,
			`"messages":[` + user + `,{"role":"assistant","reasoning":"` + zeros + zeros + `"}]`, 400, "context_length_exceeded"},
		{"raw text", completionsPath, `"prompt":[` + list(256, `"`+zeros[:1<<16+1]+`"`) + `]`, 400, "16 MiB"},
		{"a long unknown key", responsesPath, `"input":"a","` + zeros[:1<<20] + `":1`, 400, "unknown_parameter"},
	}
	var log st.Log
	c := newCore(t, server.Config{MaxRequestBytes: 20 << 20, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) { wantRefusal(t, c.post(tt.path, request(tt.members)), tt.status, tt.words) })
	}
	wantRefusal(t, c.send(http.MethodPost, chatPath, filler(' ')), 413, "--max-request-mib")
	if size := len(log.String()); size > 10_000 {
		t.Errorf("the refusals wrote %d bytes to the log", size)
	}
}

func TestLargeRequestsAtOnceShareOneBudget(t *testing.T) {
	if !budget.Capped(t, 192<<20) {
		return
	}
	const clients, size = 64, 8 << 20
	c := newCore(t, server.Config{MaxHeldBytes: 2 * size})
	c.engine.Hold = make(chan struct{})
	body, answers := request(hello, `,"user":"`, strings.Repeat("a", size), `"`), make(chan *httptest.ResponseRecorder, clients)
	for range clients {
		go func() { answers <- c.post(chatPath, body) }()
	}
	running := 0
	for range clients {
		select {
		case <-c.engine.Started:
			running++
		case w := <-answers:
			wantRefusal(t, w, 429, "server_overloaded")
		}
	}
	if running < 1 || running > 3 {
		t.Errorf("%d requests are held, where the budget has room for 1 to 3", running)
	}
	close(c.engine.Hold)
	for range running {
		st.Text(t, (<-answers).Result(), 200)
	}
	st.Text(t, c.post(chatPath, body).Result(), 200)
}

// Each request is within the limit, but the conversation that they build is not.
func TestStoredConversationIsLimitedToo(t *testing.T) {
	c := newCore(t, server.Config{})
	id := st.Body(t, c.post(responsesPath, request(`"input":"a"`)).Result(), 200)["id"].(string)
	more := request(`"previous_response_id":"`, id, `","input":[`, list(100_000, `{"role":"user","content":""}`), `],"store":false`)
	wantRefusal(t, c.post(responsesPath, more), 400, "100002 messages")
}

func TestLoneRequestMayExceedTheBudget(t *testing.T) {
	st.Text(t, newCore(t, server.Config{MaxHeldBytes: 1}).post(chatPath, request(hello)).Result(), 200)
}

func TestDownloadsTakeTurnsAndShareOneDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const clients, each = 6, 40 * time.Second
		c, dialled := newCore(t, server.Config{}), make(chan struct{}, 100)
		c.model.Fetcher.Resolve = func(context.Context, string, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("203.0.113.1")}, nil
		}
		c.model.Fetcher.Dial = func(context.Context, string, string) (net.Conn, error) {
			dialled <- struct{}{}
			near, far := net.Pipe()
			go func() {
				defer far.Close()
				_, _ = http.ReadRequest(bufio.NewReader(far))
				time.Sleep(each)
				fmt.Fprint(far, "HTTP/1.0 200 OK\r\n\r\nfile")
			}()
			return near, nil
		}
		body := request(`"messages":[{"role":"user","content":[`, list(20, `{"type":"image_url","image_url":"http://pictures.invalid/#"}`), `]}]`)
		var requests sync.WaitGroup
		for range clients {
			requests.Go(func() { wantRefusal(t, c.post(chatPath, body), 504, "5m0s together") })
		}
		if synctest.Wait(); len(dialled) != 4 {
			t.Errorf("%d downloads run at once, want 4", len(dialled))
		}
		requests.Wait()
		time.Sleep(each)
	})
}
