package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"ninferkit/internal/ordered"
)

// Read returns the model, and the request's body, which must be a JSON object
// within the size limit.
func (x *Exchange) Read() (*Model, *Fields, error) {
	model, err := x.Model()
	if err != nil {
		return nil, nil, err
	}
	fields, err := x.readObject()
	return model, fields, err
}

func (x *Exchange) readObject() (*Fields, error) {
	body, err := x.readBody()
	if err != nil {
		return nil, err
	}
	if err := x.admitValues(countValues(body)); err != nil {
		return nil, err
	}
	value, err := ordered.Parse(body)
	if err != nil {
		return nil, Refused("", "", "the request's body is not valid JSON: %v", err)
	}
	object, ok := value.(ordered.Object)
	if !ok {
		return nil, Refused("", "", "the request's body must be a JSON object")
	}
	return newFields(object, "", &reading{noEffect: x.server.noEffect}), nil
}

// admitValues makes room for JSON values that are about to be parsed.
func (x *Exchange) admitValues(count int) error {
	if count > maxValues {
		return tooLarge("the request holds more than %d JSON values; send it in parts", maxValues)
	}
	return x.claim.grow(count * valueBytes)
}

func (x *Exchange) readBody() ([]byte, error) {
	limit, patience := x.server.config.MaxRequestBytes, x.server.config.ClientTimeout
	const beyondLimit = "the request is larger than %d bytes, the limit set by --max-request-mib"
	if x.Request.ContentLength > limit {
		return nil, tooLarge(beyondLimit, limit)
	}
	control := http.NewResponseController(x.w)
	body, err := io.ReadAll(pacedReader{
		body: http.MaxBytesReader(x.w, x.Request.Body, limit), control: control, claim: &x.claim,
		patience: patience, end: x.record.Arrived.Add(BodyTimeout),
	})
	_, exceeded := errors.AsType[*http.MaxBytesError](err)
	refusal, refused := errors.AsType[*Error](err)
	switch {
	case refused:
		return nil, refusal
	case exceeded:
		return nil, tooLarge(beyondLimit, limit)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, &Error{
			Status: http.StatusRequestTimeout, Code: "request_timeout",
			Message: fmt.Sprintf("the request's body paused for %v or took longer than %v", patience, BodyTimeout),
		}
	case err != nil:
		return nil, Refused("", "", "the request's body could not be read: %v", err)
	}
	_ = control.SetReadDeadline(time.Time{}) // the answer may take any time
	return body, nil
}

// countValues returns at least the number of values inside a JSON text.
func countValues[T string | []byte](text T) (count int) {
	for i, quoted := 0, false; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			quoted = !quoted
		case ',', '[', '{':
			if !quoted {
				count++
			}
		}
	}
	return count
}

// A pacedReader gives up on a client that has stopped sending, and claims what arrives.
type pacedReader struct {
	body     io.Reader
	control  *http.ResponseController
	claim    *claim
	patience time.Duration
	end      time.Time
}

func (r pacedReader) Read(p []byte) (int, error) {
	_ = r.control.SetReadDeadline(time.Now().Add(min(r.patience, time.Until(r.end))))
	n, err := r.body.Read(p)
	return n, cmp.Or(r.claim.grow(n), err)
}
