// Package action does what a jail asks for besides its ban: it runs the commands of fail2ban's action files, sends mail, and asks
// an ignorecommand. No ban waits for a command or for mail.
package action

import (
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/internal/filter/failregex"
	"github.com/edgeban/edgeban/internal/mail"
)

// Settings are all that the jails ask for.
type Settings struct {
	// Jails is by their names.
	Jails map[string]Jail
	Mail  mail.Settings
	Node  string
	// Suspended is true while no ban is enforced. The commands then lift theirs too.
	Suspended bool
}

// A Jail has the actions of one.
type Jail struct {
	Commands []Command
	Mails    []Mail
	// Ignore is its ignorecommand, or empty.
	Ignore Script
}

// A Command is one action file, as a jail has filled it in.
type Command struct {
	// Name tells it from the jail's others.
	Name       string
	IPv4, IPv6 Scripts
	Timeout    time.Duration
	// OnlyNew is norestored: a ban that was taken over from fail2ban has been reported already.
	OnlyNew bool
}

// Scripts are actionstart, actionban and actionunban. Any may be empty.
type Scripts struct{ Start, Ban, Unban Script }

func (c Command) scriptsFor(ban Ban) Scripts {
	if ban.Client.Addr().Is6() {
		return c.IPv6
	}
	return c.IPv4
}

// A Mail is one of fail2ban's mail actions. What it leaves empty comes from [alerts].
type Mail struct {
	From string
	To   []string
	// WithLines adds the lines that earned a ban.
	WithLines bool
}

// A Ban is what actions are told.
type Ban struct {
	Client netip.Prefix `json:"client"`
	// Addr is the address within Client that was seen last. It is not valid for a ban of a whole subnet.
	Addr     netip.Addr          `json:"addr,omitzero"`
	Jail     string              `json:"jail"`
	At       time.Time           `json:"at"`
	Until    time.Time           `json:"until"`
	Strikes  int                 `json:"strikes,omitempty"`
	Offences int                 `json:"offences,omitempty"`
	Reason   string              `json:"reason,omitempty"`
	Lines    []string            `json:"lines,omitempty"`
	Captures []failregex.Capture `json:"captures,omitempty"`
	// Imported is true of one that was taken over from fail2ban.
	Imported bool `json:"imported,omitempty"`
}
