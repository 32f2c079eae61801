// Package responses speaks OpenAI's Responses protocol, and keeps the responses
// that later requests continue.
//
// It only translates. Its errors, tool choices and formats are those of package openai.
package responses

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"ninferkit/internal/server"
	"ninferkit/internal/server/openai"
)

const (
	codeUnknown = "unknown_parameter"

	defaultPage = 20
	maxPage     = 100
)

type object = map[string]any

type api struct{ store *store }

// Register adds the protocol's routes to s.
func Register(s *server.Server, limits Limits) {
	a, protocol := api{newStore(limits)}, openai.Protocol
	protocol.Shape = shapeError
	for pattern, methods := range map[string]server.Methods{
		"":                  {http.MethodPost: a.create},
		"/input_tokens":     {http.MethodPost: a.countTokens},
		"/compact":          {http.MethodPost: compact},
		"/{id}":             {http.MethodGet: a.get, http.MethodDelete: a.delete},
		"/{id}/input_items": {http.MethodGet: a.listInput},
		"/{id}/cancel":      {http.MethodPost: a.cancel},
	} {
		s.Route(protocol, "/v1/responses"+pattern, methods)
	}
}

// ownNames holds this protocol's words for the fields that the server's core names.
var ownNames = map[string]string{"messages": "input", "reasoning_effort": "reasoning.effort", "max_tokens": "max_output_tokens"}

func shapeError(err *server.Error, requestID string) (status int, body any) {
	renamed := *err
	if err.Code != codeUnknown {
		renamed.Param = cmp.Or(ownNames[err.Param], err.Param)
	}
	return openai.Protocol.Shape(&renamed, requestID)
}

func (a api) read(x *server.Exchange) (*server.Model, *request, error) {
	model, f, err := openai.Read(x)
	if err != nil {
		return nil, nil, err
	}
	r, err := parseRequest(f, a.store)
	return model, r, err
}

func (a api) create(x *server.Exchange) error {
	model, r, err := a.read(x)
	if err != nil {
		return err
	}
	if r.store {
		if err := a.store.admits(historySize(r.history)); err != nil {
			return err
		}
	}
	stream, err := x.Start(model, r.Request)
	if err != nil {
		return err
	}
	w := newWriter(r, a.store, stream.Sampling())
	if r.Streamed {
		w.sse = x.StartSSE()
	}
	switch err := w.relay(stream); {
	case !r.Streamed && err == nil:
		return x.Reply(w.response)
	case !r.Streamed:
		return err
	case err != nil:
		x.Fail(err)
		w.fail(server.AsError(err))
	}
	return nil
}

func (a api) countTokens(x *server.Exchange) error {
	model, r, err := a.read(x)
	if err != nil {
		return err
	}
	count, err := x.Count(model, r.Request)
	if err != nil {
		return err
	}
	return x.Reply(object{"object": "response.input_tokens", "input_tokens": count})
}

func (a api) find(x *server.Exchange) (*record, error) {
	return a.store.get(x.Request.PathValue("id"), "response_id")
}

func (a api) get(x *server.Exchange) error {
	found, err := a.find(x)
	if err != nil {
		return err
	}
	if x.Request.URL.Query().Get("stream") == "true" {
		return server.Invalid("stream", "is not supported: a stored response is returned whole")
	}
	return x.Reply(found.response)
}

func (a api) delete(x *server.Exchange) error {
	found, err := a.find(x)
	if err != nil {
		return err
	}
	a.store.delete(found.id)
	return x.Reply(object{"id": found.id, "object": "response.deleted", "deleted": true})
}

func (a api) cancel(x *server.Exchange) error {
	if _, err := a.find(x); err != nil {
		return err
	}
	return server.Refused("response_id", "background_not_supported", "the response has ended; to cancel one that is running, close its connection")
}

func compact(*server.Exchange) error {
	return server.Refused("", "compaction_not_supported", "this server does not compact conversations; ask the model for a summary and start a new one")
}

func (a api) listInput(x *server.Exchange) error {
	found, err := a.find(x)
	if err != nil {
		return err
	}
	query, items := x.Request.URL.Query(), slices.Clone(found.input)
	switch order := query.Get("order"); order {
	case "", "desc":
		slices.Reverse(items)
	case "asc":
	default:
		return server.Invalid("order", "must be asc or desc, not %.64q", order)
	}
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), fmt.Sprint(defaultPage)))
	if err != nil || limit < 1 || limit > maxPage {
		return server.Invalid("limit", "must be from 1 to %d", maxPage)
	}
	if after := query.Get("after"); after != "" {
		at := slices.IndexFunc(items, func(item inputItem) bool { return item.id == after })
		if at < 0 {
			return server.Invalid("after", "is not the id of one of the response's input items")
		}
		items = items[at+1:]
	}
	return x.Reply(page(items, limit))
}

func page(items []inputItem, limit int) object {
	list := object{"object": "list", "has_more": len(items) > limit, "first_id": nil, "last_id": nil}
	data := []any{}
	for _, item := range items[:min(limit, len(items))] {
		data, list["first_id"], list["last_id"] = append(data, item.text), items[0].id, item.id
	}
	list["data"] = data
	return list
}
