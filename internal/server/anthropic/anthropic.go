// Package anthropic speaks Anthropic's Messages protocol.
//
// It only translates. The model's name is a label that is echoed, so a client
// that asks for a Claude model gets the one that is served.
package anthropic

import (
	"fmt"
	"net/http"

	"ninferkit/internal/server"
)

const statusOverloaded = 529

var protocol = server.Protocol{IDHeader: "Request-Id", IDDigits: 16, Shape: shapeError}

// Register adds the protocol's routes to s.
func Register(s *server.Server) {
	s.Route(protocol, "/v1/messages", server.Methods{http.MethodPost: createMessage})
	s.Route(protocol, "/v1/messages/count_tokens", server.Methods{http.MethodPost: countTokens})
	s.Route(protocol, "/v1/messages/", server.Methods{"": noRoute})
}

func noRoute(x *server.Exchange) error {
	return &server.Error{
		Status:  http.StatusNotFound,
		Message: fmt.Sprintf("there is no route %.200s; messages go to POST /v1/messages", x.Request.URL.Path),
	}
}

var errorTypes = map[int]string{
	http.StatusUnauthorized:          "authentication_error",
	http.StatusNotFound:              "not_found_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusGatewayTimeout:        "timeout_error",
	statusOverloaded:                 "overloaded_error",
}

func shapeError(err *server.Error, requestID string) (status int, body any) {
	status, message := err.Status, err.Message
	switch err.Code {
	case server.CodeOverloaded:
		status = statusOverloaded
	case server.CodeQueueTimeout:
		status = http.StatusGatewayTimeout
	case server.CodeContextLength:
		message = "prompt is too long: " + message // the words on which clients shorten their history
	}
	kind, known := errorTypes[status]
	if !known {
		if kind = "invalid_request_error"; status >= http.StatusInternalServerError {
			kind = "api_error"
		}
	}
	return status, object{"type": "error", "error": object{"type": kind, "message": message}, "request_id": requestID}
}

func read(x *server.Exchange) (*server.Model, request, error) {
	model, f, err := x.Read()
	if err != nil {
		return nil, request{}, err
	}
	r, err := parseRequest(f)
	return model, r, err
}

func countTokens(x *server.Exchange) error {
	model, r, err := read(x)
	if err != nil {
		return err
	}
	count, err := x.Count(model, r.Request)
	if err != nil {
		return err
	}
	return x.Reply(object{"input_tokens": count})
}

func createMessage(x *server.Exchange) error {
	model, r, err := read(x)
	if err != nil {
		return err
	}
	stream, err := x.Start(model, r.Request)
	if err != nil {
		return err
	}
	if r.Streamed {
		out := eventWriter{sse: x.StartSSE(), request: r}
		if err := out.relay(stream); err != nil {
			out.sse.Event("error", x.Fail(err))
		}
		return nil
	}
	answer, err := stream.Collect()
	if err != nil {
		return err
	}
	return x.Reply(r.whole(answer))
}
