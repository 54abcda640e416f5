// Package limits reads limit.d: zones, tiers, and routes with their guards.
package limits

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/apikey"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/internal/guard/page"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/guard/zone"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
	"github.com/edgeban/edgeban/internal/proxy"
	"github.com/edgeban/edgeban/internal/upstream"
)

// sections holds what routes can name.
type sections struct {
	*reader.Loader
	defaults *ini.Section
	zones    map[string]zone.Settings // by their names in lower case
	used     map[string]bool
}

// Read names tiers in lower case. The address is that of the proxy, or empty.
func Read(l *reader.Loader, proxyAddress string, defaultPage page.Settings) (routes []proxy.Route, tiers map[string]apikey.Tier) {
	doc := &ini.Document{Comment: ini.HashComment}
	l.AddLayers(doc, "limit")
	all := sections{l, doc.Section("DEFAULT"), map[string]zone.Settings{}, map[string]bool{}}
	sections := all.sort(doc, "zone", "route", "tier")
	tiers = map[string]apikey.Tier{}
	for _, s := range sections["tier"] {
		tiers[strings.ToLower(s.name)] = readTier(s)
	}
	for _, s := range sections["zone"] {
		all.zones[strings.ToLower(s.name)] = readZone(s)
	}
	var valid []route.Settings
	for _, s := range sections["route"] {
		s.Defaults = all.defaults
		r := all.readRoute(s)
		if isOwnAddress(r.Upstream.URL, proxyAddress) {
			l.Mistake(s.At("upstream"), "upstream: this is the proxy itself: name your application")
		}
		if r.MayChallenge() {
			warnOfTemplate(s.Section, r.Page.Or(defaultPage).Template)
		}
		routes = append(routes, r)
		if len(l.Mistakes) > 0 {
			continue
		}
		if err := route.Validate(append(valid, r.Settings)); err != nil {
			l.Mistake(s.Own.Position, err.Error())
		}
		valid = append(valid, r.Settings)
	}
	for _, s := range sections["zone"] {
		if !all.used[strings.ToLower(s.name)] {
			l.Warn(s.Own.Position, fmt.Sprintf("[%s] limits nothing: add it to the zones of a route", s.Own.Name))
		}
	}
	if len(routes) > 0 && proxyAddress == "" {
		l.Warn(sections["route"][0].Own.Position, "routes take effect only in the proxy: add proxy = 127.0.0.1:8429 to [listen]")
	} else if len(routes) == 0 && proxyAddress != "" {
		l.Warn(ini.Position{File: l.Dir}, "the proxy has no routes, so it answers every request with 404: add some in limit.d")
	}
	return routes, tiers
}

// A namedSection is one such as [zone login], whose name is login.
type namedSection struct {
	*reader.Section
	name string
}

func (l sections) sort(doc *ini.Document, kinds ...string) map[string][]namedSection {
	sorted := map[string][]namedSection{}
	for _, own := range doc.Sections {
		kind, name, _ := strings.Cut(own.Name, " ")
		_, err := value.Name(name)
		kind = strings.ToLower(kind)
		switch {
		case own == l.defaults:
		case !slices.Contains(kinds, kind):
			l.Mistake(own.Position, fmt.Sprintf("unknown kind of section [%s]: %s", own.Name, value.Suggest(kind, kinds)))
		case err != nil:
			l.Mistake(own.Position, fmt.Sprintf("write [%s NAME]: %v", kind, err))
		default:
			sorted[kind] = append(sorted[kind], namedSection{&reader.Section{Loader: l.Loader, Own: own}, name})
		}
	}
	return sorted
}

func readZone(s namedSection) zone.Settings {
	z := zone.Settings{Name: s.name, Key: "ip"}
	shared := true
	before := len(s.Mistakes)
	reader.Key(s.Section, "key", &z.Key, parseKey)
	reader.Key(s.Section, "rate", &z.Rate, zone.ParseRate)
	reader.Key(s.Section, "burst", &z.Burst, value.Between(0, 1e9))
	reader.Key(s.Section, "delay", &z.Delay, parseDelay)
	reader.Key(s.Section, "algorithm", &z.Algorithm, value.OneOf(zone.TokenBucket, zone.FixedWindow, zone.SlidingLog, zone.SlidingCounter))
	reader.Key(s.Section, "connections", &z.Connections, value.Between(0, 1e9))
	reader.Key(s.Section, "bandwidth", &z.Bandwidth, parseSize)
	reader.Key(s.Section, "bandwidth_after", &z.BandwidthAfter, parseSize)
	reader.Key(s.Section, "dry_run", &z.DryRun, value.Bool)
	reader.Key(s.Section, "shared", &shared, value.Bool)
	z.Local = !shared
	s.RefuseUnknown()
	if err := z.Validate(); err != nil && len(s.Mistakes) == before {
		s.Mistake(s.Own.Position, fmt.Sprintf("[%s]: %v", s.Own.Name, err))
	}
	return z
}

func (l sections) readRoute(s namedSection) proxy.Route {
	r := proxy.Route{Settings: route.Settings{Name: s.name}}
	reader.Key(s.Section, "match", &r.Match, parseMatches)
	reader.Key(s.Section, "upstream", &r.Upstream.URL, parseUpstream)
	reader.Key(s.Section, "upstream_timeout", &r.Upstream.Timeout, duration.Parse)
	reader.Key(s.Section, "upstream_ca_file", &r.Upstream.Authorities, reader.SecretFile(l.Loader, func(content string) (string, error) {
		_, err := reader.Authorities(content)
		return content, err
	}))
	reader.Key(s.Section, "pass_headers", &r.Upstream.PassHeaders, parseHeaderNames)
	reader.Key(s.Section, "zones", &r.Zones, value.ListOf(l.zone))
	reader.Key(s.Section, "on_error", &r.OnError, value.OneOf(counter.Local, counter.Open, counter.Closed))
	reader.Key(s.Section, "docs", &r.Docs, value.URL)
	reader.Key(s.Section, "dry_run", &r.DryRun, value.Bool)
	reader.Key(s.Section, "cors_origins", (*[]string)(&r.Origins), value.ListOf(guard.ParseOrigin))
	r.Page = ReadPage(s.Section)
	r.Lockout = readLockout(s.Section)
	l.readCallers(s.Section, &r.Settings)
	s.RefuseUnknown()

	warnOfCountedPageViews(s.Section, r.Settings)
	if s.Value("upstream") == nil {
		s.Mistake(s.Own.Position, fmt.Sprintf("[%s] leads nowhere: add upstream = http://127.0.0.1:8000", s.Own.Name))
	}
	if matches := s.Value("match") != nil; matches == strings.EqualFold(s.name, "default") {
		s.Mistake(s.At("match"), "every route needs a match, such as POST /login, but [route default] has none")
	}
	return r
}

func (l sections) zone(name string) (zone.Settings, error) {
	z, known := l.zones[strings.ToLower(name)]
	l.used[strings.ToLower(name)] = true
	if !known {
		return z, fmt.Errorf("there is no [zone %s]: %s", name, value.Suggest(name, slices.Collect(maps.Keys(l.zones))))
	}
	return z, nil
}

var spacedJoint = regexp.MustCompile(`\s*([+:])\s*`)

func parseKeys(text string) ([]key.Spec, error) {
	return value.ListOf(parseKey)(spacedJoint.ReplaceAllString(text, "$1"))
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
	n, err := value.Between(0, 1e9)(text)
	return &n, err
}

func parseHeaderNames(text string) (string, error) {
	names, err := value.ListOf(value.HeaderName)(text)
	for i, name := range names {
		names[i] = http.CanonicalHeaderKey(name)
	}
	return strings.Join(names, " "), err
}

func parseUpstream(text string) (string, error) {
	_, err := upstream.NewProxy(upstream.Settings{URL: text})
	return text, err
}

func isOwnAddress(upstreamURL, listener string) bool {
	namesHost := listener != "" && !strings.HasPrefix(listener, ":")
	return namesHost && strings.HasSuffix(strings.TrimRight(upstreamURL, "/"), listener)
}
