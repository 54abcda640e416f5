// Package limits reads limit.d: zones, tiers, and routes with their guards.
package limits

import (
	"cmp"
	"fmt"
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
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
	"github.com/edgeban/edgeban/internal/proxy"
	"github.com/edgeban/edgeban/internal/upstream"
)

// A routeReader holds what routes can name.
type routeReader struct {
	*reader.Loader
	zones       Zones
	inspections *inspectionReader
}

// Host is what routes must fit.
type Host struct {
	// Proxy is its address, or empty.
	Proxy    string
	Page     page.Settings
	StateDir string
}

// Read names tiers in lower case.
func Read(l *reader.Loader, host Host) (routes []proxy.Route, tiers map[string]apikey.Tier, zones Zones) {
	doc := &ini.Document{Comment: ini.HashComment}
	l.AddLayers(doc, "limit")
	defaults := doc.Section("DEFAULT")
	sections := l.SortByKind(slices.DeleteFunc(doc.Sections, func(s *ini.Section) bool { return s == defaults }), "zone", "route", "tier")
	tiers = map[string]apikey.Tier{}
	for _, s := range sections["tier"] {
		tiers[strings.ToLower(s.Name)] = readTier(s)
	}
	zones = readZones(sections["zone"])
	all := routeReader{l, zones, newInspectionReader(l, host.StateDir)}
	var valid []route.Settings
	for _, s := range sections["route"] {
		s.Defaults = defaults
		r := all.readRoute(s)
		if isOwnAddress(r.Upstream.URL, host.Proxy) {
			l.Mistake(s.At("upstream"), "upstream: this is the proxy itself: name your application")
		}
		if r.MayChallenge() {
			WarnOfTemplate(l, s.Own.Position, "["+s.Own.Name+"]", r.Page.Or(host.Page).Template)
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
	if len(routes) > 0 && host.Proxy == "" {
		l.Warn(sections["route"][0].Own.Position, "routes take effect only in the proxy: add proxy = 127.0.0.1:8429 to [listen]")
	} else if len(routes) == 0 && host.Proxy != "" {
		l.Warn(ini.Position{File: l.Dir}, "the proxy has no routes, so it answers every request with 404: add some in limit.d")
	}
	return routes, tiers, zones
}

func (l routeReader) readRoute(s reader.NamedSection) proxy.Route {
	r := proxy.Route{Settings: route.Settings{Name: s.Name}}
	reader.Key(s.Section, "match", &r.Match, parseMatches)
	reader.Key(s.Section, "upstream", &r.Upstream.URL, parseUpstream)
	reader.Key(s.Section, "upstream_timeout", &r.Upstream.Timeout, duration.Parse)
	reader.Key(s.Section, "upstream_ca_file", &r.Upstream.Authorities, reader.SecretFile(l.Loader, func(content string) (string, error) {
		_, err := reader.Authorities(content)
		return content, err
	}))
	reader.Key(s.Section, "pass_headers", &r.Upstream.PassHeaders, parseHeaderNames)
	reader.Key(s.Section, "zones", &r.Zones, value.ListOf(l.zones.Use))
	reader.Key(s.Section, "on_error", &r.OnError, value.OneOf(counter.Local, counter.Open, counter.Closed))
	reader.Key(s.Section, "docs", &r.Docs, value.URL)
	reader.Key(s.Section, "dry_run", &r.DryRun, value.Bool)
	reader.Key(s.Section, "cors_origins", (*[]string)(&r.Origins), value.ListOf(guard.ParseOrigin))
	r.Page = ReadPage(s.Section)
	r.Lockout = readLockout(s.Section)
	l.readCallers(s.Section, &r.Settings)
	l.inspections.read(s.Section, &r)
	s.RefuseUnknown()

	warnOfCountedPageViews(s.Section, r.Settings)
	if s.Value("upstream") == nil {
		s.Mistake(s.Own.Position, fmt.Sprintf("[%s] leads nowhere: add upstream = http://127.0.0.1:8000", s.Own.Name))
	}
	if matches := s.Value("match") != nil; matches == strings.EqualFold(s.Name, "default") {
		s.Mistake(s.At("match"), "every route needs a match, such as POST /login, but [route default] has none")
	}
	return r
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
