package banner

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/detector"
)

// A Kind says what a Record does.
type Kind string

const (
	// Ban shuts a client out.
	Ban Kind = "ban"
	// Unban voids every ban within its prefix that began at or before it.
	Unban Kind = "unban"
	// Exemption spares a client until it expires.
	Exemption Kind = "allow"
)

// An Enforcement says how a ban bites.
type Enforcement string

const (
	// Drop discards the client's packets and refuses its HTTP requests.
	Drop Enforcement = "drop"
	// HTTP only refuses the client's HTTP requests.
	HTTP Enforcement = "http"
	// Challenge refuses only the HTTP requests that bring no pass, which a browser earns by a challenge.
	Challenge Enforcement = "challenge"
	// Observe only records the ban.
	Observe Enforcement = "observe"
)

// ShutsOut reports whether a client has no way in while the ban lasts.
func (e Enforcement) ShutsOut() bool { return e == Drop || e == HTTP }

// A Record is one decision about a client. Its JSON form is what hosts share.
type Record struct {
	Kind   Kind         `json:"kind"`
	Client netip.Prefix `json:"client"`
	At     time.Time    `json:"at"`
	Until  time.Time    `json:"until,omitzero"`
	// Keep is when the record can no longer matter: to an offence history, to a log line that
	// comes late, or to a host that missed it.
	Keep time.Time `json:"keep"`
	// Node is the host that decided, and User the operator who asked, if one did.
	Node   string `json:"node,omitempty"`
	User   string `json:"user,omitempty"`
	Reason string `json:"reason,omitempty"`

	// The rest describes a ban.
	Jail     string      `json:"jail,omitempty"`
	Ports    Ports       `json:"ports,omitempty"`
	Enforce  Enforcement `json:"enforce,omitempty"`
	Rung     int         `json:"rung,omitempty"`
	Offences int         `json:"offences,omitempty"`
	Top      bool        `json:"top,omitempty"`

	receivedAt int64 // Unix nanoseconds at which this host learned of the record
}

// InForce reports whether the record has not ended by now. Its start is not asked,
// because a host whose clock runs ahead must not postpone a ban.
func (r Record) InForce(now time.Time) bool { return now.Before(r.Until) }

// Permanent reports whether the record never ends.
func (r Record) Permanent() bool { return r.Until.Sub(r.At) >= detector.Forever }

// OutlastedBy reports whether another ban of the same jail, ports and enforcement ends later, as a higher rung
// of a ladder does. It takes the records of the ban's client, which may include the ban itself.
func (r Record) OutlastedBy(records []Record) bool {
	for i := range records {
		other := &records[i]
		if other.Jail == r.Jail && other.Ports == r.Ports && other.Enforce == r.Enforce && other.Until.After(r.Until) {
			return true
		}
	}
	return false
}

// ErrUnknownKind marks a record whose Kind or Enforce this version does not know. A later version may have written it.
var ErrUnknownKind = errors.New("unknown kind of record")

// Validate reports why a record from outside the process cannot be used. See also ErrUnknownKind.
func (r Record) Validate() error {
	inRange := r.At.Unix() >= 0 && r.Until.Year() <= 2250 && r.Keep.Year() <= 2500
	inOrder := !r.Keep.Before(r.At) && !r.Keep.Before(r.Until)
	switch {
	case r.Kind == "":
		return errors.New("it has no kind")
	case r.Kind != Ban && r.Kind != Unban && r.Kind != Exemption:
		// This comes first, since a new kind need not have a client or times as these have.
		return fmt.Errorf("%w: %q", ErrUnknownKind, r.Kind)
	case !r.Client.IsValid() || r.Client != r.Client.Masked() || r.Client.Addr().Is4In6():
		return fmt.Errorf("%q is no client prefix", r.Client)
	case !inRange || !inOrder:
		return errors.New("its times are out of range or out of order")
	case r.Kind != Ban:
		return nil
	}
	return r.validateBan()
}

func (r Record) validateBan() error {
	switch {
	case r.Enforce == "":
		return errors.New("a ban needs an enforcement")
	case r.Enforce != Drop && r.Enforce != HTTP && r.Enforce != Challenge && r.Enforce != Observe:
		return fmt.Errorf("%w: a ban enforced by %q", ErrUnknownKind, r.Enforce)
	case r.Jail == "" || r.Rung < 0 || r.Offences < 0 || !r.Until.After(r.At):
		return errors.New("a ban needs a jail, a length, and counts that are not negative")
	case r.Ports == WebPorts:
		return nil
	}
	if canonical, err := ParsePorts(string(r.Ports)); err != nil || canonical != r.Ports {
		return fmt.Errorf("%q is no canonical set of ports", r.Ports)
	}
	return nil
}

// sameSlot reports whether two records of one client compete for one place in the ledger.
// Rungs, port sets and enforcements do not compete, or a lesser late ban would displace a greater one.
func sameSlot(a, b Record) bool {
	return a.Kind == b.Kind && a.Jail == b.Jail && a.Rung == b.Rung && a.Ports == b.Ports && a.Enforce == b.Enforce
}

// precedence orders the records of one slot: the later decision wins. Every other field breaks ties,
// so that hosts agree whatever the order in which they hear of them.
func precedence(a, b Record) int {
	top := 0
	switch {
	case a.Top && !b.Top:
		top = 1
	case b.Top && !a.Top:
		top = -1
	}
	return cmp.Or(
		a.At.Compare(b.At), a.Until.Compare(b.Until), cmp.Compare(a.Offences, b.Offences), a.Keep.Compare(b.Keep),
		cmp.Compare(a.Node, b.Node), cmp.Compare(a.User, b.User), cmp.Compare(a.Reason, b.Reason), top,
	)
}
