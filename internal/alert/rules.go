package alert

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/health"
)

// A Report is what one host has seen in the last window. It holds no text of a client's, since alerts leave the house.
type Report struct {
	Node string `json:"node"`
	// Each host hears of all bans, but sees only its own logins and requests.
	Bans      Level            `json:"bans"`
	Repeaters float64          `json:"repeaters"`
	Repeater  string           `json:"repeater,omitempty"`
	Logins    Level            `json:"logins"`
	Routes    map[string]Share `json:"routes,omitempty"`
	Problems  []health.Kind    `json:"problems,omitempty"`
	// Crowd has the addresses in a minute by which the host has seen one. It is nil if there is none.
	Crowd *Level `json:"crowd,omitempty"`
	// Told has the alerts that the host raised while it was alone, and will resolve itself.
	Told []ID `json:"told,omitempty"`
}

// A Share is a route's requests, and the refused ones among them.
type Share struct {
	Requests float64 `json:"requests"`
	Refused  float64 `json:"refused"`
}

// A finding is one measure against the threshold at which it is an alert.
type finding struct {
	ID
	value, threshold float64
	summary          string
}

// A faultAlert is an alert that stands for problems.
type faultAlert struct {
	name    Name
	kinds   []health.Kind
	summary string
}

// isFault is true of the alerts for faults, which a restart or a log rotation causes or hides for a moment.
func (k ID) isFault() bool {
	return slices.ContainsFunc(faultAlerts, func(t faultAlert) bool { return t.name == k.Name })
}

var faultAlerts = []faultAlert{
	{BansLeaking, []health.Kind{health.BanLeak}, "banned clients are being served"},
	{LogUnreadable, []health.Kind{health.LogMissing, health.LogUnreadable}, "a log is missing or cannot be read"},
	{LogUnparsed, []health.Kind{health.LogUnparsed, health.LogMismatch}, "a log is not understood"},
	{RedisLost, []health.Kind{health.Alone}, "edgeban is out of touch with Redis"},
	{FirewallFailing, []health.Kind{health.Firewall}, "bans do not reach the kernel"},
	{StoreFailing, []health.Kind{health.Store}, "the state cannot be written, or was damaged"},
}

// judge turns the reports of all hosts into at most one finding for each alert.
func judge(settings Settings, reports []Report) (findings []finding) {
	all := total(reports)
	window := duration.Format(settings.Window)
	spike := func(name Name, what string, level Level, floor int) finding {
		return finding{ID: ID{Name: name}, value: level.Now, threshold: max(float64(floor), settings.Factor*level.Usual),
			summary: fmt.Sprintf("%.0f %s in %s, where %.0f are usual", level.Now, what, window, level.Usual)}
	}
	findings = append(findings,
		spike(BanSpike, "bans", all.Bans, settings.BanFloor),
		spike(LoginSpike, "failed logins", all.Logins, settings.LoginFloor),
		finding{ID: ID{Name: RepeatOffender}, value: all.Repeaters, threshold: 1,
			summary: fmt.Sprintf("%.0f bans in %s of clients with %d or more offences, such as %s", all.Repeaters, window, settings.RepeatOffences, all.Repeater)},
	)
	for _, route := range slices.Sorted(maps.Keys(all.Routes)) {
		s := all.Routes[route]
		findings = append(findings, finding{ID: ID{RouteRefusing, route}, value: s.Refused, threshold: max(float64(settings.RefusedFloor), math.Floor(s.Requests*settings.RefusedShare)+1),
			summary: fmt.Sprintf("route %s refused %.0f of %.0f requests in %s", route, s.Refused, s.Requests, window)})
	}
	if all.Crowd != nil {
		findings = append(findings, finding{ID{Name: Crowd}, 1, 1, describeCrowd(*all.Crowd)})
	}
	for _, t := range faultAlerts {
		if nodes := nodesWith(reports, t.kinds); len(nodes) > 0 {
			findings = append(findings, finding{ID{Name: t.name}, 1, 1, fmt.Sprintf("%s on %s: see edgeban status there", t.summary, abridge(nodes))})
		}
	}
	return slices.DeleteFunc(findings, func(f finding) bool { return slices.Contains(settings.Disabled, f.Name) })
}

// describeCrowd has no numbers on a host that knows of the crowd from another, or from before a restart.
func describeCrowd(level Level) string {
	if level.Now == 0 {
		return "far more addresses are visiting than is usual"
	}
	return fmt.Sprintf("a crowd of %.0f addresses in a minute, where %.0f are usual", level.Now, level.Usual)
}

func total(reports []Report) Report {
	all := Report{Routes: map[string]Share{}}
	for _, r := range reports {
		all.Bans = Level{max(all.Bans.Now, r.Bans.Now), max(all.Bans.Usual, r.Bans.Usual)}
		all.Logins = Level{all.Logins.Now + r.Logins.Now, all.Logins.Usual + r.Logins.Usual}
		all.Repeaters = max(all.Repeaters, r.Repeaters)
		all.Repeater = cmp.Or(all.Repeater, r.Repeater)
		if r.Crowd != nil && (all.Crowd == nil || r.Crowd.Now > all.Crowd.Now) {
			all.Crowd = r.Crowd
		}
		for route, s := range r.Routes {
			all.Routes[route] = Share{all.Routes[route].Requests + s.Requests, all.Routes[route].Refused + s.Refused}
		}
	}
	return all
}

func nodesWith(reports []Report, kinds []health.Kind) (nodes []string) {
	for _, r := range reports {
		if slices.ContainsFunc(r.Problems, func(kind health.Kind) bool { return slices.Contains(kinds, kind) }) {
			nodes = append(nodes, r.Node)
		}
	}
	slices.Sort(nodes)
	return nodes
}

func abridge(nodes []string) string {
	const named = 5
	if len(nodes) > named {
		return fmt.Sprintf("%s and %d more", strings.Join(nodes[:named], ", "), len(nodes)-named)
	}
	return strings.Join(nodes, ", ")
}
