package server

import (
	"context"
	"net/http"
)

// An Exchange is one request with its response. What it opens, it closes when
// the handler returns.
type Exchange struct {
	Request *http.Request

	w        http.ResponseWriter
	server   *Server
	protocol Protocol
	record   Record
	claim    claim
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
	allowWriting(x.w, x.server.config.ClientTimeout)
	WriteJSON(x.w, status, body)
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
	defer x.claim.release()
	if x.running != nil {
		_ = x.fail(context.Canceled) // the handler left before the answer ended
	}
	if x.sse != nil {
		x.sse.close()
	}
}
