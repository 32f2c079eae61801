package host

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"ninferkit/internal/server"
	"ninferkit/internal/server/client"
	"ninferkit/internal/server/servertest"
)

var hello = client.Request{Model: servertest.ModelID, Messages: []client.Message{{Role: "user", Content: "Hello!"}}, EnableThinking: new(false)}

// listening returns a host that has bound its port and loaded nothing.
func listening(t *testing.T, config Config) *Host {
	t.Helper()
	h, err := listen(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { h.Close() })
	return h
}

func wantUnavailable(t *testing.T, err error, reason string) {
	t.Helper()
	sent, ok := errors.AsType[*client.Error](err)
	if !ok || sent.Code != "service_unavailable" || !strings.Contains(sent.Message, reason) {
		t.Errorf("got %v, want service_unavailable for %q", err, reason)
	}
}

func TestHealthyOnlyOnceLoaded(t *testing.T) {
	h := listening(t, Config{})
	c := client.New(h.URL())
	if err := c.Health(t.Context()); err == nil || !strings.Contains(err.Error(), "503") {
		t.Errorf("health while loading: %v", err)
	}
	_, err := c.Complete(t.Context(), hello)
	wantUnavailable(t, err, "loading")

	h.core.SetModel(new(servertest.Engine).Model(t, server.Defaults{}))
	if err := c.Health(t.Context()); err != nil {
		t.Errorf("health when ready: %v", err)
	}
}

func TestPortIsBoundBeforeTheLoad(t *testing.T) {
	taken := listening(t, Config{}).listener.Addr().String()
	_, err := Start(t.Context(), Config{Artifact: "absent.ninfer", Address: taken})
	if err == nil || !strings.Contains(err.Error(), "--port") {
		t.Errorf("got %v, want the clash and not the missing file", err)
	}
}

func TestSlowHeadersAreCutOff(t *testing.T) {
	conn, err := net.Dial("tcp", listening(t, Config{HeaderTimeout: 10 * time.Millisecond}).listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(servertest.Patience))
	_, _ = io.WriteString(conn, "GET /health HTTP/1.1\r\n")
	_, err = io.ReadAll(conn)
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		t.Error("the server kept the connection open")
	}
}

// closeDuringAnswer closes a host while a stream is held open, and returns how the stream ends.
func closeDuringAnswer(t *testing.T, drain time.Duration, finishes bool) (answer client.Answer, err error) {
	t.Helper()
	h, e := listening(t, Config{DrainTimeout: drain}), &servertest.Engine{Reply: "123", Hold: make(chan struct{})}
	h.core.SetModel(e.Model(t, server.Defaults{}))
	ended, closed := make(chan error), make(chan error)
	go func() {
		var err error
		answer, err = client.New(h.URL()).Stream(t.Context(), hello, func(client.Message) {})
		ended <- err
	}()
	servertest.Await(t, e.Started, "the request to start")
	go func() { closed <- h.Close() }()
	_ = servertest.Await(t, h.stopped, "the port to close")
	if finishes {
		close(e.Hold)
	}
	err = servertest.Await(t, ended, "the stream to end")
	if err := servertest.Await(t, closed, "Close to return"); err != nil {
		t.Errorf("Close: %v", err)
	}
	return answer, err
}

func TestCloseLetsAnswersFinish(t *testing.T) {
	answer, err := closeDuringAnswer(t, servertest.Patience, true)
	if err != nil || answer.Message.Content != "123" || answer.FinishReason != "stop" {
		t.Errorf("got %+v, %v", answer, err)
	}
}

func TestCloseEndsAnswersThatOutstayIt(t *testing.T) {
	_, err := closeDuringAnswer(t, time.Millisecond, false)
	wantUnavailable(t, err, "shutting down")
}

func TestInterruptedLoadIsNoError(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	config := Config{Artifact: servertest.Artifact(t)}
	config.Engine.Device = "cpu"
	if err := Run(ctx, config); err != nil {
		t.Error(err)
	}
}

func TestLargeHeadersAreRefused(t *testing.T) {
	if response, _ := fetch(t, listening(t, Config{}), "GET /health", "", "Cookie", strings.Repeat("a", 80<<10)); response.StatusCode != 431 {
		t.Errorf("got %s, want 431", response.Status)
	}
}
