package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/guard/apikey"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/internal/guard/lockout"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/guard/zone"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/proxy"
	"github.com/edgeban/edgeban/internal/upstream"
)

// limits holds what routes can name.
type limits struct {
	*loader
	defaults *ini.Section
	zones    map[string]zone.Settings // by their names in lower case
	used     map[string]bool
}

// readRoutes reads limit.d.
func readRoutes(l *loader, c *Config) (routes []proxy.Route) {
	doc := &ini.Document{Comment: ini.HashComment}
	l.addLayers(doc, "limit")
	all := limits{l, doc.Section("DEFAULT"), map[string]zone.Settings{}, map[string]bool{}}
	sections := all.sort(doc, "zone", "route", "tier")
	c.Tiers = map[string]apikey.Tier{}
	for _, s := range sections["tier"] {
		c.Tiers[strings.ToLower(s.name)] = readTier(s)
	}
	for _, s := range sections["zone"] {
		all.zones[strings.ToLower(s.name)] = readZone(s)
	}
	var valid []route.Settings
	for _, s := range sections["route"] {
		s.defaults = all.defaults
		r := all.readRoute(s)
		if isOwnAddress(r.Upstream.URL, c.Listen.Proxy) {
			l.mistake(s.at("upstream"), "upstream: this is the proxy itself: name your application")
		}
		routes = append(routes, r)
		if len(l.mistakes) > 0 {
			continue
		}
		if err := route.Validate(append(valid, r.Settings)); err != nil {
			l.mistake(s.own.Position, err.Error())
		}
		valid = append(valid, r.Settings)
	}
	for _, s := range sections["zone"] {
		if !all.used[strings.ToLower(s.name)] {
			l.warn(s.own.Position, fmt.Sprintf("[%s] limits nothing: add it to the zones of a route", s.own.Name))
		}
	}
	if len(routes) > 0 && c.Listen.Proxy == "" {
		l.warn(sections["route"][0].own.Position, "routes take effect only in the proxy: add proxy = 127.0.0.1:8429 to [listen]")
	} else if len(routes) == 0 && c.Listen.Proxy != "" {
		l.warn(ini.Position{File: l.dir}, "the proxy has no routes, so it answers every request with 404: add some in limit.d")
	}
	return routes
}

// A namedSection is one such as [zone login], whose name is login.
type namedSection struct {
	*section
	name string
}

func (l limits) sort(doc *ini.Document, kinds ...string) map[string][]namedSection {
	sorted := map[string][]namedSection{}
	for _, own := range doc.Sections {
		kind, name, _ := strings.Cut(own.Name, " ")
		_, err := parseName(name)
		kind = strings.ToLower(kind)
		switch {
		case own == l.defaults:
		case !slices.Contains(kinds, kind):
			l.mistake(own.Position, fmt.Sprintf("unknown kind of section [%s]: %s", own.Name, suggest(kind, kinds)))
		case err != nil:
			l.mistake(own.Position, fmt.Sprintf("write [%s NAME]: %v", kind, err))
		default:
			sorted[kind] = append(sorted[kind], namedSection{&section{loader: l.loader, own: own}, name})
		}
	}
	return sorted
}

func readZone(s namedSection) zone.Settings {
	z := zone.Settings{Name: s.name, Key: "ip"}
	shared := true
	before := len(s.mistakes)
	read(s.section, "key", &z.Key, parseKey)
	read(s.section, "rate", &z.Rate, zone.ParseRate)
	read(s.section, "burst", &z.Burst, between(0, 1e9))
	read(s.section, "delay", &z.Delay, parseDelay)
	read(s.section, "algorithm", &z.Algorithm, oneOf(zone.TokenBucket, zone.FixedWindow, zone.SlidingLog, zone.SlidingCounter))
	read(s.section, "connections", &z.Connections, between(0, 1e9))
	read(s.section, "bandwidth", &z.Bandwidth, parseSize)
	read(s.section, "bandwidth_after", &z.BandwidthAfter, parseSize)
	read(s.section, "dry_run", &z.DryRun, parseBool)
	read(s.section, "shared", &shared, parseBool)
	z.Local = !shared
	s.refuseUnknown()
	if err := z.Validate(); err != nil && len(s.mistakes) == before {
		s.mistake(s.own.Position, fmt.Sprintf("[%s]: %v", s.own.Name, err))
	}
	return z
}

func (l limits) readRoute(s namedSection) proxy.Route {
	r := proxy.Route{Settings: route.Settings{Name: s.name}}
	read(s.section, "match", &r.Match, parseMatches)
	read(s.section, "upstream", &r.Upstream.URL, parseUpstream)
	read(s.section, "upstream_timeout", &r.Upstream.Timeout, duration.Parse)
	read(s.section, "upstream_ca_file", &r.Upstream.Authorities, secretFile(l.loader, func(content string) (string, error) {
		_, err := parseAuthorities(content)
		return content, err
	}))
	read(s.section, "pass_headers", &r.Upstream.PassHeaders, parseHeaderNames)
	read(s.section, "zones", &r.Zones, listOf(l.zone))
	read(s.section, "on_error", &r.OnError, oneOf(counter.Local, counter.Open, counter.Closed))
	read(s.section, "docs", &r.Docs, parseURL)
	read(s.section, "dry_run", &r.DryRun, parseBool)
	r.Lockout = readLockout(s.section)
	l.readCallers(s.section, &r.Settings)
	s.refuseUnknown()

	if s.value("upstream") == nil {
		s.mistake(s.own.Position, fmt.Sprintf("[%s] leads nowhere: add upstream = http://127.0.0.1:8000", s.own.Name))
	}
	if matches := s.value("match") != nil; matches == strings.EqualFold(s.name, "default") {
		s.mistake(s.at("match"), "every route needs a match, such as POST /login, but [route default] has none")
	}
	return r
}

func (l limits) zone(name string) (zone.Settings, error) {
	z, known := l.zones[strings.ToLower(name)]
	l.used[strings.ToLower(name)] = true
	if !known {
		return z, fmt.Errorf("there is no [zone %s]: %s", name, suggest(name, slices.Collect(maps.Keys(l.zones))))
	}
	return z, nil
}

func readLockout(s *section) *lockout.Settings {
	lockout := &lockout.Settings{Keys: []key.Spec{"ip"}, Failure: []int{401, 403}, Policy: detector.Policy{Window: time.Hour, Decay: duration.Day}}
	read(s, "lockout", &lockout.Policy.Ladder, parseLadder)
	read(s, "findtime", &lockout.Policy.Window, duration.ParseWindow)
	read(s, "lockout_key", &lockout.Keys, parseKeys)
	read(s, "challenge_after", &lockout.ChallengeAfter, between(0, 1000))
	read(s, "challenge_all_after", &lockout.ChallengeAllAfter, between(0, 1000))
	challengeKeys := lockout.Keys
	read(s, "challenge_key", &challengeKeys, parseKeys)
	if lockout.ChallengeAfter > 0 {
		lockout.ChallengeKeys = challengeKeys
	}
	read(s, "failure_status", &lockout.Failure, filter.ParseStatuses)
	read(s, "success_status", &lockout.Success, filter.ParseStatuses)
	readEscalation(s, &lockout.Policy, true)
	if lockout.Policy.Escalation != nil {
		lockout.Policy.Escalation.Max = cmp.Or(lockout.Policy.Escalation.Max, 7*duration.Day)
	}
	challenges := lockout.ChallengeAfter+lockout.ChallengeAllAfter > 0
	if s.value("lockout") == nil && !challenges && (s.value("failure_status") != nil || s.value("lockout_key") != nil) {
		lockout.Policy.Ladder = []detector.Rung{{Strikes: 5, Duration: time.Minute}, {Strikes: 10, Duration: 15 * time.Minute}, {Strikes: 20, Duration: time.Hour}}
	}
	if lockout.Policy.Ladder == nil {
		lockout.Keys = nil
		if !challenges {
			return nil
		}
	}
	return lockout
}

var spacedJoint = regexp.MustCompile(`\s*([+:])\s*`)

func parseKeys(text string) ([]key.Spec, error) {
	return listOf(parseKey)(spacedJoint.ReplaceAllString(text, "$1"))
}

func parseKey(text string) (key.Spec, error) {
	return key.Spec(text), key.Spec(text).Validate()
}

func parseMatches(text string) (matches []route.Match, err error) {
	for line := range strings.SplitSeq(text, "\n") {
		matches = append(matches, route.Match(line))
		err = cmp.Or(err, route.Match(line).Validate())
	}
	return matches, err
}

func parseDelay(text string) (*int, error) {
	if strings.EqualFold(text, "nodelay") {
		return nil, nil
	}
	n, err := between(0, 1e9)(text)
	return &n, err
}

func parseHeaderNames(text string) (string, error) {
	names, err := listOf(parseHeaderName)(text)
	for i, name := range names {
		names[i] = http.CanonicalHeaderKey(name)
	}
	return strings.Join(names, " "), err
}

func parseUpstream(text string) (string, error) {
	_, err := upstream.NewProxy(upstream.Settings{URL: text})
	return text, err
}

func parseURL(text string) (string, error) {
	if u, err := url.Parse(text); text != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return "", errors.New("this is no address: begin it with https://")
	}
	return text, nil
}

func isOwnAddress(upstreamURL, listener string) bool {
	namesHost := listener != "" && !strings.HasPrefix(listener, ":")
	return namesHost && strings.HasSuffix(strings.TrimRight(upstreamURL, "/"), listener)
}
