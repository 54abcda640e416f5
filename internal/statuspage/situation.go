package statuspage

import (
	"fmt"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/english"
	"github.com/edgeban/edgeban/internal/explain"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/traffic"
)

const (
	// lately is how long a ban by a jail shows that abuse is going on.
	lately = 2 * time.Minute
	// Refusals count from manyRefusals in a minute, which earns one client a ban, if they are one in refusalShare of all requests.
	manyRefusals, refusalShare = 30, 100
	// From manyRequests in a minute, surgeFactor times the usual is a surge, and heavyShare percent make a client heavy.
	manyRequests, surgeFactor, heavyShare = 600, 3, 25
	minutesShown, sendersShown            = 10, 5
	senderWindow                          = 5 * time.Minute
)

// A situation answers whether abuse is going on, who sends it, and what to do.
type situation struct {
	// Signs say why it is, and are empty if it is not.
	Signs []string
	// Quiet says what there is to say otherwise.
	Quiet string
	Steps []explain.Step
	// Minutes has the latest first, and Busiest is the most requests in one.
	Minutes []minute
	Busiest uint64
	Senders []senders
	// Uncounted says why there is no traffic to show.
	Uncounted string
}

type minute struct {
	traffic.Minute
	Bans int
}

type senders struct {
	Title string
	// Searchable rows name clients.
	Searchable bool
	traffic.Report
}

func (p *page) assess(v *view) (s situation) {
	last, err := p.Top(traffic.Query{By: traffic.Client, Window: time.Minute, Rows: 1})
	if err != nil {
		s.Uncounted = err.Error()
	}
	minutes := p.Minutes(v.Now)
	for _, m := range slices.Backward(minutes[len(minutes)-minutesShown:]) {
		s.Minutes = append(s.Minutes, minute{m, v.bansBetween(m.From, m.From.Add(time.Minute))})
		s.Busiest = max(s.Busiest, m.Requests)
	}
	s.Senders = p.findSenders()

	s.noteBans(v)
	s.noteTraffic(last.Total, minutes)
	if v.Crowd != nil && !v.Crowd.Until.IsZero() {
		s.Signs = append(s.Signs, fmt.Sprintf("There is a crowd, with %s here in the last minute.", english.Plural(v.Crowd.Addresses, "address")))
	}
	s.noteHeavySender(last)
	s.addSteps(v)
	return s
}

func (p *page) findSenders() (all []senders) {
	for _, by := range []struct {
		traffic.Dimension
		title string
	}{{traffic.Client, "Client"}, {traffic.Network, "Network"}, {traffic.Path, "Path"}, {traffic.Agent, "User agent"}} {
		if report, _ := p.Top(traffic.Query{By: by.Dimension, Window: senderWindow, Rows: sendersShown}); len(report.Rows) > 0 {
			all = append(all, senders{by.title, by.Dimension == traffic.Client || by.Dimension == traffic.Network, report})
		}
	}
	return all
}

func (s *situation) noteBans(v *view) {
	verb := "have banned"
	if v.Suspended != "" {
		verb = "would have banned"
	}
	since := v.Now.Add(-lately)
	switch n := v.bansBetween(since, v.Now.Add(time.Minute)); {
	case n > 0:
		s.Signs = append(s.Signs, fmt.Sprintf("Jails %s %s in the last 2 minutes, and %d in the 2 before. The last was %s ago.",
			verb, english.Plural(n, "client"), v.bansBetween(since.Add(-lately), since), between(v.lastBan, v.Now)))
	case v.lastBan.IsZero():
		s.Quiet = fmt.Sprintf("Jails %s nobody in the last day.", verb)
	default:
		s.Quiet = fmt.Sprintf("Jails %s nobody for %s.", verb, between(v.lastBan, v.Now))
	}
}

func (s *situation) noteTraffic(last traffic.Count, minutes []traffic.Minute) {
	if last.Refused >= manyRefusals && last.Refused*refusalShare >= last.Requests {
		s.Signs = append(s.Signs, fmt.Sprintf("nginx has refused %d of the last minute's %d requests.", last.Refused, last.Requests))
	}
	// The quietest whole minute is the measure, since an attack may have filled most. The first may be cut short by a start.
	var earlier []uint64
	for _, m := range minutes[:len(minutes)-2] {
		if m.Requests > 0 {
			earlier = append(earlier, m.Requests)
		}
	}
	if len(earlier) < 2 {
		return
	}
	if usual := slices.Min(earlier[1:]); last.Requests >= manyRequests && last.Requests >= surgeFactor*usual {
		s.Signs = append(s.Signs, fmt.Sprintf("The last minute has had %d requests, and an earlier one only %d.", last.Requests, usual))
	}
}

func (s *situation) noteHeavySender(last traffic.Report) {
	if len(last.Rows) == 0 {
		return
	}
	top := last.Rows[0]
	if share := top.ShareOf(last.Total); top.Note == "" && top.Key != traffic.Unknown && top.Requests >= manyRequests && share >= heavyShare {
		s.Signs = append(s.Signs, fmt.Sprintf("%s has sent %.0f%% of the last minute's requests, and is not banned.", top.Key, share))
		s.add("If "+top.Key+" is no proxy or customer of yours, ban it", "ban "+top.Key+" --for 1h")
	}
}

func (s *situation) add(purpose, arguments string) {
	if !slices.ContainsFunc(s.Steps, func(other explain.Step) bool { return other.Arguments == arguments }) {
		s.Steps = append(s.Steps, explain.Step{Purpose: purpose, Arguments: arguments})
	}
}

// firstLooks has the step for each alert that no problem's message gives.
var firstLooks = map[alert.Name]explain.Step{
	alert.BanSpike:       {Purpose: "See who was banned, and why", Arguments: "history --since 15m"},
	alert.RepeatOffender: {Purpose: "See who was banned, and why", Arguments: "history --since 15m"},
	alert.LoginSpike:     {Purpose: "See which logins are locked", Arguments: "locks"},
	alert.RouteRefusing:  {Purpose: "Watch who sends most", Arguments: "top"},
	alert.Crowd:          {Purpose: "See where the crowd comes from", Arguments: "top --by network"},
}

func (s *situation) addSteps(v *view) {
	switch {
	case v.Mode == registry.Observe:
		s.add("Enforce bans again", "mode normal")
	case v.Mode == registry.Attack && len(s.Signs) == 0:
		s.add("End the attack mode early", "mode normal")
	case v.Mode != registry.Attack && len(s.Signs) > 0 && !v.DryRun:
		s.add("If the site suffers, tighten every limit for a while", "mode attack --for 30m")
	}
	for _, a := range v.Alerts {
		if step, has := firstLooks[a.Name]; has {
			s.add(step.Purpose, step.Arguments)
		}
	}
	if len(v.Problems) > 0 {
		s.add("After you have fixed a problem, check", "status")
	}
	if len(s.Signs) > 0 && v.Suspended == "" {
		s.add("If customers are being banned, suspend all bans", "mode observe --for 30m")
	}
	if len(s.Steps) == 0 && s.Uncounted == "" {
		s.add("Watch who sends most", "top")
	}
}
