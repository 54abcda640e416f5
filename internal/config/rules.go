package config

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/publicsuffix"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/config/limits"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/config/ruleset"
	"github.com/edgeban/edgeban/internal/crowd"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/gate/markers"
	"github.com/edgeban/edgeban/internal/guard/challenge"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/proxy"
	"github.com/edgeban/edgeban/internal/rules"
	"github.com/edgeban/edgeban/internal/rules/geo"
	"github.com/edgeban/edgeban/internal/selinux"
)

// This file reads what rules need of edgeban.conf, and fits them to the rest.

// readMarkers has none by default under SELinux, where nginx may not look at them, and would log that for every request.
func readMarkers(s *reader.Section, listen Listen) (folder string) {
	if markers.IsDefaultFor(listen.Control) && !selinux.IsEnforcing() {
		folder = markers.DefaultFolder
	}
	reader.Key(s, "gate_markers", &folder, func(text string) (string, error) {
		if text == "" || strings.EqualFold(text, "off") {
			return "", nil
		}
		return value.Path(text)
	})
	if listen.Gate == "" {
		return ""
	}
	return folder
}

func readGeo(s *reader.Section) (g geo.Settings) {
	reader.Key(s, "country_file", &g.CountryFile, value.Path)
	reader.Key(s, "asn_file", &g.ASNFile, value.Path)
	s.RefuseUnknown()
	return g
}

func readPass(s *reader.Section) challenge.PassSettings {
	before := len(s.Mistakes)
	pass := challenge.PassSettings{Settings: limits.ReadChallenge(s), Life: 12 * time.Hour, Requests: 1000}
	reader.Key(s, "for", &pass.Life, duration.ParseWindow)
	reader.Key(s, "domains", &pass.Domains, value.ListOf(parseCookieDomain))
	reader.Key(s, "requests", &pass.Requests, value.Between(1, 1e9))
	s.RefuseUnknown()
	if err := pass.Validate(); err != nil && len(s.Mistakes) == before && !s.WithoutSecrets {
		s.Mistake(s.Own.Position, "[pass]: "+err.Error())
	}
	return pass
}

// parseCookieDomain refuses those for which a browser would drop the cookie, and be challenged for ever.
func parseCookieDomain(text string) (string, error) {
	domain := strings.Trim(strings.ToLower(text), "*.")
	if _, err := publicsuffix.EffectiveTLDPlusOne(domain); err != nil || !domainPattern.MatchString(domain) {
		return "", fmt.Errorf("%q is no domain of one site: write yours, such as example.com", text)
	}
	return domain, nil
}

func readCrowd(s *reader.Section) crowd.Settings {
	settings := crowd.Settings{Floor: 500, Factor: 5, For: 30 * time.Minute}
	reader.Key(s, "floor", &settings.Floor, value.Between(1, 1_000_000))
	reader.Key(s, "factor", &settings.Factor, value.Positive)
	if settings.Factor <= 1 || settings.Factor > 1000 {
		s.Mistake(s.At("factor"), "factor: a crowd is more than what is usual, so write a number above 1, up to 1000")
	}
	reader.Key(s, "for", &settings.For, duration.ParseWindow)
	s.RefuseUnknown()
	return settings
}

// readLimitsAndRules takes a configuration whose jails are read.
func (c *Config) readLimitsAndRules(l *reader.Loader) {
	var zones limits.Zones
	c.Routes, c.Tiers, zones = limits.Read(l, limits.Host{Proxy: c.Listen.Proxy, Page: c.Page, StateDir: c.StateDir})
	c.Rules.Rules, c.Rules.Lists = ruleset.Read(l, ruleset.Host{Geo: c.Geo, Zone: zones.Use, SeesRequests: c.Listen.Gate+c.Listen.Proxy != ""})
	zones.WarnOfUnused()
	c.Rules.Crawlers = c.Crawlers
	c.Rules.Ports = c.Nginx.Ports
	c.Rules.HasGate = c.Listen.Gate != ""

	for _, j := range c.Jails {
		if j.Name == jail.Limiter && c.Listen.Proxy == "" && !c.Rules.Has(rules.Rule.HasZones) {
			j.Enabled = false
		}
	}
	c.fitWAFJail(l)
	if c.Challenges() {
		limits.WarnOfTemplate(l, ini.Position{File: c.Dir}, "the gate", c.Page.Template)
	}
	alerts := len(c.Alerts.Receivers) > 0 && !slices.Contains(c.Alerts.Disabled, alert.Crowd)
	if !c.hasCrowdSection && !alerts && !c.Rules.Has(rules.Rule.WaitsForCrowd) {
		c.Crowd = crowd.Settings{}
	}
	c.Crowd.Shared = c.Crowd.Floor > 0 && c.Redis != nil
}

func (c *Config) fitWAFJail(l *reader.Loader) {
	blocks := c.Listen.Proxy != "" && slices.ContainsFunc(c.Routes, proxy.Route.Blocks)
	if i := slices.IndexFunc(c.Jails, func(j *jail.Settings) bool { return j.Name == jail.WAF }); i >= 0 {
		c.Jails[i].Enabled = c.Jails[i].Enabled && blocks
	} else if blocks {
		l.Warn(ini.Position{File: c.Dir}, "there is no jail [proxy-waf], so blocked requests are no strikes: add it, with enabled = true")
	}
}

// Challenges reports whether a rule or a jail can ask a client for a pass.
func (c *Config) Challenges() bool {
	byRule := c.Rules.Has(func(r rules.Rule) bool { return r.Action == rules.Challenge && !r.DryRun })
	return byRule || slices.ContainsFunc(c.Enabled(), func(j *jail.Settings) bool { return j.Enforce == banner.Challenge })
}
