package server

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"ninferkit/internal/ordered"
)

// bodyTimeout is how long a client may take over a whole body, however steadily it sends.
const bodyTimeout = 5 * time.Minute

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
	value, err := ordered.Parse(body)
	if err != nil {
		return nil, Refused("", "", "the request's body is not valid JSON: %v", err)
	}
	object, ok := value.(ordered.Object)
	if !ok {
		return nil, Refused("", "", "the request's body must be a JSON object")
	}
	return newFields(object, "", &reading{noEffect: x.server.NoEffect}), nil
}

func (x *Exchange) readBody() ([]byte, error) {
	limit, patience := x.server.config.MaxRequestBytes, x.server.config.ClientTimeout
	tooLarge := &Error{
		Status: http.StatusRequestEntityTooLarge, Code: "request_too_large",
		Message: fmt.Sprintf("the request is larger than %d bytes, the limit set by --max-request-mib", limit),
	}
	if x.Request.ContentLength > limit {
		return nil, tooLarge
	}
	control := http.NewResponseController(x.w)
	body, err := io.ReadAll(pacedReader{
		body: http.MaxBytesReader(x.w, x.Request.Body, limit), control: control,
		patience: patience, end: x.record.Arrived.Add(bodyTimeout),
	})
	_, exceeded := errors.AsType[*http.MaxBytesError](err)
	switch {
	case exceeded:
		return nil, tooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, &Error{
			Status: http.StatusRequestTimeout, Code: "request_timeout",
			Message: fmt.Sprintf("the request's body paused for %v or took longer than %v", patience, bodyTimeout),
		}
	case err != nil:
		return nil, Refused("", "", "the request's body could not be read: %v", err)
	}
	_ = control.SetReadDeadline(time.Time{}) // the answer may take any time
	return body, nil
}

// A pacedReader gives up on a client that has stopped sending.
type pacedReader struct {
	body     io.Reader
	control  *http.ResponseController
	patience time.Duration
	end      time.Time
}

func (r pacedReader) Read(p []byte) (int, error) {
	_ = r.control.SetReadDeadline(time.Now().Add(min(r.patience, time.Until(r.end))))
	return r.body.Read(p)
}
