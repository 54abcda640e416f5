package control

import (
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/cluster"
	"github.com/edgeban/edgeban/internal/crowd"
	"github.com/edgeban/edgeban/internal/findings"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/proxy"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/rules"
	"github.com/edgeban/edgeban/internal/store"
	"github.com/edgeban/edgeban/internal/traffic"
)

// What the daemon can be asked.
const (
	GetStatus Endpoint[None, Status]                  = "/status"
	List      Endpoint[ListRequest, []Entry]          = "/list"
	Explain   Endpoint[string, Explanation]           = "/explain"
	Ban       Endpoint[BanRequest, Outcome]           = "/ban"
	Unban     Endpoint[BanRequest, Outcome]           = "/unban"
	Allow     Endpoint[BanRequest, Outcome]           = "/allow"
	Unlock    Endpoint[[]string, Unlocked]            = "/unlock"
	UnlockAny Endpoint[string, Unlocked]              = "/unlock-any"
	Locks     Endpoint[[]string, LockList]            = "/locks"
	Reload    Endpoint[None, Outcome]                 = "/reload"
	GetJail   Endpoint[string, JailDetail]            = "/jail"
	Import    Endpoint[[]ImportedBan, Outcome]        = "/import"
	Top       Endpoint[traffic.Query, traffic.Report] = "/top"
	Findings  Endpoint[None, findings.Report]         = "/findings"

	AddKeys   Endpoint[[]NewKey, KeysAdded]           = "/keys/add"
	ChangeKey Endpoint[KeyChange, Outcome]            = "/keys/change"
	ListKeys  Endpoint[None, []KeyStatus]             = "/keys/list"
	SetTier   Endpoint[TierChange, Outcome]           = "/tiers/set"
	ListTiers Endpoint[None, []TierStatus]            = "/tiers/list"
	SetMode   Endpoint[ModeChange, Outcome]           = "/mode"
	History   Endpoint[HistoryRequest, []store.Event] = "/history"
	TestAlert Endpoint[None, Outcome]                 = "/alert"
)

// None is a request that needs no words.
type None struct{}

// Status is the daemon's health.
type Status struct {
	Version string    `json:"version"`
	Node    string    `json:"node"`
	Started time.Time `json:"started"`
	DryRun  bool      `json:"dry_run"`
	// ModeUntil is absent in the normal mode.
	Mode      registry.ModeName `json:"mode"`
	ModeUntil time.Time         `json:"mode_until,omitzero"`
	// Bans counts the clients with an enforced ban in force, and Observed the further ones that an observing jail would ban.
	Bans     int `json:"bans"`
	Observed int `json:"observed"`
	// JailBans has the bans of each jail, observed ones too. It includes manual, and the jails of other hosts.
	JailBans map[string]int      `json:"bans_by_jail"`
	Leaks    uint64              `json:"leaks"`
	Jails    []JailStatus        `json:"jails"`
	Logs     []LogStatus         `json:"logs"`
	Routes   []proxy.RouteStatus `json:"routes"`
	rules.Status
	// Crowd is absent if nobody watches for one, and Gate if there is none.
	Crowd *crowd.Status `json:"crowd,omitempty"`
	Gate  *GateStatus   `json:"gate,omitempty"`
	// Cluster is absent on a host without Redis.
	Cluster  *cluster.Status  `json:"cluster,omitempty"`
	Healthy  bool             `json:"healthy"`
	Problems []health.Problem `json:"problems"`
	// Alerts are those that fire.
	Alerts alert.Active `json:"alerts"`
}

// Suspension names what keeps bans from biting, or is empty if they do.
func Suspension(dryRun bool, mode registry.ModeName) string {
	switch {
	case dryRun:
		return "this is a dry run"
	case mode == registry.Observe:
		return "the mode is observe"
	}
	return ""
}

// A GateStatus says what the gate costs.
type GateStatus struct {
	// WhyAll is why nginx asks about every request. It is absent while that asks only about the networks with bans.
	WhyAll string `json:"asks_all_because,omitempty"`
}

// A JailStatus adds the bans in force to what a jail has counted.
type JailStatus struct {
	jail.Status
	Bans int `json:"bans"`
}

// A JailDetail is what fail2ban-client shows of a jail.
type JailDetail struct {
	// Window, Strikes and BanTime are its findtime, and the maxretry and bantime of its first rung.
	Window  time.Duration `json:"window"`
	Strikes int           `json:"strikes"`
	BanTime time.Duration `json:"bantime"`
	Logs    []string      `json:"logs"`
	// Failing counts the clients with strikes and no ban, and TotalBans the bans since the start.
	Failing   int `json:"failing"`
	TotalBans int `json:"total_bans"`
	// Bans are those in force, in the order of their ends.
	Bans []Entry `json:"bans"`
}

// An ImportedBan is one of fail2ban's.
type ImportedBan struct {
	Client string    `json:"client"`
	Jail   string    `json:"jail"`
	At     time.Time `json:"at"`
	Until  time.Time `json:"until"`
}

// A LogStatus adds the bytes not yet read to the lines that were.
type LogStatus struct {
	pipeline.LogStatus
	Lag int64 `json:"lag_bytes"`
}

// A ListRequest chooses what to list. The default is the enforced bans.
type ListRequest struct {
	Observed   bool   `json:"observed"`
	Exemptions bool   `json:"exemptions"`
	Jail       string `json:"jail"`
}

// An Entry is a record of the ledger as operators see it.
type Entry struct {
	Kind   banner.Kind `json:"kind"`
	Client string      `json:"client"`
	Jail   string      `json:"jail,omitempty"`
	At     time.Time   `json:"at"`
	// Until is null for what does not end.
	Until    *time.Time         `json:"until"`
	Node     string             `json:"node"`
	User     string             `json:"user,omitempty"`
	Reason   string             `json:"reason,omitempty"`
	Ports    banner.Ports       `json:"ports,omitempty"`
	Enforce  banner.Enforcement `json:"enforce,omitempty"`
	Offences int                `json:"offences,omitempty"`
	// Lines are the last that earned a ban. Only Explain gives them.
	Lines []string `json:"lines,omitempty"`
}

// EntryOf shows a record.
func EntryOf(r banner.Record) Entry {
	e := Entry{
		Kind: r.Kind, Client: client.Name(r.Client), Jail: r.Jail, At: r.At.UTC().Truncate(time.Second),
		Node: r.Node, User: r.User, Reason: r.Reason, Ports: r.Ports, Enforce: r.Enforce, Offences: r.Offences,
	}
	if !r.Permanent() && !r.Until.IsZero() {
		e.Until = new(r.Until.UTC().Truncate(time.Second))
	}
	return e
}

// An Explanation says why a client is or is not banned.
type Explanation struct {
	Client string `json:"client"`
	Banned bool   `json:"banned"`
	// Suspended says why nothing is enforced, if so. The other fields then say what would be.
	Suspended string `json:"suspended,omitempty"`
	// Node is the host that answers.
	Node string `json:"node,omitempty"`
	// BannedWithin counts the banned clients inside a prefix, and Omitted their records that did not fit.
	BannedWithin int `json:"banned_within,omitempty"`
	Omitted      int `json:"omitted,omitempty"`
	// Challenged is true under a ban that a pass lifts, which does not count for Banned.
	Challenged bool `json:"challenged,omitempty"`
	// Rules are those that can match its requests.
	Rules []rules.Match `json:"rules,omitempty"`
	// Spared is why the client cannot be banned, if so.
	Spared string `json:"spared,omitempty"`
	// Current has the records in force that touch the client, and Past those still remembered.
	Current []Entry      `json:"current"`
	Past    []Entry      `json:"past"`
	Counts  []jail.Count `json:"counts"`
	LockList
	// LockoutKeys are those by which the proxy may refuse the client without a ban.
	LockoutKeys []string `json:"lockout_keys,omitempty"`
}

// A BanRequest is an operator's ban, unban or exemption.
type BanRequest struct {
	Clients []string      `json:"clients"`
	All     bool          `json:"all"`
	For     time.Duration `json:"for"`
	Ports   string        `json:"ports"`
	Reason  string        `json:"reason"`
	Force   bool          `json:"force"`
	// Jail is empty, or the one jail to ban in, on its terms, or to unban in.
	Jail string `json:"jail,omitempty"`
	// Shown is the most entries that the outcome is to have, or zero for all.
	Shown int `json:"shown"`
	// Operator is the address that the operator is logged in from, if known.
	Operator string `json:"operator"`
}

// A ModeChange is an operator's switch for the whole cluster.
type ModeChange struct {
	Mode   registry.ModeName `json:"mode"`
	For    time.Duration     `json:"for"`
	Reason string            `json:"reason"`
}

// A HistoryRequest chooses events of the audit trail. Client may be empty, or an account.
type HistoryRequest struct {
	Client string    `json:"client"`
	Since  time.Time `json:"since"`
	Most   int       `json:"most"`
}

// An Outcome says what became of an operator's change. It is a failure if there are any Failures.
type Outcome struct {
	// Count includes the entries that Done leaves out.
	Count    int      `json:"count"`
	Done     []Entry  `json:"done"`
	Notes    []string `json:"notes"`
	Failures []string `json:"failures"`
	// NotBanned names the clients in Done whose unban found no ban to lift. It is filled only if Shown limits Done.
	NotBanned []string `json:"not_banned,omitempty"`
}
