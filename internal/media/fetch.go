package media

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

// The limits of a download.
const (
	MaxFetchBytes  = 256 << 20
	fetchTimeout   = time.Minute
	connectTimeout = 5 * time.Second
	maxRedirects   = 3
)

// A Fetcher reads data: URIs, and HTTP(S) URLs of public addresses. The zero value
// is ready for use, also concurrently.
type Fetcher struct {
	MaxBytes int64         // of a download; 0 means MaxFetchBytes
	Timeout  time.Duration // of a download; 0 means fetchTimeout

	// Resolve and Dial stand in for the system's, if set. Only addresses that
	// have passed the check are dialled.
	Resolve func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
}

// Fetch returns the bytes that a URL names. Its errors never quote the URL,
// which may be huge or hold a secret.
func (f *Fetcher) Fetch(ctx context.Context, link string) ([]byte, error) {
	scheme, rest, _ := strings.Cut(link, ":")
	if strings.EqualFold(scheme, "data") {
		return decodeDataURI(rest)
	}
	timeout := cmp.Or(f.Timeout, fetchTimeout)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(limited, http.MethodGet, link, nil)
	if err != nil || !isWeb(request.URL) {
		return nil, fmt.Errorf("%w: give a data: URI or an http or https URL; the server reads no files", ErrInvalid)
	}
	data, err := f.download(request)
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err
	}
	network, _ := errors.AsType[net.Error](err)
	switch {
	case err == nil || errors.Is(err, ErrInvalid) || errors.Is(err, ErrBudget):
		return data, err
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case limited.Err() != nil || network != nil && network.Timeout():
		return nil, fmt.Errorf("%w: %s has %v to connect and %v in all", ErrFetchTimeout, request.URL.Hostname(), connectTimeout, timeout)
	}
	return nil, fmt.Errorf("%w from %s: %w", ErrFetch, request.URL.Hostname(), err)
}

func isWeb(u *url.URL) bool { return (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" }

func decodeDataURI(rest string) (data []byte, err error) {
	header, payload, ok := strings.Cut(rest, ",")
	if !ok {
		return nil, fmt.Errorf("%w: a data: URI has the form data:TYPE;base64,DATA", ErrInvalid)
	}
	if payload, err = url.PathUnescape(payload); err == nil {
		if !strings.HasSuffix(strings.ToLower(header), ";base64") {
			return []byte(payload), nil
		}
		data, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(payload, "=\r\n"))
	}
	if err != nil {
		return nil, fmt.Errorf("%w: the data: URI is badly encoded: %w", ErrInvalid, err)
	}
	return data, nil
}

func (f *Fetcher) download(request *http.Request) ([]byte, error) {
	client := http.Client{
		// There is no proxy, which would do the resolving itself.
		Transport: &http.Transport{DialContext: f.connect, DisableKeepAlives: true, MaxResponseHeaderBytes: 1 << 20},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			next.Header.Del("Referer")
			switch {
			case len(via) > maxRedirects:
				return fmt.Errorf("more than %d redirects", maxRedirects)
			case !isWeb(next.URL):
				return fmt.Errorf("%w: the URL redirects to one that is not http or https", ErrInvalid)
			}
			return nil
		},
	}
	request.Header.Set("User-Agent", "ninferkit")
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the answer has status %d", response.StatusCode)
	}
	limit := cmp.Or(f.MaxBytes, MaxFetchBytes)
	if response.ContentLength <= limit {
		data, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
		if int64(len(data)) <= limit {
			return data, err
		}
	}
	return nil, fmt.Errorf("%w: the file has more than %d bytes", ErrBudget, limit)
}
