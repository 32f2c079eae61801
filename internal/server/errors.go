package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"ninferkit/internal/chat"
	"ninferkit/internal/media"
	"ninferkit/runtime/engine"
)

// StatusClientClosed stands for a request whose client went away.
const StatusClientClosed = 499

// Error is a refused or failed request. Each protocol gives it its own shape.
// The message may quote the request, so it is for the client and not for the log.
type Error struct {
	Status  int    // the HTTP status
	Code    string // empty for a field that is merely malformed
	Param   string // the field at fault, if there is one
	Message string
}

func (e *Error) Error() string { return e.Message }

// Invalid reports a malformed field. The message continues the field's name.
func Invalid(param, format string, args ...any) *Error {
	return Refused(param, "", param+" "+format, args...)
}

// Refused reports a well-formed request that will not be served.
func Refused(param, code, format string, args ...any) *Error {
	return &Error{Status: http.StatusBadRequest, Code: code, Param: param, Message: fmt.Sprintf(format, args...)}
}

func unavailable(message string) *Error {
	return &Error{Status: http.StatusServiceUnavailable, Code: "service_unavailable", Message: message}
}

var (
	errLoading  = unavailable("the model is still loading; try again when /health answers 200")
	errStopping = unavailable("the server is shutting down")
)

// The codes of an [Error] that some protocol reports in a way of its own.
const (
	CodeContextLength = "context_length_exceeded"
	CodeOverloaded    = "server_overloaded"
	CodeQueueTimeout  = "request_queue_timeout"
)

var knownErrors = []struct {
	cause       error
	status      int
	code, param string
}{
	{engine.ErrContextLength, http.StatusBadRequest, CodeContextLength, "messages"},
	{engine.ErrInvalidRequest, http.StatusBadRequest, "", ""},
	{engine.ErrOverloaded, http.StatusTooManyRequests, CodeOverloaded, ""},
	{engine.ErrQueueTimeout, http.StatusServiceUnavailable, CodeQueueTimeout, ""},
	{engine.ErrUnavailable, http.StatusServiceUnavailable, "service_unavailable", ""},
	{media.ErrInvalid, http.StatusBadRequest, "invalid_media", "messages"},
	{media.ErrBudget, http.StatusBadRequest, "media_budget_exceeded", "messages"},
	{media.ErrFetchTimeout, http.StatusGatewayTimeout, "media_fetch_timeout", "messages"},
	{media.ErrFetch, http.StatusBadGateway, "media_fetch_failed", "messages"},
	{context.Canceled, StatusClientClosed, "client_disconnected", ""},
}

// AsError classifies err. What it does not know is an internal error.
func AsError(err error) *Error {
	if classified, ok := errors.AsType[*Error](err); ok {
		return classified
	}
	if refusal, ok := errors.AsType[*chat.RequestError](err); ok {
		return Refused(refusal.Param, refusal.Code, "%s", refusal.Reason)
	}
	for _, known := range knownErrors {
		if errors.Is(err, known.cause) {
			return &Error{Status: known.status, Code: known.code, Param: known.param, Message: err.Error()}
		}
	}
	return &Error{Status: http.StatusInternalServerError, Message: err.Error()}
}
