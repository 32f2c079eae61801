package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

const (
	maxAttempts  = 5
	maxPause     = time.Minute
	maxRedirects = 10
)

// transientError is a failure that another attempt may not meet.
type transientError struct {
	error
	wait       time.Duration // what the server asked for
	progressed bool          // the attempt gained ground, so it does not count
}

func (e *transientError) Unwrap() error { return e.error }

func isTransient(err error) bool {
	_, ok := errors.AsType[*transientError](err)
	return ok
}

// retry repeats attempt while it fails transiently, with growing pauses.
func (c *Client) retry(ctx context.Context, what string, attempt func() error) error {
	for failures := 1; ; failures++ {
		err := attempt()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		var transient *transientError
		if !errors.As(err, &transient) {
			return err
		}
		if transient.progressed {
			failures = 1
		}
		if failures == maxAttempts {
			return fmt.Errorf("%w; gave up after %d attempts", err, failures)
		}
		pause := min(max(c.backoff<<(failures-1), transient.wait), maxPause)
		c.notef("%s: %v; trying again in %s", what, err, pause)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// send makes one request to a path of the endpoint, with a Range header unless
// that is empty. Silence from the server, before the response or within it, is an error.
func (c *Client) send(ctx context.Context, method, path, byteRange string) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	body := &watchedBody{ctx: ctx, cancel: cancel, limit: c.stall}
	request, err := http.NewRequestWithContext(ctx, method, c.endpoint+path, nil)
	if err != nil || request.URL.Scheme != "https" && request.URL.Scheme != "http" {
		cancel(nil)
		return nil, fmt.Errorf("HF_ENDPOINT is %q, which is not an http or https address", c.endpoint)
	}
	request.Header.Set("User-Agent", "ninferkit")
	request.Header.Set("Accept-Encoding", "identity") // sizes and ranges must count the stored bytes
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	if byteRange != "" {
		request.Header.Set("Range", byteRange)
	}
	body.timer = time.AfterFunc(c.stall, func() { cancel(fmt.Errorf("the server was silent for %s", c.stall)) })
	response, err := (&http.Client{CheckRedirect: checkRedirect}).Do(request)
	if err != nil {
		defer body.release()
		return nil, body.failure(err)
	}
	body.ReadCloser, response.Body = response.Body, body
	if response.StatusCode >= http.StatusBadRequest {
		defer body.Close()
		return nil, c.statusError(response)
	}
	return response, nil
}

// checkRedirect keeps the token at the endpoint; net/http alone would pass it
// to subdomains and other ports. A HEAD request ends there too, because it is
// the endpoint's answer that carries a large file's hash and size.
func checkRedirect(next *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects {
		return errors.New("too many redirects")
	}
	if origin := via[0].URL; next.URL.Scheme == origin.Scheme && next.URL.Host == origin.Host {
		return nil
	}
	next.Header.Del("Authorization")
	if next.Method == http.MethodHead && next.Response.Header.Get("X-Linked-Size") != "" {
		return http.ErrUseLastResponse
	}
	return nil
}

func (c *Client) statusError(response *http.Response) error {
	status := response.StatusCode
	err := fmt.Errorf("%s answered %d %s", response.Request.URL.Host, status, http.StatusText(status))
	switch code := response.Header.Get("X-Error-Code"); {
	case status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
		return &transientError{error: err, wait: time.Duration(seconds) * time.Second}
	case code == "RevisionNotFound":
		return fmt.Errorf("%w: the repository has no such branch, tag or commit", err)
	case code == "GatedRepo":
		return fmt.Errorf("%w: the model is gated; accept its terms on its page and set HF_TOKEN", err)
	case c.token == "":
		return fmt.Errorf("%w; check the name, and set HF_TOKEN if the model is private or gated", err)
	}
	return fmt.Errorf("%w; check the name, and that your token may read this model", err)
}

// watchedBody is a response body whose timer cancels the request when no byte
// has come for a while.
type watchedBody struct {
	io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	limit  time.Duration
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.limit)
	n, err := b.ReadCloser.Read(p)
	b.timer.Stop() // a slow disk is not the server's silence
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.failure(err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

func (b *watchedBody) release() {
	b.timer.Stop()
	b.cancel(nil)
}

// failure marks a network error as transient. It drops the address from the
// message, since that of a redirect carries a signature.
func (b *watchedBody) failure(err error) error {
	var withAddress *url.Error
	if cause := context.Cause(b.ctx); cause != nil {
		err = cause
	} else if errors.As(err, &withAddress) {
		err = withAddress.Err
	}
	return &transientError{error: err}
}
