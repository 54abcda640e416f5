// Package health names what is wrong with a running daemon, so that each problem shows in
// status, in a metric and once in the log.
package health

import "log/slog"

// A Kind is a class of problem. It is a metric label, so the set is fixed.
type Kind string

// The kinds of problem.
const (
	LogMissing    Kind = "log_missing"
	LogUnreadable Kind = "log_unreadable"
	LogUnparsed   Kind = "log_unparsed"
	LogMismatch   Kind = "log_mismatch"
	LogGap        Kind = "log_gap"
	NoWitness     Kind = "no_witness"
	NoClient      Kind = "no_client"
	BanLeak       Kind = "ban_leak"
	TableFull     Kind = "table_full"
	Firewall      Kind = "firewall"
	Repaired      Kind = "firewall_repaired"
	Store         Kind = "store"
	Reload        Kind = "reload"
	Host          Kind = "host"
	Alone         Kind = "cluster_alone"
	Refused       Kind = "cluster_refused"
	DuplicateName Kind = "cluster_name"
	Clock         Kind = "clock"
	Upstream      Kind = "upstream"
	JailSkipped   Kind = "jail_skipped"
	Verifier      Kind = "verifier"
	Suspended     Kind = "suspended"
	Alert         Kind = "alert"
	LogLate       Kind = "log_late"
	SharedLimit   Kind = "shared_limit"
	NoRoute       Kind = "no_route"
	Eviction      Kind = "cluster_eviction"
	FilterSlow    Kind = "filter_slow"
	LogRefused    Kind = "log_refused"
	Unresolved    Kind = "name_unresolved"
	Action        Kind = "action"
	Mail          Kind = "mail"
	Template      Kind = "template"
	LoginSigns    Kind = "login_unrecognised"
	List          Kind = "list"
	Gate          Kind = "gate"
	Inspection    Kind = "inspection"
	HostLost      Kind = "cluster_host_lost"
)

// Kinds lists them all, so that a metric exists before its first problem.
var Kinds = []Kind{
	LogMissing, LogUnreadable, LogUnparsed, LogMismatch, LogGap, NoWitness, NoClient, BanLeak,
	TableFull, Firewall, Repaired, Store, Reload, Host, Alone, Refused, DuplicateName, Clock, Upstream, JailSkipped,
	Verifier, Suspended, Alert, LogLate, SharedLimit, NoRoute, Eviction, FilterSlow, LogRefused, Unresolved, Action, Mail,
	Template, LoginSigns, List, Gate, HostLost, Inspection,
}

// A Problem is one thing that is wrong now. Its message says what to do.
type Problem struct {
	Kind Kind `json:"kind"`
	// Subject tells problems of one kind apart: a path or a jail.
	Subject string `json:"subject,omitempty"`
	Message string `json:"message"`
}

// A ProblemLog logs each problem when it appears and when it goes. It is not safe for concurrent use.
type ProblemLog struct {
	Log  *slog.Logger
	open map[Problem]bool // without their messages, which hold changing counts
}

// Update takes all the problems that there are now.
func (j *ProblemLog) Update(problems []Problem) {
	open := make(map[Problem]bool, len(problems))
	for _, p := range problems {
		key := Problem{Kind: p.Kind, Subject: p.Subject}
		if !j.open[key] && !open[key] {
			j.Log.Warn(p.Message, "problem", p.Kind)
		}
		open[key] = true
	}
	for key := range j.open {
		if !open[key] {
			j.Log.Info("problem cleared", "problem", key.Kind, "subject", key.Subject)
		}
	}
	j.open = open
}
