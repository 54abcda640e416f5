// Package daemon wires the parts together and runs them. It is the only package that knows them all.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	sd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/banner/nft"
	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/census"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/cluster"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/crawler"
	"github.com/edgeban/edgeban/internal/flood"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/source"
	"github.com/edgeban/edgeban/internal/source/file"
	"github.com/edgeban/edgeban/internal/store"
	"github.com/edgeban/edgeban/limiter"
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
	started time.Time
	damage  string

	ledger                 *banner.Ledger
	census                 *census.Census
	registry               *registry.Registry
	mirror                 *nft.Mirror // nil in a dry run
	saver                  *store.Saver
	pipeline               *pipeline.Pipeline
	tailer                 *file.Tailer
	limiter                *limiter.Limiter
	metrics                *metrics
	traffic                traffic
	watcher                *alert.Watcher
	notices                health.Notices
	floods, repeatedFloods flood.Tracker
	// lookups has the bans that wait to hear whether their clients are search engines.
	lookups sync.WaitGroup
	// stopping is closed when the daemon is told to stop.
	stopping <-chan struct{}
	// untimed has the moments at which bans were earned.
	untimed chan time.Time
	// These are nil on a host that stands alone.
	redis   *cluster.Connection
	cluster *cluster.Cluster

	// decreeing keeps a check of the registry together with the change that rests on it.
	decreeing sync.Mutex
	// reloading lets one goroutine at a time replace the settings.
	reloading sync.Mutex
	settings  atomic.Pointer[settings]
	proxies   map[config.Upstream]http.Handler
}

// settings is what a reload or a change of the host's addresses replaces.
type settings struct {
	*config.Config
	rules  *client.Rules
	vitals []client.Vital
	mode   registry.ModeName
	// crawlers is nil unless some are allowed.
	crawlers *crawler.Verifier
	// Why the last attempt to replace each of them failed.
	reloadErr, vitalsErr error
}

// Run serves until ctx ends. Bans stay in the kernel and expire by themselves.
func Run(ctx context.Context, cfg *config.Config, options Options) error {
	d := &daemon{Options: options, started: clock.Now(), stopping: ctx.Done(), untimed: make(chan time.Time, maxTimed)}
	if !d.DryRun {
		if err := nft.CheckAccess(); err != nil {
			return fmt.Errorf("%w; edgeban run --dry-run needs no privileges", err)
		}
	}
	if cfg.Redis != nil && d.DryRun {
		d.Log.Info("a dry run stays out of the cluster")
	} else if cfg.Redis != nil {
		d.redis = cluster.Connect(cfg.Redis)
		defer d.redis.Close()
	}
	vitals, err := d.vitals()
	if err != nil {
		return err
	}
	d.settings.Store(&settings{Config: cfg, rules: client.NewRules(cfg.Clients, vitals), vitals: vitals, crawlers: d.newVerifier(cfg)})

	state, contents, closeState, err := d.openState(cfg.StateDir)
	if err != nil {
		return err
	}
	defer closeState()
	d.assemble(state, contents)
	d.applyLocked(new(*d.settings.Load())) // nothing else runs yet
	if contents.Incomplete && !d.DryRun {
		d.damage += d.recoverFromKernel()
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
	if cfg.Listen.Proxy+cfg.Listen.Gate != "" {
		defer runtime.KeepAlive(make([]byte, ballast))
	}
	return d.serve(ctx, servers)
}

func (d *daemon) openState(dir string) (state *store.Store, contents store.Contents, closeState func(), err error) {
	name, scratch := "state.db", ""
	if d.DryRun {
		name = "dry-run.db" // so that what it would have banned is never enforced later
	}
	err = os.MkdirAll(dir, 0o750)
	if err == nil {
		state, contents, err = store.Open(filepath.Join(dir, name))
	}
	if errors.Is(err, os.ErrPermission) && d.DryRun {
		d.Log.Warn("state_dir is not writable, so this dry run remembers nothing", "error", err)
		scratch, err = os.MkdirTemp("", "edgeban-")
		if err == nil {
			state, contents, err = store.Open(filepath.Join(scratch, name))
		}
	}
	if errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf("%w: give that folder to edgeban's user, or set state_dir in [daemon]", err)
	}
	return state, contents, func() {
		if err := errors.Join(state.Close(), os.RemoveAll(scratch)); err != nil {
			d.Log.Error("closing the state", "error", err)
		}
	}, err
}

func (d *daemon) assemble(state *store.Store, contents store.Contents) {
	current := d.settings.Load()
	d.damage = contents.Damage
	d.ledger = banner.New(current.rules)
	restore := func(unbans bool) {
		for _, record := range contents.Records {
			if record.Kind == banner.Unban == unbans {
				d.ledger.Restore(record, d.started)
			}
		}
	}
	restore(false)
	d.registry, d.limiter = registry.New(contents.Entries), d.newLimiter(current.Config, contents.Usage)
	d.saver = store.NewSaver(state, store.Sources{
		Ledger: d.ledger.Follow(), Tail: func() file.State { return d.tailer.State() },
		Entries: d.registry.TakeUnsaved, Usage: d.limiter.TakeUsage, Registry: d.wholeRegistry, Forget: d.forgetBefore,
		Alerts: func() alert.Book { return d.watcher.Book() },
	})
	restore(true) // now that the saver hears of what they void
	d.ledger.Prune(d.started)
	d.census = census.New(d.ledger)
	options := pipeline.Options{KeepEvidence: true, OnBan: d.onBan, Vet: d.vet}
	if !d.DryRun {
		d.mirror = nft.New(d.ledger, clock.Now)
		options.Enforced, options.OnNAT64 = true, d.mirror.CoverNAT64
	}
	if d.redis != nil {
		d.cluster = d.join(current.Node)
		options.OnStrike = d.cluster.ShareStrike
	}
	d.metrics, d.watcher = newMetrics(d), d.newWatcher(contents.Alerts)
	d.recallBans(contents.Records)
	d.pipeline = pipeline.New(current.rules, d.ledger, options)
	d.tailer = file.New(contents.Tail, current.Pipeline().Patterns(), source.Sink{
		Consume:   func(batch source.Batch) { d.pipeline.Read(batch, clock.Now()) },
		ReadFirst: d.pipeline.ReadFirst,
		Date: func(path string, patterns []string, line []byte) source.Stamp {
			return d.pipeline.Date(path, patterns, line, clock.Now())
		},
	})
}

// serve stops the parts in the order of the data: those that ban first, those that follow the ledger last.
func (d *daemon) serve(ctx context.Context, servers *servers) error {
	var deciders, followers sync.WaitGroup
	following, stopFollowing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopFollowing()
	followers.Go(func() { d.saver.Run(following) })
	followers.Go(func() { d.census.Run(following) })
	counting, stopCounting := context.WithCancel(following)
	defer stopCounting()
	var counter sync.WaitGroup
	counter.Go(func() { d.pipeline.Run(counting, clock.Now) })
	if d.mirror != nil {
		followers.Go(func() { d.mirror.Run(following) })
		deciders.Go(func() { d.timeDrops(ctx) })
	}
	if d.cluster != nil {
		deciders.Go(func() { d.cluster.Run(ctx) })
	}
	deciders.Go(func() { d.tailer.Run(ctx) })
	deciders.Go(func() { d.keepHouse(ctx) })
	deciders.Go(func() { d.watcher.Run(ctx) })
	deciders.Go(func() { servers.run(ctx) })

	cfg := d.settings.Load().Config
	d.logWarnings(cfg)
	d.Log.Info("running", "version", d.Version, "node", cfg.Node, "jails", len(cfg.Enabled()), "dry_run", d.DryRun)
	d.notify(sd.SdNotifyReady)
	<-ctx.Done()
	d.notify(sd.SdNotifyStopping)

	deciders.Wait()
	stopCounting()
	counter.Wait()
	d.lookups.Wait()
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
