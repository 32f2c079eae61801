package host

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ninferkit/internal/server"
	"ninferkit/internal/server/responses"
	st "ninferkit/internal/server/servertest"
)

const soakConnections = 32

// A shape is a kind of request, with the status and a piece of the right answer.
type shape struct {
	path, members string
	status        int
	want          string
}

func soakShapes(t *testing.T) []shape {
	const (
		chat, responsesPath, messages = "/v1/chat/completions", "/v1/responses", "/v1/messages"

		greedy  = `,"temperature":0`
		stream  = `,"stream":true`
		capital = `"messages":[{"role":"user","content":"What is the capital of France?"}]` + greedy
		weather = `"messages":[{"role":"user","content":"What is the weather in Oslo?"}]` + greedy
		city    = `{"type":"object","properties":{"city":{"type":"string"}},"required":["city"]}`
		story   = userAsks + `,"max_tokens":24`
	)
	picture := `"max_tokens":8,"messages":[{"role":"user","content":[{"type":"image_url","image_url":"data:image/png;base64,` + st.Picture(t) + `"}]}]`
	return []shape{
		{chat, capital, 200, "Paris"},
		{chat, story + stream + `,"logprobs":true,"top_logprobs":2`, 200, "data: [DONE]\n\n"},
		{chat, story + `,"response_format":{"type":"json_object"},"enable_thinking":false`, 200, `"content":"{`},
		{chat, capital + `,"stop":"Paris"`, 200, `"finish_reason":"stop"`},
		{chat, picture, 200, `"finish_reason"`},
		{responsesPath, `"input":"What is 28 + 32?"` + greedy, 200, "60"},
		{responsesPath, `"input":"Count from 1 to 5.","thinking_budget":2,"max_output_tokens":96` + stream, 200, `"timings"`},
		{messages, capital + stream, 200, "event: message_stop"},
		{messages, weather + `,"tools":[{"name":"get_weather","description":"Get the weather for a city.","input_schema":` + city + `}]`, 200, `{"city":"Oslo"}`},
		{messages + "/count_tokens", capital, 200, `"input_tokens"`},
		{"/v1/completions", `"prompt":["def f(","import"],"max_tokens":3,"echo":true,"logprobs":1`, 200, `"token_logprobs":[null,`},
		{chat, `"messages":[{"role":"user","content":"` + strings.Repeat("7", 3000) + `"}]`, 400, "context_length_exceeded"},
		{messages, `"messages":[`, 400, "invalid_request_error"},
		{responsesPath, `"input":"a","previous_response_id":"resp_0"`, 404, "response_not_found"},
	}
}

// A soak sends requests and counts their ends. As an observer, it also counts
// the generations that the server has begun and not ended.
type soak struct {
	host   *Host
	shapes []shape

	answered, refused, overloaded, abandoned, open atomic.Int64
}

func (s *soak) Rejected(server.Record) {}
func (s *soak) Started(server.Record)  { s.open.Add(1) }
func (s *soak) Done(server.Record)     { s.open.Add(-1) }

func (s *soak) run(t *testing.T, requests int, seed uint64) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: soakConnections}}
	defer client.CloseIdleConnections()
	var sent atomic.Int64
	var clients sync.WaitGroup
	for i := range uint64(soakConnections) {
		clients.Go(func() {
			for rng := rand.New(rand.NewPCG(seed, i)); sent.Add(1) <= int64(requests); {
				if err := s.send(t.Context(), client, rng); err != nil {
					t.Error(err)
				}
			}
		})
	}
	clients.Wait()
}

func (s *soak) send(ctx context.Context, client *http.Client, rng *rand.Rand) error {
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	if rng.IntN(4) == 0 { // after a millisecond to two seconds, so as to meet every phase
		defer time.AfterFunc(time.Millisecond<<rng.IntN(12), leave).Stop()
	}
	shape := s.shapes[rng.IntN(len(s.shapes))]
	switch status, body, err := post(ctx, client, s.host.URL()+shape.path, shape.members); {
	case errors.Is(err, context.Canceled):
		s.abandoned.Add(1)
	case err == nil && (status == 429 || status == 529) && strings.Contains(body, "overloaded"):
		s.overloaded.Add(1)
		time.Sleep(300 * time.Millisecond) // or the refusals would use up the requests
	case err != nil || status != shape.status || !strings.Contains(body, shape.want):
		return fmt.Errorf("%s %.100s: got %d %.500s (%w), want %d with %s", shape.path, shape.members, status, body, err, shape.status, shape.want)
	case status == http.StatusOK:
		s.answered.Add(1)
	default:
		s.refused.Add(1)
	}
	return nil
}

// settle waits until the server holds nothing of any request, and returns the bytes on the heap.
func (s *soak) settle(t *testing.T, goroutines int) int64 {
	for deadline := time.Now().Add(st.Patience); ; time.Sleep(10 * time.Millisecond) {
		stats := s.host.engine.Stats()
		if stats.Running+stats.Waiting+stats.KVPagesUsed == 0 && s.open.Load() == 0 && runtime.NumGoroutine() <= goroutines {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("%d generations are open, %d goroutines have become %d, and the engine has %+v", s.open.Load(), goroutines, runtime.NumGoroutine(), stats)
		}
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&memory)
	return int64(memory.HeapAlloc)
}

func TestSoak(t *testing.T) {
	s := &soak{shapes: soakShapes(t)}
	s.host = startSpeculating(t, Config{Server: server.Config{Observers: []server.Observer{s}}, Responses: responses.Limits{MaxRecords: 8}})
	goroutines := runtime.NumGoroutine()
	s.run(t, sized(64, 200), 1) // fills the caches
	before := s.settle(t, goroutines)
	s.run(t, sized(64, 2000), 2)
	after := s.settle(t, goroutines)
	t.Logf("%d answered, %d refused, %d turned away, %d abandoned; the heap went from %d to %d KiB",
		s.answered.Load(), s.refused.Load(), s.overloaded.Load(), s.abandoned.Load(), before>>10, after>>10)
	const slack = 2 << 20
	if after > before+slack {
		t.Error("the heap has grown")
	}
}
