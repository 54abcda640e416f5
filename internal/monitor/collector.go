package monitor

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/cluster"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/parse"
)

// statusCollector reads metrics off the daemon's status at each scrape.
type statusCollector struct{ *Monitor }

// Describe sends nothing, which registers the collector as unchecked.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (c statusCollector) Collect(out chan<- prometheus.Metric) {
	// labels are pairs of name and value.
	emit := func(name, help string, value float64, labels ...string) {
		kind := prometheus.GaugeValue
		constant := prometheus.Labels{}
		if strings.HasSuffix(name, "_total") {
			kind = prometheus.CounterValue
		}
		for i := 0; i < len(labels); i += 2 {
			constant[labels[i]] = strings.ToValidUTF8(labels[i+1], "?")
		}
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, constant), kind, value)
	}
	now := clock.Now()
	found := c.inspect(now)
	status := c.statusFrom(found, now)

	emit("edgeban_build_info", "The running version.", 1, "version", status.Version)
	emit("edgeban_bans_active", "Clients with an enforced ban in force.", float64(status.Bans))
	emit("edgeban_ban_leaks_total", "Requests that were served to banned clients.", float64(status.Leaks))
	emit("edgeban_firewall_errors_total", "Failed writes to nftables.", float64(found.firewall.Failures))
	emit("edgeban_firewall_repairs_total", "Times that the nftables table was found changed and was restored.", float64(found.firewall.Repairs))
	for _, j := range status.Jails {
		emit("edgeban_strikes_total", "Strikes counted on this host.", float64(j.Strikes), "jail", j.Name)
		emit("edgeban_filter_timeouts_total", "Lines on which a filter ran out of time.", float64(j.Timeouts), "jail", j.Name)
		emit("edgeban_clients_tracked", "Clients that a jail has counted since the start, and still remembers.", float64(j.Clients), "jail", j.Name)
	}
	refusals := func(name, help, label, value string, r parse.Refusals) {
		for code, n := range map[string]uint64{"401": r.Unauthorized, "403": r.Forbidden, "429": r.TooMany} {
			emit(name, help, float64(n), label, value, "status", code)
		}
	}
	for _, r := range status.Routes {
		for outcome, n := range map[string]uint64{"allowed": r.Allowed, "refused": r.Refused, "denied": r.Denied, "failed": r.Failed} {
			emit("edgeban_requests_total", "Requests to the proxy.", float64(n), "route", r.Name, "outcome", outcome)
		}
		emit("edgeban_failed_logins_total", "Answers with a route's failure status.", float64(r.FailedLogins), "route", r.Name)
		refusals("edgeban_responses_total", "Answers through the proxy with status 401, 403 or 429.", "route", r.Name, r.Refusals)
	}
	for _, log := range status.Logs {
		refusals("edgeban_log_responses_total", "Logged answers with status 401, 403 or 429.", "path", log.Path, log.Refusals)
		emit("edgeban_log_lines_total", "Lines read, understood or not.", float64(log.Lines), "path", log.Path)
		emit("edgeban_log_unparsed_total", "Lines that were not understood, or were too long.", float64(log.Unparsed), "path", log.Path)
		emit("edgeban_log_lag_bytes", "Bytes written but not read yet.", float64(log.Lag), "path", log.Path)
	}
	if c := status.Cluster; c != nil {
		emit("edgeban_cluster_connected", "Whether this host is in step with Redis.", oneIf(c.Connected))
		emit("edgeban_cluster_clock_offset_seconds", "How far this host's clock is ahead of Redis's.", c.Offset)
		emit("edgeban_cluster_queued", "Records and strikes that wait for Redis.", float64(c.Queued))
		emit("edgeban_cluster_resyncs_total", "Times that the ban list was compared with Redis.", float64(c.Resyncs))
		for outcome, n := range map[string]uint64{"sent": c.StrikesSent, "received": c.StrikesHeard, "dropped": c.StrikesDropped} {
			emit("edgeban_cluster_strikes_total", "Strikes shared between hosts.", float64(n), "outcome", outcome)
		}
		for _, why := range cluster.Rejections {
			emit("edgeban_cluster_refused_total", "Messages and stored records that were not believed.", float64(c.Refused[why]), "reason", string(why))
		}
	}
	collectRules(emit, status)
	problems := map[health.Kind]int{}
	for _, p := range status.Problems {
		problems[p.Kind]++
	}
	for _, kind := range health.Kinds {
		emit("edgeban_problems", "Problems that status shows now.", float64(problems[kind]), "kind", string(kind))
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func collectRules(emit func(name, help string, value float64, labels ...string), status control.Status) {
	for _, r := range status.Rules {
		emit("edgeban_rule_matches_total", "Requests that a rule has matched, in a dry run too.", float64(r.Matched), "rule", r.Name, "action", string(r.Action))
		emit("edgeban_rule_refusals_total", "Requests that a rule has refused or challenged.", float64(r.Refused), "rule", r.Name)
		emit("edgeban_rule_packets_total", "Packets that a rule has matched in the kernel.", float64(r.Packets), "rule", r.Name)
	}
	for _, list := range status.Lists {
		emit("edgeban_list_entries", "Entries of a list.", float64(list.Entries), "list", list.Name)
		emit("edgeban_list_protected_entries", "Entries of a list with addresses that are never banned.", float64(list.Protected), "list", list.Name)
		emit("edgeban_list_updated_timestamp_seconds", "When a list was last read, or zero.", float64(max(list.Updated.Unix(), 0)), "list", list.Name)
	}
	emit("edgeban_pass_challenges_total", "Challenges that rules and jails have set.", float64(status.Challenges))
	emit("edgeban_passes_total", "Right answers to those.", float64(status.Passes))
	if c := status.Crowd; c != nil {
		emit("edgeban_crowd", "Whether there is a crowd.", oneIf(!c.Until.IsZero()))
		emit("edgeban_crowd_addresses", "Addresses that this host has seen in the last minute.", float64(c.Addresses))
	}
}
