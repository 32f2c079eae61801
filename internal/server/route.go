package server

import (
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

// Get serves a path that belongs to no protocol, and drops a client that takes nothing of the answer.
func (s *Server) Get(path string, handle http.HandlerFunc) {
	s.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
		allowWriting(w, s.config.ClientTimeout)
		handle(w, r)
	})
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
	x.claim = claim{all: &rt.server.held, limit: rt.server.config.MaxHeldBytes}
	x.record = Record{ID: NewID("req_", rt.protocol.IDDigits), Route: rt.pattern, Arrived: time.Now()}
	w.Header().Set(rt.protocol.IDHeader, x.record.ID)
	defer x.close()
	if err := handle(x); err != nil {
		status, body := rt.protocol.Shape(x.fail(err), x.record.ID)
		x.write(status, body)
	}
}
