// Package daemon wires the parts together, and starts, reloads and stops them. It is the only package that knows them all.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"

	sd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/banner/nft"
	"github.com/edgeban/edgeban/internal/action"
	"github.com/edgeban/edgeban/internal/admin"
	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/audit"
	"github.com/edgeban/edgeban/internal/census"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/cluster"
	"github.com/edgeban/edgeban/internal/cluster/redisconn"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/crawler"
	"github.com/edgeban/edgeban/internal/crowd"
	"github.com/edgeban/edgeban/internal/gate/markers"
	"github.com/edgeban/edgeban/internal/handover"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/hostnames"
	"github.com/edgeban/edgeban/internal/identify"
	"github.com/edgeban/edgeban/internal/monitor"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/proxy"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/rules"
	"github.com/edgeban/edgeban/internal/source/catalog"
	"github.com/edgeban/edgeban/internal/store"
	"github.com/edgeban/edgeban/internal/traffic"
)

// ballast is never touched, and so takes no memory. Without it the heap is so small that serving HTTP
// runs the collector dozens of times a second.
const ballast = 16 << 20

// Options are what the command line decides.
type Options struct {
	// DryRun enforces nothing and keeps a state of its own.
	DryRun  bool
	Version string
	Log     *slog.Logger
	// Reloads asks for the configuration to be read again.
	Reloads <-chan os.Signal
}

type daemon struct {
	Options
	notices health.Notices
	// damage says what the state had lost at the start.
	damage     string
	passSecret string

	sources  *catalog.Set
	pipeline *pipeline.Pipeline
	crawlers *crawler.Screen
	names    *hostnames.Keeper
	actions  *action.Runner
	ledger   *banner.Ledger
	registry *registry.Registry
	census   *census.Census
	saver    *store.Saver
	mirror   *nft.Mirror // nil in a dry run
	// These are nil on a host that stands alone.
	redis   *redisconn.Connection
	cluster *cluster.Cluster

	sockets *handover.Sockets
	clients *identify.Identifier
	proxy   *proxy.Proxy
	rules   *rules.Engine
	crowd   *crowd.Meter
	traffic *traffic.Counter
	markers *markers.Writer // nil if none are written
	admin   *admin.Admin
	trail   *audit.Trail
	monitor *monitor.Monitor
	watcher *alert.Watcher

	// reloading lets one goroutine at a time replace the settings.
	reloading sync.Mutex
	settings  atomic.Pointer[settings]
}

// Run serves until ctx ends. Bans stay in the kernel and expire by themselves.
func Run(ctx context.Context, cfg *config.Config, options Options) error {
	d := &daemon{Options: options}
	started := clock.Now()
	if err := d.inheritSockets(cfg.Listen); err != nil {
		return err
	}
	if !d.DryRun {
		if err := nft.CheckAccess(); err != nil {
			return fmt.Errorf("%w; edgeban run --dry-run needs no privileges", err)
		}
	}
	if cfg.Redis != nil && d.DryRun {
		d.Log.Info("a dry run stays out of the cluster")
	} else if cfg.Redis != nil {
		d.redis = redisconn.Connect(cfg.Redis)
		defer d.redis.Close()
	}
	protected, err := d.protectedAddrs()
	if err != nil {
		return err
	}
	d.settings.Store(&settings{Config: cfg, rules: client.NewRules(cfg.Clients, protected), protected: protected})

	collectAsUsual := collectSooner()
	d.ledger = banner.New(d.settings.Load().rules)
	var unbans []banner.Record
	state, contents, closeState, err := openState(cfg.StateDir, options, func(record banner.Record) {
		if record.Kind == banner.Unban {
			unbans = append(unbans, record)
		} else {
			d.ledger.Restore(record, started)
		}
	})
	if err != nil {
		return err
	}
	defer closeState()
	d.assemble(ctx, state, contents, unbans, started)
	defer d.proxy.Router.Close()
	d.rules.SetLists(cfg.Rules.Lists, d.settings.Load().rules)
	defer d.rules.Close()
	d.applyLocked(*d.settings.Load()) // nothing else runs yet
	d.configureCrowd(cfg, nil)
	d.configureTraffic(cfg)
	d.recallBans(started)
	d.proxy.Router.Lockouts.Restore(contents.Locks)
	d.damage = contents.Damage
	if contents.Incomplete && !d.DryRun {
		d.damage += d.admin.RecoverFromKernel()
	}

	servers, err := d.listen(cfg)
	defer servers.close()
	if err != nil {
		return err
	}
	if d.mirror != nil {
		if err := d.mirror.Sync(); err != nil {
			return err
		}
	}
	collectAsUsual()
	d.names.Configure(ctx, cfg.HostNames()) // which may take seconds, so the old bans are in force first
	if cfg.Listen.Proxy+cfg.Listen.Gate != "" {
		defer runtime.KeepAlive(make([]byte, ballast))
	}
	return d.serve(ctx, servers)
}

func openState(dir string, options Options, restore func(banner.Record)) (state *store.Store, contents store.Contents, closeState func(), err error) {
	name, scratch := "state.db", ""
	if options.DryRun {
		name = "dry-run.db" // so that what it would have banned is never enforced later
	}
	err = os.MkdirAll(dir, 0o750)
	if err == nil {
		state, contents, err = store.Open(filepath.Join(dir, name), restore)
	}
	if errors.Is(err, os.ErrPermission) && options.DryRun {
		options.Log.Warn("state_dir is not writable, so this dry run remembers nothing", "error", err)
		scratch, err = os.MkdirTemp("", "edgeban-")
		if err == nil {
			state, contents, err = store.Open(filepath.Join(scratch, name), restore)
		}
	}
	if errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf("%w: give that folder to edgeban's user, or set state_dir in [daemon]", err)
	}
	return state, contents, func() {
		if err := errors.Join(state.Close(), os.RemoveAll(scratch)); err != nil {
			options.Log.Error("closing the state", "error", err)
		}
	}, err
}

// serve stops the parts in the order of the data: those that ban first, those that follow the ledger last.
func (d *daemon) serve(ctx context.Context, servers servers) error {
	var deciders, counter, followers sync.WaitGroup
	following, stopFollowing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopFollowing()
	counting, stopCounting := context.WithCancel(following)
	defer stopCounting()

	followers.Go(func() { d.saver.Run(following) })
	followers.Go(func() { d.census.Run(following) })
	counter.Go(func() { d.pipeline.Run(counting, clock.Now) })
	if d.mirror != nil {
		followers.Go(func() { d.mirror.Run(following) })
		deciders.Go(func() { d.monitor.TimeDrops(ctx) })
	}
	if d.cluster != nil {
		deciders.Go(func() { d.cluster.Run(ctx) })
	}
	deciders.Go(func() { d.keepMarkers(ctx) })
	deciders.Go(func() { d.watchCrowd(ctx) })
	deciders.Go(func() { d.sources.Run(ctx) })
	deciders.Go(func() { d.names.Run(ctx) })
	deciders.Go(func() { d.actions.Run(ctx) })
	deciders.Go(func() { d.runTimers(ctx) })
	deciders.Go(func() { d.watcher.Run(ctx) })
	deciders.Go(func() { servers.run(ctx, d.Log) })

	cfg := d.config()
	d.logWarnings(cfg)
	d.Log.Info("running", "version", d.Version, "node", cfg.Node, "jails", len(cfg.Enabled()), "dry_run", d.DryRun)
	d.notify(sd.SdNotifyReady)

	<-ctx.Done()
	d.notify(sd.SdNotifyStopping)
	deciders.Wait()
	grace, cancel := context.WithTimeout(following, shutdownGrace)
	defer cancel()
	d.pipeline.Finish(grace)
	stopCounting()
	counter.Wait()
	d.actions.Settle(grace)
	d.crawlers.Wait()
	d.actions.Close(grace)
	stopFollowing()
	followers.Wait()
	d.Log.Info("stopped; bans stay in the kernel until they expire")
	return d.saver.Sync()
}

func (d *daemon) notify(state string) {
	if _, err := sd.SdNotify(false, state); err != nil {
		d.Log.Warn("telling systemd", "state", state, "error", err)
	}
}
