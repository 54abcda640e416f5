// Package ruleset reads rules.d: lists, and rules with their conditions.
package ruleset

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/guard/outside"
	"github.com/edgeban/edgeban/internal/guard/zone"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
	"github.com/edgeban/edgeban/internal/rules"
	"github.com/edgeban/edgeban/internal/rules/geo"
	"github.com/edgeban/edgeban/internal/rules/lists"
)

// Host is what rules can use.
type Host struct {
	Geo geo.Settings
	// Zone finds one of limit.d.
	Zone func(name string) (zone.Settings, error)
	// SeesRequests is true if there is a gate or a proxy.
	SeesRequests bool
}

type rulesReader struct {
	Host
	// defined has all lists, and used those that a rule names.
	defined, used []lists.Settings
}

// Read returns the rules in their order, and the lists that they need.
func Read(l *reader.Loader, host Host) (all []rules.Rule, used []lists.Settings) {
	doc := &ini.Document{Comment: ini.HashComment}
	l.AddLayers(doc, "rules")
	sections := l.SortByKind(withoutMisplaced(l, doc.Sections), "rule", "list")
	for _, s := range slices.Concat(sections["list"], sections["rule"]) {
		refuseNamesake(s)
	}
	r := &rulesReader{Host: host}
	for _, s := range sections["list"] {
		r.defined = append(r.defined, readList(s))
	}
	for _, s := range sections["rule"] {
		before := len(l.Mistakes)
		rule := r.readRule(s)
		if len(l.Mistakes) == before {
			r.judgeRule(s, rule, all)
			warnOfOrder(s, rule, all)
			all = append(all, rule)
		}
	}
	for _, s := range sections["list"] {
		if !slices.ContainsFunc(r.used, named(s.Name)) && len(l.Mistakes) == 0 {
			l.Warn(s.Own.Position, fmt.Sprintf("[%s] is not read, since no rule names it: add a rule with list = %s", s.Own.Name, s.Name))
		}
	}
	return all, r.used
}

var homes = map[string]string{"geo": "edgeban.conf", "crowd": "edgeban.conf", "pass": "edgeban.conf", "zone": "limit.d"}

func withoutMisplaced(l *reader.Loader, sections []*ini.Section) []*ini.Section {
	return slices.DeleteFunc(sections, func(s *ini.Section) bool {
		kind, _, _ := strings.Cut(strings.ToLower(s.Name), " ")
		if homes[kind] != "" {
			l.Mistake(s.Position, fmt.Sprintf("[%s] is not read here: move it to %s", s.Name, homes[kind]))
		}
		return homes[kind] != ""
	})
}

// refuseNamesake keeps two rules from becoming one with the conditions of both. Only a .local file amends.
func refuseNamesake(s reader.NamedSection) {
	for _, v := range s.Own.Values {
		if v.File != s.Own.File && !strings.EqualFold(filepath.Ext(v.File), ".local") {
			s.Mistake(v.Position, fmt.Sprintf("[%s] is in %s too: give one of them another name, or amend it in a .local file", s.Own.Name, s.Own.File))
			return
		}
	}
}

func named(name string) func(lists.Settings) bool {
	return func(list lists.Settings) bool { return strings.EqualFold(list.Name, name) }
}

const defaultRefresh = 12 * time.Hour

func readList(s reader.NamedSection) lists.Settings {
	list := lists.Settings{Name: s.Name, Refresh: defaultRefresh}
	reader.Key(s.Section, "source", &list.Source, func(text string) (string, error) { return parseSource(s.Loader, text) })
	reader.Key(s.Section, "refresh", &list.Refresh, duration.ParseWindow)
	s.RefuseUnknown()
	if s.Raw("source") == nil {
		s.Mistake(s.Own.Position, fmt.Sprintf("[%s] has no source: add source = /path/of/a/file, or an https address", s.Own.Name))
	}
	return list
}

// parseSource quotes no address, since that may hold a key.
func parseSource(l *reader.Loader, text string) (string, error) {
	scheme, _, isURL := strings.Cut(text, "://")
	switch {
	case len(strings.Fields(text)) > 1 && (isURL || strings.Contains(text, "\n")) || text == "":
		return "", errors.New("write one file or address, and give any other a list of its own")
	case !isURL || strings.EqualFold(scheme, "file"):
		return l.FullPath(strings.TrimPrefix(text, scheme+"://")), nil
	case !outside.IsConfidential(text):
		return "", errors.New("this is no https address, so anyone on the way could choose whom you refuse: begin it with https://")
	}
	return text, nil
}

func (r *rulesReader) readRule(s reader.NamedSection) rules.Rule {
	rule := rules.Rule{Name: s.Name, Action: rules.Limit}
	reader.Key(s.Section, "action", &rule.Action, value.OneOf(rules.Allow, rules.Challenge, rules.Deny, rules.Drop))
	reader.Key(s.Section, "dry_run", &rule.DryRun, value.Bool)
	reader.Key(s.Section, "zones", &rule.Zones, value.ListOf(r.zone))
	r.readConditions(s.Section, &rule)
	s.RefuseUnknown()
	return rule
}

// zone refuses those that need more than a look at the start of a request.
func (r *rulesReader) zone(name string) (zone.Settings, error) {
	z, err := r.Zone(name)
	key, _ := z.Key.Parse() // reported with the zone
	switch {
	case err != nil:
		return z, err
	case key.NeedsBody() || key.NeedsToken():
		return z, fmt.Errorf("[zone %s] counts by a field or a token, which only a route of the proxy can read", z.Name)
	case z.Connections > 0 || z.Bandwidth > 0 || z.Delay != nil:
		return z, fmt.Errorf("[zone %s] has connections, bandwidth or a delay, which only a route of the proxy can apply", z.Name)
	}
	return z, nil
}

// judgeRule finds what makes no sense in a rule whose keys are all valid.
func (r *rulesReader) judgeRule(s reader.NamedSection, rule rules.Rule, earlier []rules.Rule) {
	at, label := s.Own.Position, "["+s.Own.Name+"]"
	switch {
	case rule.Action == rules.Limit && !rule.HasZones():
		s.Mistake(at, label+" does nothing: add action = allow, challenge, deny or drop, or zones")
	case rule.Action.Refuses() && rule.HasZones():
		s.Mistake(s.At("zones"), "zones: a request that is refused meets no zone: remove the zones or the action")
	case rule.Action == rules.Drop && len(rule.Request) > 0:
		s.Mistake(s.At("action"), fmt.Sprintf("action: the kernel drops by address, and cannot test the %s: write action = deny", rule.Request[0].Field))
	case rule.Action == rules.Drop && len(rule.Addresses) == 0:
		s.Mistake(at, label+" would drop everyone: add address, list, country or asn")
	case rule.Action.Refuses() && takesAll(rule) && !slices.ContainsFunc(earlier, func(e rules.Rule) bool { return e.Action == rules.Allow }):
		s.Warn(at, label+" refuses every request: give it a condition, or put a rule with action = allow before it")
	case !r.SeesRequests && rule.Action != rules.Drop && (rule.Action != rules.Allow || len(rule.Request) > 0):
		s.Warn(at, label+" does nothing without the gate: add gate = 127.0.0.1:8430 to [listen], and its snippet to nginx")
	}
}

func warnOfOrder(s reader.NamedSection, rule rules.Rule, earlier []rules.Rule) {
	at, label := s.Own.Position, "["+s.Own.Name+"]"
	for _, e := range earlier {
		switch {
		case takesAll(e):
			s.Warn(at, fmt.Sprintf("%s is never reached, since [rule %s] before it takes every request: change their order", label, e.Name))
		case rule.Action == rules.Drop && e.Action == rules.Allow && !e.DryRun && len(e.Addresses) == 0 && len(e.Request) > 0:
			s.Warn(at, fmt.Sprintf("%s drops in the kernel, where [rule %s] cannot allow a request: put it before that rule, or write action = deny", label, e.Name))
		}
	}
}

func takesAll(rule rules.Rule) bool {
	return !rule.DryRun && len(rule.Addresses)+len(rule.Request)+len(rule.When)+len(rule.NotWhen) == 0
}
