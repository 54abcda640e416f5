package daemon

import (
	"context"
	"fmt"
	"slices"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/guard/page"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/registry"
)

// settings is what a reload, a change of the mode or one of the host's addresses replaces.
type settings struct {
	*config.Config
	rules     *client.Rules
	protected []client.ProtectedAddr
	mode      registry.ModeName
	// Why the last attempt to replace each of them failed.
	reloadErr, protectedErr error
}

func (d *daemon) config() *config.Config { return d.settings.Load().Config }

func (d *daemon) page() page.Settings { return d.config().Page }

func (d *daemon) reload() (control.Outcome, error) {
	outcome, err := d.replaceConfig()
	if err != nil || d.mirror == nil {
		return outcome, err
	}
	if err := d.mirror.Sync(); err != nil { // which can take seconds, and so is under no lock
		outcome.Failures = append(outcome.Failures, err.Error())
	}
	return outcome, nil
}

// replaceConfig builds the whole new configuration before it touches the old one.
func (d *daemon) replaceConfig() (control.Outcome, error) {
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
	next.rules = client.NewRules(cfg.Clients, next.protected)
	d.crawlers.Configure(cfg.Crawlers)
	d.ledger.SetGuard(next.rules)
	d.names.Configure(context.Background(), cfg.HostNames())
	d.rules.SetLists(cfg.Rules.Lists, next.rules)
	d.applyLocked(next)
	d.configureCrowd(cfg, previous)
	d.configureTraffic(cfg)
	d.sources.Configure(cfg.Sources())
	d.monitor.Declare(cfg)
	if d.cluster != nil {
		d.cluster.Configure(cfg.Redis)
	}
	d.logWarnings(cfg)
	d.Log.Info("reloaded", "jails", len(cfg.Enabled()))

	outcome := control.Outcome{Notes: cfg.ReloadNotes(previous)}
	for _, problem := range d.rules.Problems() {
		outcome.Notes = append(outcome.Notes, problem.Message)
	}
	return outcome, nil
}

func (d *daemon) configureTraffic(cfg *config.Config) {
	if cfg.CountsTraffic {
		d.traffic.Configure(cfg.Traffic())
	}
}

func (d *daemon) logWarnings(cfg *config.Config) {
	for _, warning := range cfg.Warnings {
		d.Log.Warn(warning.String())
	}
}

// followMode is called when the registry changes, and often enough to see a mode end. It waits for a reload only if the mode has changed.
func (d *daemon) followMode() {
	hasChanged := func() bool { return d.settings.Load().mode != d.registry.Mode(clock.Now()).Name }
	if !hasChanged() {
		return
	}
	d.reloading.Lock()
	defer d.reloading.Unlock()
	if hasChanged() {
		d.applyLocked(*d.settings.Load())
		d.Log.Info("the mode is now " + string(d.settings.Load().mode))
	}
}

// applyLocked puts settings in force, as the mode changes them.
func (d *daemon) applyLocked(next settings) {
	next.mode = d.registry.Mode(clock.Now()).Name
	cfg := next.InMode(next.mode)
	d.storeLocked(next)
	d.actions.Configure(cfg.Actions())
	d.pipeline.Configure(cfg.Pipeline(), next.rules, clock.Now())
	if d.mirror != nil {
		d.mirror.Suspend(cfg.Suspended)
	}
	ruleSettings := cfg.Rules
	ruleSettings.Suspended = ruleSettings.Suspended || d.DryRun
	d.rules.Configure(ruleSettings, next.mode == registry.Attack) // before the proxy, which drops the counts that nobody has asked for
	if err := d.proxy.Configure(cfg.Routes); err != nil {         // which loading the configuration has ruled out
		d.notices.Note(health.Problem{Kind: health.Reload, Subject: "routes", Message: "the proxy keeps its old routes: " + err.Error()})
	}
}

func (d *daemon) storeLocked(next settings) {
	d.settings.Store(&next)
	d.clients.Configure(next.rules, !d.DryRun && next.mode != registry.Observe)
}

// protectedAddrs lists the addresses that this host depends on.
func (d *daemon) protectedAddrs() ([]client.ProtectedAddr, error) {
	protected, err := client.HostAddrs()
	if d.redis != nil {
		for _, addr := range d.redis.Servers() {
			protected = append(protected, client.ProtectedAddr{Addr: addr, Reason: client.RedisServer})
		}
	}
	return protected, err
}

// refreshProtected protects the addresses, gateways and Redis servers that the host has gained.
func (d *daemon) refreshProtected() {
	protected, err := d.protectedAddrs()
	if current := d.settings.Load(); err == nil && current.protectedErr == nil && slices.Equal(protected, current.protected) {
		return
	}
	d.reloading.Lock()
	defer d.reloading.Unlock()
	next := *d.settings.Load()
	next.protectedErr = err
	if err == nil && !slices.Equal(protected, next.protected) {
		next.protected = protected
		next.rules = client.NewRules(next.Clients, protected)
		d.ledger.SetGuard(next.rules)
		d.pipeline.SetRules(next.rules)
		defer d.rules.Refresh()
	}
	d.storeLocked(next)
}
