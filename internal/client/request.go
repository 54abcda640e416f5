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
	peer, local := peerOf(request)
	s := Sender{Addr: peer, Proxied: true}
	var named netip.Addr
	var given []string
	found := false
	switch {
	case local:
		given = request.Header["X-Real-Ip"]
		named, found = RealIP(request)
	case r.Trusts(s.Addr):
		given = request.Header.Values(r.Header)
		named, found = r.Forwarded([]byte(strings.Join(given, ",")))
	default:
		s.Proxied = false
	}
	s.Garbled = !found && len(given) > 0
	if found {
		s.Addr = named
	}
	return s
}

func peerOf(request *http.Request) (addr netip.Addr, local bool) {
	peer, err := netip.ParseAddrPort(request.RemoteAddr)
	addr = Canonical(peer.Addr())
	return addr, err != nil || addr.IsLoopback() // a Unix socket has no address
}

// Routed is what edgeban-route.conf says of a request.
type Routed struct{ Addr, Scheme, Host string }

// Routed believes the snippet only from a peer whose X-Real-IP is believed. The operator's location may send one more.
func (r *Rules) Routed(request *http.Request) (routed Routed, found bool) {
	var marked []string
	for _, value := range request.Header["X-Real-Ip"] {
		if rest, is := strings.CutPrefix(value, "edgeban-route "); is {
			marked = append(marked, rest)
		}
	}
	if len(marked) != 1 {
		return Routed{}, false
	}
	if peer, local := peerOf(request); !local && (!r.Trusts(peer) || !strings.EqualFold(r.Header, "X-Real-IP")) {
		return Routed{}, false
	}
	var fields [5]string
	copy(fields[:], strings.SplitN(marked[0], " ", len(fields)))
	addr, nginxPeer, scheme, host, forwardedScheme := fields[0], fields[1], fields[2], fields[3], fields[4]
	// realip has replaced the address only if nginx trusts its peer.
	if addr != nginxPeer && strings.EqualFold(forwardedScheme, "https") {
		scheme = "https"
	}
	return Routed{addr, scheme, host}, true
}

// RealIP is the client that nginx names in X-Real-IP.
func RealIP(request *http.Request) (netip.Addr, bool) {
	if given := request.Header["X-Real-Ip"]; len(given) == 1 {
		return parseHop(given[0])
	}
	return netip.Addr{}, false
}
