// Package guard has what all checks on a request share: the request, and a refusal. Each kind of
// check has a package below this one, and package route puts them in order.
package guard

import (
	"net/http"
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/redislink"
)

// A Guard is one check. It refuses the request, or returns nil. One that limits does not count by
// itself, but adds a charge to the request's bill, so that a request which any guard refuses costs nothing.
type Guard func(*Request) *Refusal

// Pass leads a request past guards, and returns the first refusal.
func Pass(r *Request, guards []Guard) *Refusal {
	for _, check := range guards {
		if refused := check(r); refused != nil {
			return refused
		}
	}
	return nil
}

// NotBanned refuses a client for as long as its ban lasts.
func NotBanned(r *Request) *Refusal {
	if r.Client.BannedFor <= 0 {
		return nil
	}
	return &Refusal{Status: http.StatusTooManyRequests, Code: Banned, Message: "This address is banned for now.", Wait: r.Client.BannedFor}
}

// Env is what the guards of all routes share.
type Env struct {
	Counts *counter.Store
	// Redis is nil on a host that counts alone.
	Redis *redislink.Link
	// Clock dates tokens, signatures and challenges. Unlike the clock of Counts, it may be set.
	Clock func() time.Time
	// Started is by Clock.
	Started time.Time
}

// A Client is who sent a request.
type Client struct {
	Addr netip.Addr
	// Prefix is what the key ip counts.
	Prefix netip.Prefix
	// Proxied is true if the peer is a proxy whose X-Forwarded-Proto can be believed.
	Proxied bool
	// Exempt clients are never limited.
	Exempt bool
	// BannedFor is how much longer every request is to be refused.
	BannedFor time.Duration
	// Challenged is true under a ban that a pass lifts.
	Challenged bool
}

// Peer takes a request's peer for its client, and for IPv6 the peer's /64.
func Peer(r *http.Request) Client {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // all peers of a Unix socket are one client
	addr := peer.Addr().Unmap()
	prefix, _ := addr.Prefix(min(addr.BitLen(), 64))
	return Client{Addr: addr, Prefix: prefix}
}
