package server

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// A Protocol is the way in which a family of routes names requests and reports errors.
type Protocol struct {
	IDHeader string // the response header that holds the request's id
	IDDigits int
	// Shape returns the status and the body that report err.
	Shape func(err *Error, requestID string) (status int, body any)
}

// A Handler answers a request. It returns an error only while it has written nothing.
type Handler func(x *Exchange) error

// Methods holds the handlers of one path by HTTP method. That of "" takes all others.
type Methods map[string]Handler

// Route serves a path pattern in a protocol.
func (s *Server) Route(protocol Protocol, pattern string, methods Methods) {
	s.Handle(pattern, &route{server: s, protocol: protocol, pattern: pattern, methods: methods})
}

// WriteError refuses a request on behalf of a middleware, in the shape of the
// protocol that the request was meant for, and tells the observers.
func (s *Server) WriteError(w http.ResponseWriter, r *http.Request, err error) {
	handler, _ := s.Handler(r)
	target, ok := handler.(*route)
	if !ok {
		handler, _ = s.Handler(&http.Request{Method: http.MethodPost, URL: &url.URL{Path: "/"}}) // the route of unknown paths
		target, ok = handler.(*route)
	}
	if !ok {
		failure := AsError(err)
		http.Error(w, failure.Message, failure.Status)
		return
	}
	target.run(w, r, func(*Exchange) error { return err })
}

type route struct {
	server   *Server
	protocol Protocol
	pattern  string
	methods  Methods
}

func (rt *route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for _, method := range []string{r.Method, ""} {
		if handle, ok := rt.methods[method]; ok {
			rt.run(w, r, handle)
			return
		}
	}
	allowed := strings.Join(slices.Sorted(maps.Keys(rt.methods)), ", ")
	w.Header().Set("Allow", allowed)
	rt.run(w, r, func(*Exchange) error {
		return &Error{Status: http.StatusMethodNotAllowed, Message: fmt.Sprintf("%.200s takes %s, not %.20s", r.URL.Path, allowed, r.Method)}
	})
}

func (rt *route) run(w http.ResponseWriter, r *http.Request, handle Handler) {
	x := &Exchange{Request: r, w: w, server: rt.server, protocol: rt.protocol}
	x.record = Record{ID: NewID("req_", rt.protocol.IDDigits), Route: rt.pattern, Arrived: time.Now()}
	w.Header().Set(rt.protocol.IDHeader, x.record.ID)
	defer x.close()
	if err := handle(x); err != nil {
		status, body := rt.protocol.Shape(x.fail(err), x.record.ID)
		x.write(status, body)
	}
}

// An Exchange is one request with its response. What it opens, it closes when
// the handler returns.
type Exchange struct {
	Request *http.Request

	w        http.ResponseWriter
	server   *Server
	protocol Protocol
	record   Record
	running  *Stream // the generation whose end the observers have yet to hear of
	sse      *SSE
}

// Model returns the model, or an [Error] that says why there is none to serve.
func (x *Exchange) Model() (*Model, error) { return x.server.Model() }

// Reply sends a whole answer.
func (x *Exchange) Reply(body any) error {
	x.write(http.StatusOK, body)
	return nil
}

func (x *Exchange) write(status int, body any) {
	writeJSON(x.w, status, body, x.server.config.ClientTimeout)
}

// Fail records an error that comes after a stream has begun, and returns it in
// the protocol's shape.
func (x *Exchange) Fail(err error) (body any) {
	_, body = x.protocol.Shape(x.fail(err), x.record.ID)
	return body
}

func (x *Exchange) fail(err error) *Error {
	x.record.Err = AsError(err)
	if x.running != nil {
		x.done()
	} else {
		x.notify(Observer.Rejected)
	}
	return x.record.Err
}

func (x *Exchange) started(s *Stream) {
	x.running = s
	x.record.MaxTokens, x.record.Sampling = s.job.MaxTokens, s.job.Sampling
	x.record.Usage, x.record.Finish = s.usage, ""
	x.notify(Observer.Started)
}

func (x *Exchange) done() {
	x.running.cancel()
	x.record.Usage, x.running = x.running.usage, nil
	x.notify(Observer.Done)
}

func (x *Exchange) notify(method func(Observer, Record)) {
	for _, observer := range x.server.config.Observers {
		method(observer, x.record)
	}
}

func (x *Exchange) close() {
	if x.running != nil {
		_ = x.fail(context.Canceled) // the handler left before the answer ended
	}
	if x.sse != nil {
		x.sse.close()
	}
}
