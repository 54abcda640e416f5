package main

import (
	"fmt"
	"strings"

	"github.com/edgeban/edgeban/internal/advice"
	"github.com/edgeban/edgeban/internal/english"
)

// This file prints what advise has found.

func printFullAdvice(p *printer, a fullAdvice, rows int) {
	p.linef("%s from %s to %s.", english.Plural(a.Requests, "request"), showTime(a.From), showTime(a.To))
	p.linef("Ordinary visitors: %d of %s.", a.Visitors, english.Plural(a.Addresses, "address"))
	if a.Site != nil {
		printLimits(p, a.Advice, rows)
	}
	printIdleJails(p, a.Jails)
	printGroups(p, a.Advice)
}

func printLimits(p *printer, a advice.Advice, rows int) {
	p.row()
	exception := ""
	if a.Login != nil && a.Login.Visitors() > 0 {
		exception = fmt.Sprintf(", except %d with more logins than a person needs", a.Login.Visitors())
	}
	p.linef("These limits refuse none of those visitors%s. Put them in nginx's http block, and run nginx -t:", exception)
	p.row()
	printToPaste(p, a.Nginx)
	p.linef("Leave out limit_req_status if that block has one. A server or location with a limit_req of its own inherits none of these.")
	p.linef("To watch them first, add: limit_req_dry_run on;")

	p.row()
	p.linef("THE SITE")
	printProposal(p, a.Site, "request", rows)
	p.row()
	if a.Login == nil {
		p.linef("LOGINS")
		p.linef("The log has no POST to a login path that a limit can cover. If the site has a login, name it with --login.")
		return
	}
	p.linef("LOGINS at %s", strings.Join(a.Login.Paths, " "))
	printProposal(p, a.Login, "attempt", rows)
	if a.Login.Guesses > 0 {
		p.linef("%d attempts pass it, from %s that did little else. If those are guesses, they take a lockout by account: see edgeban init --route %s",
			a.Login.Guesses, english.Plural(a.Login.Guessers, "address"), a.Login.Paths[0])
	}
}

func printToPaste(p *printer, lines []string) {
	for _, line := range lines {
		p.linef("    %s", line)
	}
	p.row()
}

func printProposal(p *printer, proposal *advice.Proposal, noun string, rows int) {
	if proposal.Busiest != "" {
		p.linef("The busiest visitor, %s, needs a burst of %d.", proposal.Busiest, proposal.Need)
	}
	if proposal.Fastest != "" {
		p.linef("The rate makes room for %s, with %s in %d s.", proposal.Fastest, english.Plural(proposal.Pace, noun), proposal.Window)
	}
	printForecast(p, proposal.Forecast, noun, rows)
}

func describeForecast(f advice.Forecast, noun string) string {
	text := fmt.Sprintf("%s with a burst of %d would have refused", f.Rate, f.Burst)
	if f.Refused == 0 {
		return fmt.Sprintf("%s none of %s.", text, english.Plural(f.Requests, noun))
	}
	text += fmt.Sprintf(" %d of %s, from %s.", f.Refused, english.Plural(f.Requests, noun), english.Plural(len(f.Hits), "address"))
	if n := f.Visitors(); n > 0 {
		text += fmt.Sprintf(" Ordinary visitors among those: %d.", n)
	}
	return text
}

func printForecast(p *printer, f advice.Forecast, noun string, rows int) {
	p.row(describeForecast(f, noun))
	if len(f.Hits) == 0 {
		return
	}
	printTable(p, f.Hits[:min(len(f.Hits), rows)], []string{"CLIENT", strings.ToUpper(noun) + "S", "REFUSED", "LOOKS LIKE"}, func(h advice.Hit) []string {
		return []string{h.Client, fmt.Sprint(h.Requests), fmt.Sprint(h.Refused), h.Note}
	})
	if more := len(f.Hits) - rows; more > 0 {
		p.linef("... and %d more: raise --limit", more)
	}
}

func printIdleJails(p *printer, jails []idleJail) {
	p.row()
	p.linef("JAILS")
	if len(jails) == 0 {
		p.linef("No jail that is off would have banned anybody.")
		return
	}
	for _, j := range jails {
		state, setting := "is off", "enabled = true"
		if j.Enabled {
			state, setting = "only observes", "enforce = drop"
		}
		examples := strings.Join(j.Clients[:min(len(j.Clients), 3)], ", ")
		p.linef("%s %s, and would have banned %s, such as %s.", j.Name, state, english.Plural(len(j.Clients), "client"), examples)
		if j.Browsers > 0 {
			p.linef("  Ordinary visitors among those: %d. Leave it as it is, or raise its maxretry.", j.Browsers)
		} else {
			p.linef("  To see whom, give the same files to edgeban replay --jail %s. Then set %s under [%[1]s] in jail.local.", j.Name, setting)
		}
	}
}

func printGroups(p *printer, a advice.Advice) {
	p.row()
	p.linef("WHAT NO LIMIT ON AN ADDRESS STOPS")
	if len(a.Groups) == 0 {
		p.linef("No network or user agent stands out.")
		return
	}
	p.linef("Rules go in /etc/edgeban/rules.d/30-advised.conf, and need the gate: see rules.md in the manual.")
	p.row()
	for _, g := range a.Groups {
		p.linef("%s %s: %s (%.0f%%) from %s; %s.", g.By, g.Key, english.Plural(g.Requests, "request"), 100*float64(g.Requests)/float64(a.Requests), english.Plural(g.Addresses, "address"), g.Note)
		if len(g.Rule) > 0 {
			p.row()
		}
		printToPaste(p, g.Rule)
	}
}

func printDoubts(p *printer, doubts []string) {
	for _, doubt := range doubts {
		p.remarkf("warning: %s", doubt)
	}
}
