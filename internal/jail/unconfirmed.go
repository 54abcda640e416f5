package jail

import (
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/health"
)

// UnconfirmedAlarm is how many error lines must lack a witness before that is reported.
const UnconfirmedAlarm = 10

// Unconfirmed is the error lines since the last one that a witness confirmed.
type Unconfirmed struct {
	health.Notice
	// Addr is the client of the last of them.
	Addr netip.Addr
	key  client.ID
	// piledUp is true once that client alone has enough for an alarm. Others' lines then change nothing,
	// or a site whose refusals are confirmed would hide one whose refusals are not.
	piledUp bool
}

// NoteUnconfirmed takes an error line that waits for its witness.
func (j *Jail) NoteUnconfirmed(addr netip.Addr, key client.ID, now time.Time) {
	u := &j.Unconfirmed
	if u.piledUp && key != u.key && u.Current(now) {
		return
	}
	if u.piledUp && !u.Current(now) {
		u.Notice = health.Notice{}
	}
	u.Note(now)
	u.Addr = addr
	u.key = key
	u.piledUp = j.Witness.Waiting(key) >= min(UnconfirmedAlarm, j.Witness.Depth)
}

// NoteConfirmed takes one that has found it.
func (j *Jail) NoteConfirmed(key client.ID) {
	if !j.Unconfirmed.piledUp || key == j.Unconfirmed.key {
		j.Unconfirmed = Unconfirmed{}
	}
}
