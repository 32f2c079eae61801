// Package openai speaks OpenAI's Chat Completions and Models protocols.
//
// It only translates. A request field is honoured, or refused by name, or, if
// it is a mere hint, logged once as having no effect.
package openai

import (
	"fmt"
	"net/http"

	"ninferkit/internal/server"
)

const requestIDHeader = "X-Request-Id"

// Register adds the protocol's routes to s. Paths that no protocol knows get
// this one's error shape.
func Register(s *server.Server) {
	a := api{s}
	s.Handle("/v1/models", a.only(http.MethodGet, a.listModels))
	s.Handle("/v1/models/{id...}", a.only(http.MethodGet, a.getModel))
	s.Handle("/v1/chat/completions", a.only(http.MethodPost, a.chatCompletions))
	s.Handle("/", a.route(noRoute))
}

type api struct {
	server *server.Server
}

// handler returns an error only while it has written nothing.
type handler func(w http.ResponseWriter, r *http.Request) error

func (a api) route(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(requestIDHeader, server.NewID("req_", 32))
		if err := handle(w, r); err != nil {
			status, body := a.fail(w, err)
			server.WriteJSON(w, status, body)
		}
	}
}

func (a api) only(method string, handle handler) http.HandlerFunc {
	return a.route(func(w http.ResponseWriter, r *http.Request) error {
		if r.Method != method {
			w.Header().Set("Allow", method)
			return &server.Error{Status: http.StatusMethodNotAllowed, Message: fmt.Sprintf("%s takes %s, not %s", r.URL.Path, method, r.Method)}
		}
		return handle(w, r)
	})
}

func noRoute(_ http.ResponseWriter, r *http.Request) error {
	return &server.Error{
		Status:  http.StatusNotFound,
		Message: fmt.Sprintf("there is no route %s %s; chat requests go to POST /v1/chat/completions", r.Method, r.URL.Path),
	}
}

// fail logs err and returns it in the protocol's shape.
func (a api) fail(w http.ResponseWriter, err error) (status int, body errorBody) {
	failure := server.AsError(err)
	a.server.LogFailure(w.Header().Get(requestIDHeader), failure)
	return failure.Status, errorBody{errorDetail{
		Message: failure.Message, Type: errorType(failure.Status), Param: nullable(failure.Param), Code: nullable(failure.Code),
	}}
}

func errorType(status int) string {
	switch {
	case status == http.StatusTooManyRequests:
		return "rate_limit_error"
	case status == server.StatusClientClosed:
		return "request_cancelled"
	case status == http.StatusInternalServerError:
		return "internal_error"
	case status > http.StatusInternalServerError:
		return "server_error"
	}
	return "invalid_request_error"
}

func (a api) listModels(w http.ResponseWriter, _ *http.Request) error {
	model, err := a.server.Model()
	if err != nil {
		return err
	}
	server.WriteJSON(w, http.StatusOK, modelList{Object: "list", Data: []modelBody{describe(model)}})
	return nil
}

func (a api) getModel(w http.ResponseWriter, r *http.Request) error {
	model, err := a.server.Model()
	if err != nil {
		return err
	}
	if err := checkModel(model, r.PathValue("id")); err != nil {
		return err
	}
	server.WriteJSON(w, http.StatusOK, describe(model))
	return nil
}

func describe(m *server.Model) modelBody {
	return modelBody{ID: m.ID, Object: "model", Created: m.Created.Unix(), OwnedBy: "ninfer", MaxModelLen: m.MaxContext}
}

func checkModel(m *server.Model, id string) error {
	if id == m.ID {
		return nil
	}
	return &server.Error{
		Status: http.StatusNotFound, Code: "model_not_found", Param: "model",
		Message: fmt.Sprintf("there is no model %.200q; this server has %q", id, m.ID),
	}
}
