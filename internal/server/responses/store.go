package responses

import (
	"cmp"
	"container/list"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"

	"ninferkit/internal/chat"
	"ninferkit/internal/server"
)

// The defaults of [Limits].
const (
	DefaultMaxRecords = 1024
	DefaultMaxBytes   = 256 << 20
)

// entryOverhead is about what a message, a call or an item takes besides its text.
const entryOverhead = 128

// Limits bound the stored responses. Zero takes the default.
type Limits struct {
	MaxRecords int
	MaxBytes   int64
}

// A record is a stored response. It is never changed, and it holds its whole
// conversation, so that it outlives the responses that it continues.
type record struct {
	id               string
	response         json.RawMessage
	input            []inputItem
	history          []chat.Message // up to and including the response's own turn
	preserveThinking *bool
	size             int64
}

type inputItem struct {
	id   string
	text json.RawMessage
}

// A store drops the records that have been unused for longest. It is safe for concurrent use.
type store struct {
	limits Limits

	mu     sync.Mutex
	byID   map[string]*list.Element
	recent list.List // of *record, the last used first
	size   int64
}

func newStore(limits Limits) *store {
	limits.MaxRecords, limits.MaxBytes = cmp.Or(limits.MaxRecords, DefaultMaxRecords), cmp.Or(limits.MaxBytes, DefaultMaxBytes)
	return &store{limits: limits, byID: map[string]*list.Element{}}
}

// get returns a record, or an error that blames param.
func (s *store) get(id, param string) (*record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	element, ok := s.byID[id]
	if !ok {
		return nil, &server.Error{
			Status: http.StatusNotFound, Code: "response_not_found", Param: param,
			Message: fmt.Sprintf("there is no response %.200q; it was never stored, or has been deleted or displaced by newer ones", id),
		}
	}
	s.recent.MoveToFront(element)
	return element.Value.(*record), nil
}

// admits returns an error if a record of this size could never be stored.
func (s *store) admits(size int64) error {
	if size > s.limits.MaxBytes {
		return server.Refused("store", "response_store_capacity_exceeded",
			"the conversation takes %d bytes and --response-store-max-mib allows %d; set store to false", size, s.limits.MaxBytes)
	}
	return nil
}

func (s *store) put(r *record) error {
	r.size = int64(len(r.response)) + historySize(r.history)
	for _, item := range r.input {
		r.size += int64(entryOverhead + len(item.id) + len(item.text))
	}
	if err := s.admits(r.size); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byID[r.id] = s.recent.PushFront(r)
	for s.size += r.size; s.size > s.limits.MaxBytes || len(s.byID) > s.limits.MaxRecords; {
		s.remove(s.recent.Back())
	}
	return nil
}

func (s *store) delete(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if element, ok := s.byID[id]; ok {
		s.remove(element)
	}
}

func (s *store) remove(element *list.Element) {
	r := s.recent.Remove(element).(*record)
	delete(s.byID, r.id)
	s.size -= r.size
}

func historySize(messages []chat.Message) (size int64) {
	for _, m := range messages {
		size += int64(entryOverhead + len(m.Content) + len(m.Reasoning) + len(m.ToolCallID))
		for _, call := range m.ToolCalls {
			size += int64(entryOverhead + len(call.ID) + len(call.Name) + len(call.Arguments))
		}
		for _, item := range m.Media {
			size += int64(entryOverhead + len(item.URL))
		}
	}
	return size
}
