package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/advice"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/config/jails"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/rules/geo"
)

// Advice returns the part that says what a site's requests are. It goes by the filters' lists of paths, and takes further ones for logins.
func (c *Config) Advice(logins []string) (settings advice.Settings, err error) {
	var assetsErr, loginsErr, namedErr, asnErr error
	settings.Clients = client.NewRules(c.Clients, nil)
	settings.Assets, assetsErr = filter.ParsePaths(jails.FilterValue(c.Dir, "nginx-scraper", "assets"))
	settings.Logins, loginsErr = filter.ParsePaths(strings.Join(append(logins, jails.FilterValue(c.Dir, "nginx-login", "path")), "\n"))
	settings.NamedLogins, namedErr = filter.ParsePaths(strings.Join(logins, "\n"))
	settings.ASNs, asnErr = geo.OpenASNs(c.Geo.ASNFile)
	return settings, errors.Join(assetsErr, loginsErr, namedErr, asnErr)
}

// IdleJails returns those for nginx that are off and could run, each as it would be if it were on.
func (c *Config) IdleJails() (idle []*jail.Settings) {
	for _, j := range c.Jails {
		readsAccessLog := slices.ContainsFunc(j.Logs, func(log string) bool { return slices.Contains(j.Witnesses, log) })
		if j.Enabled || !readsAccessLog && !strings.HasPrefix(j.FilterName, "nginx") {
			continue
		}
		if alone, err := LoadJails(c.Dir, j.Name); err == nil {
			idle = append(idle, alone.Enabled()...)
		}
	}
	return idle
}
