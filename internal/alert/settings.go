package alert

import (
	"time"

	"github.com/edgeban/edgeban/internal/mail"
)

// Settings says what is worth telling, and whom.
type Settings struct {
	Receivers []Receiver
	// Mail is also for the mail of jails.
	Mail mail.Settings
	// Window is the time over which all is counted.
	Window time.Duration
	// A spike is at least its floor, and Factor times what is usual.
	Factor               float64
	BanFloor, LoginFloor int
	// LoginJails are those whose strikes are failed logins.
	LoginJails []string
	// RepeatOffences makes a client a repeat offender.
	RepeatOffences int
	// A route may refuse up to RefusedShare of its requests, and any share of fewer than RefusedFloor refusals.
	RefusedShare float64
	RefusedFloor int
	Disabled     []Name
}

// A Name is also that of a Prometheus rule.
type Name string

// The alerts.
const (
	BanSpike        Name = "EdgebanBanSpike"
	LoginSpike      Name = "EdgebanFailedLoginSpike"
	RepeatOffender  Name = "EdgebanRepeatOffender"
	RouteRefusing   Name = "EdgebanRouteRefusing"
	Crowd           Name = "EdgebanCrowd"
	BansLeaking     Name = "EdgebanBansLeaking"
	LogUnreadable   Name = "EdgebanLogUnreadable"
	LogUnparsed     Name = "EdgebanLogUnparsed"
	RedisLost       Name = "EdgebanRedisLost"
	FirewallFailing Name = "EdgebanFirewallFailing"
	StoreFailing    Name = "EdgebanStoreFailing"
)

// Names lists them all.
var Names = []Name{BanSpike, LoginSpike, RepeatOffender, RouteRefusing, Crowd, BansLeaking, LogUnreadable, LogUnparsed, RedisLost, FirewallFailing, StoreFailing}

// A ReceiverKind is the form in which a receiver takes alerts.
type ReceiverKind string

// The kinds of receiver.
const (
	Webhook      ReceiverKind = "webhook"
	Slack        ReceiverKind = "slack"
	Alertmanager ReceiverKind = "alertmanager"
	Mail         ReceiverKind = "mail server"
)

// A Receiver is where alerts go. Its URL is a secret. That of Mail has only the host, since Settings.Mail has the rest.
type Receiver struct {
	Kind ReceiverKind
	URL  string
}
