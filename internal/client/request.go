package client

import (
	"net/http"
	"net/netip"
	"strings"
)

// A Sender is who sent an HTTP request.
type Sender struct {
	// Addr is the peer's if no client was found.
	Addr netip.Addr
	// Proxied is true if the peer may speak for others.
	Proxied bool
	// Garbled is true if that peer's header names no client.
	Garbled bool
}

// Sender reads only X-Real-IP from a peer on this host, since nginx passes a client's other headers through.
func (r *Rules) Sender(request *http.Request) Sender {
	peer, err := netip.ParseAddrPort(request.RemoteAddr)
	s := Sender{Addr: Canonical(peer.Addr()), Proxied: true}
	var named netip.Addr
	var given []string
	found := false
	switch {
	case err != nil || s.Addr.IsLoopback(): // a Unix socket has no address
		given = request.Header["X-Real-Ip"]
		named, found = RealIP(request)
	case r.Trusts(s.Addr):
		given = request.Header.Values(r.Header)
		named, found = r.Forwarded([]byte(strings.Join(given, ",")))
	default:
		s.Proxied = false
	}
	if s.Garbled = !found && len(given) > 0; found {
		s.Addr = named
	}
	return s
}

// RealIP is the client that nginx names in X-Real-IP.
func RealIP(request *http.Request) (netip.Addr, bool) {
	if given := request.Header["X-Real-Ip"]; len(given) == 1 {
		return parseHop(given[0])
	}
	return netip.Addr{}, false
}
