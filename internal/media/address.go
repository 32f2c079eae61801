package media

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"
)

// connect resolves a name once and dials the very address that it checked, so
// that neither a redirect nor a second DNS answer can lead elsewhere.
func (f *Fetcher) connect(ctx context.Context, network, hostPort string) (conn net.Conn, err error) {
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	addresses, err := f.addresses(ctx, host)
	if err != nil {
		return nil, err
	}
	dial := f.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	deadline, _ := ctx.Deadline()
	for i, address := range addresses {
		// One dead address, often an IPv6 one, must leave time for another.
		attempt, cancel := context.WithTimeout(ctx, time.Until(deadline)/time.Duration(min(len(addresses)-i, 2)))
		conn, err = dial(attempt, network, net.JoinHostPort(address.Unmap().String(), port))
		cancel()
		if err == nil {
			break
		}
	}
	return conn, err
}

// addresses returns a host's public addresses, of which there is at least one.
func (f *Fetcher) addresses(ctx context.Context, host string) ([]netip.Addr, error) {
	resolve := f.Resolve
	if resolve == nil {
		resolve = net.DefaultResolver.LookupNetIP
	}
	literal, err := netip.ParseAddr(host)
	all := []netip.Addr{literal}
	if err != nil {
		if all, err = resolve(ctx, "ip", host); err != nil {
			if dns, ok := errors.AsType[*net.DNSError](err); ok && !dns.Timeout() {
				err = errors.New("the name does not resolve") // the full error tells the resolver's address
			}
			return nil, err
		}
	}
	public := slices.DeleteFunc(slices.Clone(all), func(a netip.Addr) bool { return !isPublic(a) })
	if len(public) == 0 {
		return nil, fmt.Errorf("%w: %s is not a public address; send the file as a data: URI", ErrInvalid, host)
	}
	return public, nil
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	// reserved holds what netip calls global and not private, but is no part of the internet.
	reserved = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),
		netip.MustParsePrefix("100.64.0.0/10"), // carriers' NAT, and VPNs
		netip.MustParsePrefix("192.0.0.0/24"),
		netip.MustParsePrefix("198.18.0.0/15"),
		netip.MustParsePrefix("240.0.0.0/4"),
		netip.MustParsePrefix("2001::/32"), // Teredo and 6to4 wrap any IPv4 address
		netip.MustParsePrefix("2002::/16"),
	}
)

func isPublic(a netip.Addr) bool {
	a = a.Unmap()
	return a.IsGlobalUnicast() && !a.IsPrivate() && (a.Is4() || globalIPv6.Contains(a)) &&
		!slices.ContainsFunc(reserved, func(p netip.Prefix) bool { return p.Contains(a) })
}
