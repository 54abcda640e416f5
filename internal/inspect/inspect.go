// Package inspect compares edgeban's configuration with the host as it is today: with nginx's configuration,
// and with what the daemon's user may read.
package inspect

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/snippet"
	"github.com/edgeban/edgeban/internal/survey"
)

const update = "run edgeban init --update"

// Nginx lists what is wrong in nginx's configuration, and where edgeban's does not fit it.
func Nginx(cfg *config.Config, s *survey.Survey) survey.AdviceList {
	c := &comparison{Survey: s, cfg: cfg, advice: slices.Clone(s.Advice)}
	for _, j := range cfg.Enabled() {
		if j.Filter != nil {
			c.jails = append(c.jails, reader{j, c.fitting(j.Logs), c.fitting(j.Witnesses)})
		}
	}
	snippet.Advise(s, &c.advice)
	c.compareZones()
	c.compareProxies()
	c.compareLogs()
	c.compareServers()
	snippet.Compare(s, cfg, &c.advice)
	return c.advice.Warnings()
}

type comparison struct {
	*survey.Survey
	cfg    *config.Config
	jails  []reader
	advice survey.AdviceList
}

// A reader is a jail, and which of nginx's logs it reads.
type reader struct {
	*jail.Settings
	logs, witnesses logSet
}

// A logSet has the pattern by which each of its logs is read.
type logSet map[*survey.Log]string

func (set logSet) has(log *survey.Log) bool { return set[log] != "" }

func (c *comparison) fitting(patterns []string) logSet {
	set := logSet{}
	for _, pattern := range patterns {
		resolvedPattern := resolved(pattern)
		ofContainer := c.isContainerLog(pattern)
		for _, log := range c.Logs {
			sameName := filepath.Base(log.Path) == filepath.Base(resolvedPattern)
			sameFile := sameName && resolved(log.Path) == resolvedPattern
			if parse.Fits(pattern, log.Path) || sameFile || ofContainer && isImageLog(log.Path) {
				set[log] = pattern
			}
		}
	}
	return set
}

// resolved follows links, as from /usr/share/nginx/logs to /var/log/nginx.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

func (c *comparison) compareZones() {
	for _, zone := range c.Zones {
		declaredShared := slices.Contains(c.cfg.Nginx.SharedZones, zone.Name)
		declaredOwn := slices.Contains(c.cfg.Nginx.AddressZones, zone.Name)
		operatorKnows := zone.Opaque && declaredOwn
		switch {
		case zone.Shared && !declaredShared && !operatorKnows:
			c.advice.Warn(zone.Directive, fmt.Sprintf("the zone %s is keyed on %s, so others can use it up, but it is not in shared_zones, so its refusals can ban the wrong client: %s", zone.Name, zone.Key(), update))
		case zone.Used && !zone.Shared && declaredShared:
			c.advice.Warn(zone.Directive, fmt.Sprintf("the zone %s is keyed on the address, but it is in shared_zones, so its refusals lead to no ban: %s", zone.Name, update))
		}
	}
	for _, limit := range c.UnusualRefusals() {
		if status := limit.Refusal.Status; !slices.Contains(c.cfg.Nginx.RefusalStatuses, status) {
			c.advice.Warn(limit.Directive, fmt.Sprintf("this refuses with %d, which is not in refusal_status, so its refusals lead to no ban: %s", status, update))
		}
	}
	for _, j := range c.jails {
		for _, name := range j.Filter.Zones {
			if c.Zone(name) == nil {
				c.advice.Add(survey.Advice{Position: j.LogsAt, Problem: fmt.Sprintf("[%s] looks for the zone %s, and nginx has none of that name: correct it in the filter %s", j.Name, name, j.FilterName)})
			}
		}
	}
}

func (c *comparison) compareProxies() {
	rules := client.NewRules(c.cfg.Clients, nil)
	for _, proxy := range c.Proxies {
		if _, protected := rules.Protects(client.Single(proxy.Prefix.Addr())); !protected {
			c.advice.Warn(proxy.Directive, "nginx trusts this proxy, but it is not in trusted_proxies, so it can be banned, and all its clients with it: "+update)
		}
	}
}
