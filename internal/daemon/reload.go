package daemon

import (
	"fmt"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/jail"
)

// reload builds the whole new configuration before it touches the old one.
func (d *daemon) reload() (control.Outcome, error) {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	next := *d.settings.Load()
	cfg, err := config.Load(next.Dir)
	next.reloadErr = err
	if err != nil {
		d.settings.Store(&next)
		d.Log.Error("reload refused; the old configuration keeps running", "error", err)
		return control.Outcome{}, fmt.Errorf("%w\nthe old configuration keeps running", err)
	}
	previous := next.Config
	cfg.Inherit(previous)
	next.Config = cfg
	next.rules = client.NewRules(cfg.Clients, next.vitals)
	next.crawlers = d.newVerifier(cfg)
	d.ledger.SetGuard(next.rules)
	d.applyLocked(&next)
	d.tailer.SetPatterns(cfg.Pipeline().Patterns())
	d.metrics.declare(cfg)
	if d.cluster != nil {
		d.cluster.Configure(cfg.Redis)
	}
	d.logWarnings(cfg)
	d.Log.Info("reloaded", "jails", len(cfg.Enabled()))

	var outcome control.Outcome
	for _, warning := range cfg.Warnings {
		outcome.Notes = append(outcome.Notes, warning.String())
	}
	if cfg.UsesCredentials {
		outcome.Notes = append(outcome.Notes, "systemd reads credentials only when the unit starts, so a changed one needs systemctl restart edgeban")
	}
	if changed := changedTerms(previous, cfg); len(changed) > 0 {
		outcome.Notes = append(outcome.Notes, "bans in force keep their terms, so use unban for any that should not stand in: "+strings.Join(changed, ", "))
	}
	if d.mirror != nil {
		if err := d.mirror.Sync(); err != nil {
			outcome.Failures = append(outcome.Failures, err.Error())
		}
	}
	return outcome, nil
}

// changedTerms names the jails that have stopped, or would no longer ban as they did.
func changedTerms(before, after *config.Config) (names []string) {
	for _, old := range before.Enabled() {
		same := func(j *jail.Settings) bool {
			return j.Name == old.Name && j.Ports == old.Ports && j.Enforce == old.Enforce && slices.Equal(j.Ignore, old.Ignore)
		}
		if old.Enforce != banner.Observe && !slices.ContainsFunc(after.Enabled(), same) {
			names = append(names, old.Name)
		}
	}
	return names
}

func (d *daemon) logWarnings(cfg *config.Config) {
	for _, warning := range cfg.Warnings {
		d.Log.Warn(warning.String())
	}
}

// refreshVitals protects the addresses, gateways and Redis servers that the host has gained.
func (d *daemon) refreshVitals() {
	vitals, err := d.vitals()
	d.reloading.Lock()
	defer d.reloading.Unlock()
	next := *d.settings.Load()
	next.vitalsErr = err
	if err == nil && !slices.Equal(vitals, next.vitals) {
		next.vitals = vitals
		next.rules = client.NewRules(next.Clients, vitals)
		d.ledger.SetGuard(next.rules)
		d.pipeline.SetRules(next.rules)
	}
	d.settings.Store(&next)
}
