package main

import (
	"fmt"
	"time"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/rules"
)

// This file prints what status says of rules, lists and crowds.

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
			p.row(r.Name, string(r.Action), r.State(), fmt.Sprint(r.Matched), fmt.Sprint(r.Refused), fmt.Sprint(r.Packets))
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
