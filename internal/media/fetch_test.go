package media

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// mockFetcher never leaves the test's own server: its dialer joins the made-up
// address of the name "public.test" to it, and fails the test for any other.
func mockFetcher(t *testing.T) *Fetcher {
	t.Helper()
	public, loopback := netip.MustParseAddr("203.0.113.7"), netip.MustParseAddr("127.0.0.1")
	routes := http.NewServeMux()
	routes.HandleFunc("/file", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "pixels") })
	routes.HandleFunc("/to", func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.URL.RawQuery, http.StatusFound) })
	routes.HandleFunc("/stall", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	routes.HandleFunc("/endless", func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			fmt.Fprint(w, strings.Repeat("x", 4096))
		}
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)

	var asked atomic.Bool
	return &Fetcher{
		MaxBytes: 1000,
		Resolve: func(_ context.Context, _, host string) ([]netip.Addr, error) {
			switch {
			case host == "public.test", host == "rebinding.test" && !asked.Swap(true):
				return []netip.Addr{public}, nil
			case host == "both.test":
				return []netip.Addr{loopback, public}, nil
			case host == "unknown.test":
				return nil, &net.DNSError{Name: host, IsNotFound: true}
			}
			return []netip.Addr{loopback}, nil
		},
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			if address != "203.0.113.7:80" {
				t.Errorf("dialled %s", address)
				return nil, errors.ErrUnsupported
			}
			return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
		},
	}
}

func TestFetch(t *testing.T) {
	tests := []struct {
		name, link string
		want       error
	}{
		{"base64", "data:image/png;base64,cGl4ZWxz", nil},
		{"percent encoding", "DATA:,pi%78els", nil},
		{"bad base64", "data:image/png;base64,c!", ErrInvalid},
		{"no comma", "data:secret", ErrInvalid},
		{"a public host", "http://public.test/file", nil},
		{"only the public one of two addresses", "http://both.test/file", nil},
		{"three redirects", "http://public.test/to?/to?/to?/file", nil},
		{"four redirects", "http://public.test/to?/to?/to?/to?/file", ErrFetch},
		{"a path", "secret.png", ErrInvalid},
		{"a file URL", "file:secret.png", ErrInvalid},
		{"a loopback address", "http://127.0.0.1/file", ErrInvalid},
		{"a name of a loopback address", "http://inner.test/file", ErrInvalid},
		{"a redirect to such a name", "http://public.test/to?http://inner.test/file", ErrInvalid},
		{"a redirect to a file", "http://public.test/to?file:secret.png", ErrInvalid},
		{"a name is resolved once for a connection", "http://rebinding.test/file", nil},
		{"and checked again for the next", "http://rebinding.test/to?/file", ErrInvalid},
		{"an unknown name", "http://unknown.test/file", ErrFetch},
		{"a missing file", "http://public.test/secret", ErrFetch},
		{"an endless file", "http://public.test/endless", ErrBudget},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			data, err := mockFetcher(t).Fetch(t.Context(), tt.link)
			if !errors.Is(err, tt.want) || err == nil && string(data) != "pixels" {
				t.Fatalf("got %q and %v, want %v", data, err, tt.want)
			}
			if err != nil && strings.Contains(err.Error(), "secret") {
				t.Errorf("the error quotes the URL: %v", err)
			}
		})
	}
}

func TestFetchGivesUpOnASilentServer(t *testing.T) {
	f := mockFetcher(t)
	f.Timeout = 20 * time.Millisecond
	if _, err := f.Fetch(t.Context(), "http://public.test/stall"); !errors.Is(err, ErrFetchTimeout) {
		t.Errorf("got %v, want %q", err, ErrFetchTimeout)
	}
}

func TestIsPublic(t *testing.T) {
	for want, addresses := range map[bool]string{
		true: "203.0.113.7 ::ffff:203.0.113.7 2001:db8::1 172.32.0.1",
		false: "127.0.0.2 0.0.0.0 0.1.2.3 10.1.2.3 172.16.0.9 192.168.7.7 169.254.1.1 100.64.0.9 198.18.0.9 224.0.0.9 255.255.255.255 " +
			":: ::1 fe80::9 fd12::9 ff02::9 ::ffff:10.1.2.3 ::10.1.2.3 64:ff9b::a01:203 2002:a01:203:: 2001::9 2001:db8::1%eth0",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if got := isPublic(netip.MustParseAddr(address)); got != want {
				t.Errorf("isPublic(%s) = %v", address, got)
			}
		}
	}
}
