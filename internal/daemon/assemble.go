package daemon

import (
	"context"
	"slices"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/banner/nft"
	"github.com/edgeban/edgeban/internal/action"
	"github.com/edgeban/edgeban/internal/admin"
	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/audit"
	"github.com/edgeban/edgeban/internal/census"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/cluster"
	"github.com/edgeban/edgeban/internal/crawler"
	"github.com/edgeban/edgeban/internal/crowd"
	"github.com/edgeban/edgeban/internal/guard/apikey"
	"github.com/edgeban/edgeban/internal/guard/lockout"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/hostnames"
	"github.com/edgeban/edgeban/internal/identify"
	"github.com/edgeban/edgeban/internal/monitor"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/proxy"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/source/catalog"
	"github.com/edgeban/edgeban/internal/source/file"
	"github.com/edgeban/edgeban/internal/store"
	"github.com/edgeban/edgeban/internal/traffic"
)

// assemble makes the parts around a ledger that lacks only its unbans. The admin and the monitor come first and are filled last,
// since the parts that they look at also call them.
func (d *daemon) assemble(ctx context.Context, state *store.Store, contents store.Contents, unbans []banner.Record, started time.Time) {
	d.admin = &admin.Admin{}
	d.monitor = monitor.New()

	d.registry = registry.New(contents.Entries)
	d.makeSaver(state)
	for _, unban := range unbans { // now that the saver hears of what they void
		d.ledger.Restore(unban, started)
	}
	d.ledger.Prune(started)
	d.census = census.New(d.ledger)
	d.trail = &audit.Trail{Saver: d.saver, Ledger: d.ledger, Log: d.Log, DryRun: d.DryRun, Count: d.monitor.CountRecord}
	if !d.DryRun {
		d.mirror = nft.New(d.ledger, clock.Now)
	}
	if d.redis != nil {
		d.joinCluster()
	}
	d.actions = action.New(action.Options{Ledger: d.ledger, Now: clock.Now, Log: d.Log, Notices: &d.notices, Count: d.monitor.CountCommand}, contents.Duties)
	d.crowd = crowd.New(contents.Crowd, started)
	d.traffic = traffic.NewLive(started)
	d.makePipeline()
	d.names = hostnames.NewKeeper(contents.Names, d.pipeline.SetResolved)
	d.sources = catalog.Open(d.config().Sources(), d.pipeline.Sink(clock.Now), catalog.Cursors{Files: contents.Positions, Journal: contents.Journal})
	d.makeProxy(contents)
	d.makeRules(contents.PassSecret)
	d.makeWatcher(contents.Alerts)

	d.monitor.Parts = monitor.Parts{
		Version: d.Version, Started: started, DryRun: d.DryRun, Config: d.config, OtherProblems: d.problems,
		Sources: d.sources, Pipeline: d.pipeline, Proxy: d.proxy, Census: d.census, Registry: d.registry,
		Rules: d.rules, Crowd: d.crowd, Markers: d.markers, Watcher: d.watcher, Mirror: d.mirror, Cluster: d.cluster,
	}
	d.monitor.Declare(d.config())
	d.monitor.RecallBans(d.ledger.Records())
	d.admin.Parts = admin.Parts{
		Config: d.config, Rules: d.clients.Rules, Status: d.monitor.Status, Reload: d.reload, OnEntries: d.onEntries, Stopping: ctx.Done(),
		OnBan: d.act, TotalBans: d.monitor.TotalBans,
		Ledger: d.ledger, Registry: d.registry, Census: d.census, Saver: d.saver, Trail: d.trail, Pipeline: d.pipeline,
		Router: d.proxy.Router, Engine: d.rules, Traffic: d.traffic, Findings: &d.proxy.Findings,
		Markers: d.markers, Notices: &d.notices, Mirror: d.mirror, Cluster: d.cluster,
	}
}

func (d *daemon) makeSaver(state *store.Store) {
	d.saver = store.NewSaver(state, store.Inputs{
		Ledger:       d.ledger.Follow(),
		Positions:    func() file.State { return d.sources.FilePositions() },
		Entries:      d.registry.TakeUnsaved,
		Usage:        func() []apikey.Usage { return d.proxy.Router.Keys.TakeUsage() },
		Locks:        func(all bool) lockout.Changes { return d.proxy.Router.Lockouts.TakeChanges(all) },
		Duties:       func(all bool) action.Changes { return d.actions.TakeChanges(all) },
		Registry:     d.admin.WholeRegistry,
		HistoryStart: d.admin.HistoryStart,
		Memos: func() store.Memos {
			return store.Memos{
				Alerts: d.watcher.Active(), Journal: d.sources.JournalCursors(), Names: d.names.Answers(),
				Logins: d.proxy.Router.Lockouts.Proven(), Crowd: d.crowd.Saved(), PassSecret: d.passSecretToSave(),
			}
		},
	})
}

func (d *daemon) joinCluster() {
	d.cluster = cluster.New(d.redis, cluster.Options{
		Node: d.config().Node, Version: d.Version, Ledger: d.ledger, Registry: d.registry, OnEntries: d.onEntries,
		OnRecords: func(records []banner.Record) { d.trail.AddRecords(audit.ByCluster, "", records...) },
		OnJoined: func() {
			d.refreshPassSecret()
			if d.mirror.Sync() == nil { // a failure shows in status
				d.Log.Info("in step with Redis")
			}
		},
		OnStrikes: func(strikes []cluster.Strike) {
			now := clock.Now()
			for _, s := range strikes {
				d.pipeline.AddRemoteStrikes(s.Jail, s.Client, time.Unix(s.Unix, 0), s.Count, now)
			}
		},
	})
}

func (d *daemon) makePipeline() {
	d.crawlers = &crawler.Screen{Log: d.Log, Notices: &d.notices}
	d.crawlers.Configure(d.config().Crawlers)
	options := pipeline.Options{KeepEvidence: true, OnBan: d.onBan, Screen: d.screen, OnVisit: d.crowd.See, OnRequest: d.traffic.Add, Now: clock.Now}
	if d.mirror != nil {
		options.Enforced = true
		options.OnNAT64 = d.mirror.CoverNAT64
	}
	if d.cluster != nil {
		options.OnStrike = d.cluster.ShareStrike
	}
	d.pipeline = pipeline.New(d.settings.Load().rules, d.ledger, options)
}

func (d *daemon) makeProxy(saved store.Contents) {
	guards := route.Options{Observe: d.monitor.CountRequest, Consumer: d.admin.FindConsumer, Usage: saved.Usage, Clock: clock.Now, Page: d.page, Rules: d.judgeAtProxy}
	guards.Lockouts = lockout.Options{Proven: saved.Logins, OnLock: func(lock lockout.Lock) { d.trail.AddLock(lock, d.config().Node) }}
	if d.redis != nil {
		guards.Redis = d.redis
		guards.Prefix = d.config().Redis.Prefix
	}
	d.clients = identify.New(d.ledger)
	d.proxy = proxy.New(proxy.Options{
		Clients: d.clients, Pipeline: d.pipeline, Notices: &d.notices, DryRun: d.DryRun, RouterOptions: guards,
		ClusterDisconnected: func() bool { return d.cluster != nil && !d.cluster.Status().Connected },
	})
}

func (d *daemon) makeWatcher(saved alert.Active) {
	options := alert.Options{Node: d.config().Node, Sample: d.monitor.Sample, Now: clock.Now, Active: saved, Settings: func() alert.Settings {
		settings := d.config().Alerts
		if d.DryRun {
			settings.Receivers = nil // it may run beside the real daemon
		}
		return settings
	}}
	if d.cluster != nil {
		options.Coordinator = d.cluster.Coordinator()
	}
	d.watcher = alert.New(options)
}

// onEntries takes those that were news to the registry, from wherever they came.
func (d *daemon) onEntries(entries []registry.Entry) {
	d.trail.AddEntries(entries)
	d.followMode()
}

// problems are those of the start and of reloads, and what the parts have noted.
func (d *daemon) problems() []health.Problem {
	problems := slices.Concat(d.saver.Problems(), d.notices.Problems(), d.names.Problems())
	current := d.settings.Load()
	if err := current.reloadErr; err != nil {
		problems = append(problems, health.Problem{Kind: health.Reload, Message: "the last reload was refused, so the old configuration keeps running: " + err.Error()})
	}
	if err := current.protectedErr; err != nil {
		problems = append(problems, health.Problem{Kind: health.Host, Message: "new addresses of this host are not protected: " + err.Error()})
	}
	if d.damage != "" {
		problems = append(problems, health.Problem{Kind: health.Store, Subject: "damage", Message: d.damage})
	}
	return problems
}
