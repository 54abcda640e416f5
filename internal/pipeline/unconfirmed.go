package pipeline

import (
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/internal/client"
)

// unconfirmed is the error lines since the last one that a witness confirmed.
type unconfirmed struct {
	notice
	// accused is the client of the last of them.
	accused netip.Addr
	key     client.Key
	// piledUp is true once that client alone has enough for an alarm. Others' lines then change nothing,
	// or a site whose refusals are confirmed would hide one whose refusals are not.
	piledUp bool
}

func (u *unconfirmed) add(addr netip.Addr, key client.Key, piledUp bool, now time.Time) {
	if u.piledUp && key != u.key && u.current(now) {
		return
	}
	if u.piledUp && !u.current(now) {
		u.notice = notice{}
	}
	u.note(now)
	u.accused = addr
	u.key = key
	u.piledUp = piledUp
}

func (u *unconfirmed) confirm(key client.Key) {
	if !u.piledUp || key == u.key {
		*u = unconfirmed{}
	}
}
