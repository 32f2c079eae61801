// Package openai speaks OpenAI's Chat Completions, Completions and Models
// protocols, and lends package responses what it has in common with them.
//
// It only translates. A request field is honoured, or refused by name, or, if
// it is a mere hint, logged once as having no effect.
package openai

import (
	"cmp"
	"fmt"
	"net/http"

	"ninferkit/internal/server"
)

// Protocol is how OpenAI's routes name requests and report errors.
var Protocol = server.Protocol{IDHeader: "X-Request-Id", IDDigits: 32, Shape: shapeError}

// Register adds the protocol's routes to s. Paths that no protocol knows get
// this one's error shape.
func Register(s *server.Server) {
	s.Route(Protocol, "/v1/models", server.Methods{http.MethodGet: listModels})
	s.Route(Protocol, "/v1/models/{id...}", server.Methods{http.MethodGet: getModel})
	s.Route(Protocol, "/v1/chat/completions", server.Methods{http.MethodPost: chatCompletions})
	s.Route(Protocol, "/v1/completions", server.Methods{http.MethodPost: completions})
	s.Route(Protocol, "/", server.Methods{"": noRoute})
}

func noRoute(x *server.Exchange) error {
	return &server.Error{
		Status:  http.StatusNotFound,
		Message: fmt.Sprintf("there is no route %.20s %.200s; chat requests go to POST /v1/chat/completions", x.Request.Method, x.Request.URL.Path),
	}
}

func shapeError(err *server.Error, _ string) (status int, body any) {
	return err.Status, errorBody{errorDetail{
		Message: err.Message, Type: errorType(err.Status), Param: server.Nullable(err.Param), Code: server.Nullable(err.Code),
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

func listModels(x *server.Exchange) error {
	model, err := x.Model()
	if err != nil {
		return err
	}
	return x.Reply(modelList{Object: "list", Data: []modelBody{describe(model)}})
}

func getModel(x *server.Exchange) error {
	model, err := x.Model()
	if err != nil {
		return err
	}
	if err := checkModel(model, x.Request.PathValue("id")); err != nil {
		return err
	}
	return x.Reply(describe(model))
}

func describe(m *server.Model) modelBody {
	return modelBody{ID: m.ID, Object: "model", Created: m.Created.Unix(), OwnedBy: "ninfer", MaxModelLen: m.MaxContext, ContextWindow: m.MaxContext}
}

// Read returns the model and the body of a request, which must name it.
func Read(x *server.Exchange) (*server.Model, *server.Fields, error) {
	model, f, err := x.Read()
	if err != nil {
		return nil, nil, err
	}
	id := f.RequiredText("model")
	return model, f, cmp.Or(f.Err(), checkModel(model, id))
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
