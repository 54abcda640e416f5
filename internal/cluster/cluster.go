// Package cluster makes many hosts act as one, through Redis.
//
// Pub/sub is only a hint. The truth is a stored set of records that only grows, apart from those that
// can no longer matter, and each host merges it with its ledger whenever it may have missed something.
// Nothing that bans ever waits for this package.
package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/cluster/redisconn"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/wake"
)

const (
	heartbeatInterval = time.Second
	// strikePause follows each batch of strikes, so there are at most 20 a second.
	strikePause = 50 * time.Millisecond
	retryPause  = 250 * time.Millisecond
	// resyncInterval is for what the sequence cannot show, such as a record deleted by hand.
	resyncInterval = time.Hour
)

// Options say who this host is, and what it does with news.
type Options struct {
	Node, Version string
	Ledger        *banner.Ledger
	Registry      *registry.Registry
	// OnRecords and OnEntries are given what other hosts have decided, if it was news.
	OnRecords func([]banner.Record)
	OnEntries func([]registry.Entry)
	// OnStrikes is given the strikes of other hosts, in this host's time.
	OnStrikes func([]Strike)
	// OnJoined is called each time that the ledger has caught up after being out of touch.
	OnJoined func()
}

// A Cluster is this host's membership. It is safe for concurrent use.
type Cluster struct {
	Options
	redis *redisconn.Connection
	// The keys share a hash tag, so that one script may use them all on Redis Cluster.
	recordsKey, registryKey, sequenceKey, hostsKey, channel string
	// challengesKey has the records that format 1 would refuse as malformed, and raise an alarm over.
	challengesKey string
	// instance tells this process from earlier ones, and from another host of the same name.
	instance string
	started  time.Time

	outbox       outbox
	resyncWanted chan struct{}
	// offset is how far this host's clock is ahead of Redis's.
	offset atomic.Int64
	// lastChange is the number of the last change up to which this host has missed nothing.
	lastChange atomic.Int64

	sent      uint64            // owned by the goroutine of Run
	evictions evictionWatch     // the same
	senders   map[string]sender // owned by the receiving goroutine

	mu    sync.Mutex
	state state
}

// New returns a member that does nothing before Run.
func New(connection *redisconn.Connection, options Options) *Cluster {
	settings := connection.Settings()
	tag := "{" + settings.Prefix + "}:"
	return &Cluster{
		Options: options, redis: connection, instance: rand.Text()[:12], started: time.Now(),
		recordsKey: tag + "records", registryKey: tag + "registry", sequenceKey: tag + "sequence", hostsKey: tag + "hosts", challengesKey: tag + "challenges",
		channel: fmt.Sprint(tag, "events:", settings.DB), // databases share their channels
		outbox:  newOutbox(), resyncWanted: make(chan struct{}, 1), senders: map[string]sender{},
		state: state{refused: map[Rejection]health.Notice{}},
	}
}

// Configure takes new keys, passwords and certificates.
func (c *Cluster) Configure(settings *redisconn.Settings) {
	if old := c.redis.Configure(settings); !slices.Equal(old.Keys, settings.Keys) {
		wake.Up(c.resyncWanted) // which signs the stored records anew
	}
}

func (c *Cluster) signerFor(place string) signer { return signer{place, c.redis.Settings().Keys} }

func (c *Cluster) redisNow() time.Time { return clock.Now().Add(-time.Duration(c.offset.Load())) }

// Run keeps in touch until ctx ends.
func (c *Cluster) Run(ctx context.Context) {
	for {
		err := c.runSession(ctx)
		if ctx.Err() != nil {
			return
		}
		c.update(func(s *state) { s.connected, s.err = false, err })
		c.outbox.expire(clock.Now())
		select {
		case <-ctx.Done():
			return
		case <-time.After(retryPause + mathrand.N(retryPause)):
		}
	}
}

// runSession lasts as long as one subscription, and returns why that ended.
func (c *Cluster) runSession(ctx context.Context) error {
	c.evictions = evictionWatch{}
	if _, err := c.heartbeat(ctx); err != nil {
		return err
	}
	subscribing, cancel := context.WithTimeout(ctx, redisconn.CallTimeout)
	defer cancel()
	subscription := c.redis.Subscribe(subscribing, c.channel)
	var receiver sync.WaitGroup
	defer receiver.Wait()
	defer subscription.Close() // which alone ends a Receive
	if _, err := subscription.ReceiveTimeout(subscribing, redisconn.CallTimeout); err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	receiver.Go(func() { fail(c.receive(ctx, subscription)) })

	err := c.resync(ctx)
	if err == nil {
		c.update(func(s *state) {
			s.connected = true
			s.err = nil
			s.joined = time.Now()
		})
		c.OnJoined()
		err = c.send(ctx)
	}
	return cmp.Or(context.Cause(ctx), err)
}

// send is the only publisher, so this host's messages arrive in the order of their numbers.
func (c *Cluster) send(ctx context.Context) (err error) {
	beats := time.NewTicker(heartbeatInterval)
	resyncs := time.NewTicker(resyncInterval + mathrand.N(resyncInterval/4))
	defer beats.Stop()
	defer resyncs.Stop()
	strikesReady := c.outbox.strikesReady
	var rested <-chan time.Time
	var due int64
	rollCall := time.After(lostAfter)
	for err == nil {
		select {
		case <-ctx.Done():
			// The last orders of a daemon that stops should not wait for its next start.
			parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), redisconn.CallTimeout)
			defer cancel()
			return c.sendRecords(parting)
		case <-c.outbox.recordsReady:
			err = c.sendRecords(ctx)
		case <-strikesReady:
			err = c.sendStrikes(ctx)
			strikesReady = nil
			rested = time.After(strikePause)
		case <-rested:
			strikesReady = c.outbox.strikesReady
		case <-beats.C:
			// What was published by the last beat has had time to arrive.
			heard, previous := c.lastChange.Load(), due
			due, err = c.heartbeat(ctx)
			if heard < previous || heard > due {
				wake.Up(c.resyncWanted)
			}
		case <-rollCall:
			hosts, _ := c.Hosts(ctx) // the next heartbeat meets a failure too
			rollCall = time.After(rollCallPause(len(hosts)))
		case <-resyncs.C:
			wake.Up(c.resyncWanted)
		case <-c.resyncWanted:
			err = c.resync(ctx)
		}
	}
	return err
}
