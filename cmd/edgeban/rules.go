package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/rules"
)

// This file prints what status and explain say of rules, lists and crowds.

func printGateAndCrowd(p *printer, s control.Status) {
	if s.Gate != nil && s.Gate.WhyAll != "" {
		p.linef("nginx asks the gate about every request, since %s", s.Gate.WhyAll)
	}
	crowd := s.Crowd
	if crowd == nil {
		return
	}
	usual := "what is usual is still being learned"
	if crowd.Usual != nil {
		usual = fmt.Sprint(*crowd.Usual, " are usual")
	}
	state := "no crowd"
	if !crowd.Until.IsZero() {
		state = "a crowd, for another " + duration.Format(max(time.Until(crowd.Until), time.Second)) + " or more"
	}
	p.linef("%s: %d addresses in the last minute, and %s", state, crowd.Addresses, usual)
}

func printRules(p *printer, s rules.Status) {
	if len(s.Rules) > 0 {
		p.row("RULE", "ACTION", "STATE", "MATCHED", "REFUSED", "PACKETS")
		for _, r := range s.Rules {
			p.row(r.Name, string(r.Action), showState(r.Terms), fmt.Sprint(r.Matched), fmt.Sprint(r.Refused), fmt.Sprint(r.Packets))
		}
		p.row()
	}
	if len(s.Lists) > 0 {
		p.row("LIST", "ENTRIES", "PROTECTED", "UPDATED")
		for _, list := range s.Lists {
			updated := "never"
			if !list.Updated.IsZero() {
				updated = showTime(list.Updated)
			}
			p.row(list.Name, fmt.Sprint(list.Entries), fmt.Sprint(list.Protected), updated)
		}
		p.row()
	}
}

func showState(r rules.Terms) string {
	switch {
	case !r.InForce:
		return "waiting"
	case r.DryRun:
		return "dry run"
	}
	return "in force"
}

var verbs = map[rules.Action]string{rules.Allow: "allows", rules.Limit: "limits", rules.Challenge: "challenges", rules.Deny: "denies", rules.Drop: "drops"}

// lastWord is what the rule does that takes all the rest of a client's requests, unless it allows them or there is none.
func lastWord(matches []rules.Match) string {
	if len(matches) == 0 {
		return ""
	}
	last := matches[len(matches)-1]
	if !last.Decides() || last.Action == rules.Allow {
		return ""
	}
	return fmt.Sprintf("the rule %s %s it", last.Name, verbs[last.Action])
}

func printMatches(p *printer, matches []rules.Match) {
	if len(matches) > 0 {
		p.row()
		p.linef("Rules:")
	}
	for _, m := range matches {
		text := verbs[m.Action] + " it"
		if len(m.Fields) > 0 {
			text = fmt.Sprintf("%s some of its requests, by %s", verbs[m.Action], joinFields(m.Fields))
		}
		if len(m.Lists) > 0 {
			text += ", since it is in " + strings.Join(m.Lists, " and ")
		}
		p.linef("  %s (%s): %s", m.Name, showState(m.Terms), text)
	}
}

func joinFields(fields []rules.Field) string {
	var names []string
	for _, field := range fields {
		names = append(names, string(field))
	}
	return strings.Join(names, ", ")
}
