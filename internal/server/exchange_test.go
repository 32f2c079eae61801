package server_test

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ninferkit/internal/server"
	"ninferkit/internal/server/anthropic"
	"ninferkit/internal/server/openai"
	st "ninferkit/internal/server/servertest"
)

// notes is an observer that sums up each record.
type notes chan string

func (n notes) Rejected(r server.Record) { n <- fmt.Sprint("rejected ", r.Route, " ", r.Err.Status) }
func (n notes) Started(r server.Record)  { n <- fmt.Sprint("started ", r.Usage.PromptTokens) }
func (n notes) Done(r server.Record) {
	n <- fmt.Sprint("done ", r.Usage.OutputTokens, " ", r.Finish, " ", r.Err)
}

func TestObserversHearOfEachRequestOnce(t *testing.T) {
	tests := []struct {
		name, members, want string
		fail                error
	}{
		{"answered", hello, "started 14, done 2 end_of_turn <nil>", nil},
		{"refused", hello + `,"n":2`, "rejected " + chatPath + " 400", nil},
		{"failed in a stream", hello + `,"stream":true`, "started 14, done 1  lost", errors.New("lost")},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			heard, e := make(notes, 8), &st.Engine{Reply: "1", Fail: tt.fail}
			response := st.Serve(t, openai.Register, e.Model(t, server.Defaults{}), server.Config{Observers: []server.Observer{heard}}).Post(t, chatPath, tt.members)
			st.Text(t, response, response.StatusCode)
			var got []string
			for len(heard) > 0 {
				got = append(got, <-heard)
			}
			if strings.Join(got, ", ") != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestWriteErrorTakesTheRoutesShape(t *testing.T) {
	core := server.New(server.Config{})
	openai.Register(core)
	anthropic.Register(core)
	for path, want := range map[string]string{chatPath: `"invalid_request_error"`, "/health": `"invalid_request_error"`, "/v1/messages": `"authentication_error"`} {
		w := httptest.NewRecorder()
		core.WriteError(w, httptest.NewRequest(http.MethodGet, path, nil), &server.Error{Status: 401})
		st.WantJSON(t, st.At(st.Body(t, w.Result(), 401), "error", "type"), want)
	}
}

func TestValuesAreLimited(t *testing.T) {
	site, many := st.Serve(t, openai.Register, new(st.Engine).Model(t, server.Defaults{}), server.Config{}), strings.Repeat("0,", 1<<22)
	st.WantError(t, st.Body(t, site.Post(t, chatPath, hello+`,"user":[`+many+`0]`), 413), "invalid_request_error", "", "request_too_large")
	st.Text(t, site.Post(t, chatPath, hello+`,"user":"\"`+many+`"`), 200)
}

func dial(t *testing.T, site *st.Site, path string, length int, body string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(site.URL, "http://"))
	if err == nil {
		t.Cleanup(func() { conn.Close() })
		_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n%s", path, length, body)
	}
	if err != nil {
		t.Fatal(err)
	}
	return conn
}

func TestStalledBodyIsRefused(t *testing.T) {
	site := st.Serve(t, openai.Register, new(st.Engine).Model(t, server.Defaults{}), server.Config{ClientTimeout: 200 * time.Millisecond})
	conn := dial(t, site, chatPath, 100, "{")
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	st.WantError(t, st.Body(t, response, 408), "invalid_request_error", "", "request_timeout")
}

func TestStalledReaderIsDropped(t *testing.T) {
	dropped := make(chan struct{})
	endless := func(x *server.Exchange) error {
		defer close(dropped)
		for sse := x.StartSSE(); x.Request.Context().Err() == nil; {
			sse.Text(strings.Repeat("a", 1<<16))
		}
		return nil
	}
	register := func(s *server.Server) { s.Route(openai.Protocol, "/", server.Methods{"": endless}) }
	dial(t, st.Serve(t, register, nil, server.Config{ClientTimeout: 50 * time.Millisecond}), "/", 0, "")
	st.Await(t, dropped, "the request to be cancelled")
}

// pipes is a listener without a port, so that a test can use a fake clock.
type pipes struct {
	net.Listener
	waiting chan net.Conn
}

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p.waiting; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { return nil }

func TestTricklingBodyIsRefusedAfterFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, served := net.Pipe()
		defer client.Close()
		listener := pipes{waiting: make(chan net.Conn, 1)}
		listener.waiting <- served
		close(listener.waiting)
		_ = http.Serve(listener, newCore(t, server.Config{})) // it returns once the connection is handed over

		began := time.Now()
		fmt.Fprintf(client, "POST %s HTTP/1.1\r\nHost: test\r\nContent-Length: 100\r\n\r\n", chatPath)
		for range 7 {
			time.Sleep(40 * time.Second)
			fmt.Fprint(client, " ")
		}
		response, err := http.ReadResponse(bufio.NewReader(client), nil)
		if err != nil || response.StatusCode != 408 || time.Since(began) != 5*time.Minute {
			t.Errorf("got %v, %v after %v", response, err, time.Since(began))
		}
		time.Sleep(time.Minute) // net/http lingers before it closes
	})
}
