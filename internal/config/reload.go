package config

import (
	"slices"
	"strings"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/jail"
)

// Inherit keeps from a running configuration what only a restart can change, and warns of each difference.
func (c *Config) Inherit(running *Config) {
	keep := func(name string, differs bool) {
		if differs {
			c.AwaitingRestart = append(c.AwaitingRestart, name)
			c.Warnings = append(c.Warnings, reader.Finding{Position: ini.Position{File: c.Dir}, Message: "a change of " + name + " takes effect only after a restart"})
		}
	}
	keep("state_dir", c.StateDir != running.StateDir)
	keep("node", c.Node != running.Node)
	keep("[listen]", c.Listen != running.Listen)
	if now, before := c.Redis, running.Redis; (now == nil) != (before == nil) || now != nil && now.Servers != before.Servers {
		keep("url, mode or prefix in [redis]", true)
		c.Redis = before
	}
	if !c.Listen.ProxyTLS {
		c.ProxyCertificates = running.ProxyCertificates
	}
	c.StateDir = running.StateDir
	c.Node = running.Node
	c.Listen = running.Listen
}

// ReloadNotes is what an operator should know once this configuration has taken the place of another.
func (c *Config) ReloadNotes(previous *Config) (notes []string) {
	for _, warning := range c.Warnings {
		notes = append(notes, warning.String())
	}
	if c.UsesCredentials {
		notes = append(notes, "systemd reads credentials only when the unit starts, so a changed one needs systemctl restart edgeban")
	}
	if changed := c.changedTerms(previous); len(changed) > 0 {
		notes = append(notes, "bans in force keep their terms, so use unban for any that should not stand in: "+strings.Join(changed, ", "))
	}
	return notes
}

// changedTerms names the jails that have stopped, or would no longer ban as they did.
func (c *Config) changedTerms(previous *Config) (names []string) {
	for _, old := range previous.Enabled() {
		same := func(j *jail.Settings) bool {
			return j.Name == old.Name && j.Ports == old.Ports && j.Enforce == old.Enforce && j.Networks == old.Networks &&
				slices.Equal(j.Ignore, old.Ignore) && slices.Equal(j.IgnoreNames, old.IgnoreNames)
		}
		if old.Enforce != banner.Observe && !slices.ContainsFunc(c.Enabled(), same) {
			names = append(names, old.Name)
		}
	}
	return names
}
