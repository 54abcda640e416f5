// Package redislink runs scripts on Redis for requests, which a slow or lost Redis must not hold up.
package redislink

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// Timeout leaves a little of the 100 ms by which a hanging Redis may delay a request.
	Timeout       = 90 * time.Millisecond
	probeInterval = 200 * time.Millisecond
	// connectTimeout is for a probe that has to connect first.
	connectTimeout = 2 * time.Second
)

// A Link sends scripts to Redis, one pipeline at a time: those that arrive meanwhile share the next.
// A pipeline has what is left of its first call's timeout, so the queue cannot grow behind a slow Redis.
// After a failure it refuses calls at once, until a probe finds Redis well.
// go-redis can pipeline by itself, but then knows no deadlines.
type Link struct {
	client redis.Cmdable
	prefix string
	// closed ends the probe.
	closed chan struct{}
	probes sync.WaitGroup

	mu      sync.Mutex
	waiting []*call
	sending bool
	err     error
}

type call struct {
	script *redis.Script
	keys   []string
	args   []any

	began time.Time
	reply *redis.Cmd
	done  chan struct{}
}

// New returns a link whose keys begin with prefix.
func New(client redis.Cmdable, prefix string) *Link {
	// The braces put all keys in one slot of Redis Cluster, so that one script may use many.
	return &Link{client: client, prefix: "{" + prefix + "}:", closed: make(chan struct{})}
}

// Key puts the prefix before a name.
func (l *Link) Key(name string) string { return l.prefix + name }

// Err is why Redis is not being asked, or nil.
func (l *Link) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Close makes all further calls fail, and waits for the probe. It leaves the client open.
func (l *Link) Close() {
	l.mu.Lock()
	if !l.isClosed() {
		l.err = redis.ErrClosed
		close(l.closed)
	}
	l.mu.Unlock()
	l.probes.Wait()
}

func (l *Link) isClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}

// Run runs a script at most once.
func (l *Link) Run(script *redis.Script, keys []string, args ...any) *redis.Cmd {
	c := &call{script: script, keys: keys, args: args}
	l.mu.Lock()
	c.began = time.Now()
	switch {
	case l.err != nil:
		defer l.mu.Unlock()
		return redis.NewCmdResult(nil, l.err)
	case l.sending:
		c.done = make(chan struct{})
		l.waiting = append(l.waiting, c)
		l.mu.Unlock()
		<-c.done
		return c.reply
	}
	l.sending = true
	l.mu.Unlock()
	if next := l.send([]*call{c}); next != nil {
		go func() {
			for next != nil {
				next = l.send(next)
			}
		}()
	}
	return c.reply
}

// send answers a batch, and returns the next one, if any.
func (l *Link) send(batch []*call) (next []*call) {
	err := l.pipeline(batch, Timeout-time.Since(batch[0].began))
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		for _, c := range l.waiting {
			c.reply = redis.NewCmdResult(nil, err)
		}
		batch = append(batch, l.waiting...)
		l.waiting = nil
	}
	if err != nil && !l.isClosed() {
		l.err = err
		l.probes.Go(l.probe)
	}
	for _, c := range batch {
		if c.done != nil {
			close(c.done)
		}
	}
	next = l.waiting
	l.waiting = nil
	l.sending = next != nil
	return next
}

func (l *Link) pipeline(batch []*call, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	pipeline := l.client.Pipeline()
	for _, c := range batch {
		c.reply = c.script.EvalSha(ctx, pipeline, c.keys, c.args...)
	}
	if _, err := pipeline.Exec(ctx); !redis.HasErrorPrefix(err, "NOSCRIPT") {
		return err
	}
	for _, c := range batch {
		if redis.HasErrorPrefix(c.reply.Err(), "NOSCRIPT") {
			c.reply = c.script.Eval(ctx, pipeline, c.keys, c.args...)
		}
	}
	_, err := pipeline.Exec(ctx)
	return err
}

// probeScript writes, since a Redis that is full or has become a replica still answers a ping.
var probeScript = redis.NewScript(`redis.call('SET', KEYS[1], '', 'PX', 1) return 0`)

// probe ends when Redis answers in time, or the client or the link is closed.
func (l *Link) probe() {
	for {
		batch := []*call{{script: probeScript, keys: []string{l.Key("probe")}}}
		err := l.pipeline(batch, connectTimeout)
		if err == nil {
			err = l.pipeline(batch, Timeout)
		}
		l.mu.Lock()
		if !l.isClosed() {
			l.err = err
		}
		l.mu.Unlock()
		if err == nil || errors.Is(err, redis.ErrClosed) {
			return
		}
		select {
		case <-l.closed:
			return
		case <-time.After(probeInterval):
		}
	}
}
