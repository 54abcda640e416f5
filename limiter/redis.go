package limiter

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// redisPatience leaves a little of the 100 ms by which a hanging Redis may delay a request.
	redisPatience = 90 * time.Millisecond
	probeInterval = 200 * time.Millisecond
	// connectPatience is for a probe that has to connect first.
	connectPatience = 2 * time.Second
)

// A link sends scripts to Redis, one pipeline at a time: those that arrive meanwhile share the next.
// A pipeline has what is left of the patience of its first call, so the queue cannot grow behind a slow Redis.
// After a failure it refuses them at once, until a probe finds Redis well.
// go-redis can pipeline by itself, but then knows no deadlines.
type link struct {
	client   redis.Cmdable
	probeKey string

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

func (k *link) fault() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.err
}

func (k *link) do(c *call) *redis.Cmd {
	k.mu.Lock()
	c.began = time.Now()
	switch {
	case k.err != nil:
		defer k.mu.Unlock()
		return redis.NewCmdResult(nil, k.err)
	case k.sending:
		c.done, k.waiting = make(chan struct{}), append(k.waiting, c)
		k.mu.Unlock()
		<-c.done
		return c.reply
	}
	k.sending = true
	k.mu.Unlock()
	if next := k.send([]*call{c}); next != nil {
		go func() {
			for next != nil {
				next = k.send(next)
			}
		}()
	}
	return c.reply
}

// send answers a batch, and returns the next one, if any.
func (k *link) send(batch []*call) (next []*call) {
	err := k.exchange(batch, redisPatience-time.Since(batch[0].began))
	k.mu.Lock()
	defer k.mu.Unlock()
	k.err = err
	if err != nil {
		for _, c := range k.waiting {
			c.reply = redis.NewCmdResult(nil, err)
		}
		batch = append(batch, k.waiting...)
		k.waiting = nil
		go k.probe()
	}
	for _, c := range batch {
		if c.done != nil {
			close(c.done)
		}
	}
	next, k.waiting = k.waiting, nil
	k.sending = next != nil
	return next
}

func (k *link) exchange(batch []*call, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	pipeline := k.client.Pipeline()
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

// probe ends when Redis answers in time, or the client is closed.
func (k *link) probe() {
	for {
		batch := []*call{{script: probeScript, keys: []string{k.probeKey}}}
		err := k.exchange(batch, connectPatience)
		if err == nil {
			err = k.exchange(batch, redisPatience)
		}
		k.mu.Lock()
		k.err = err
		k.mu.Unlock()
		if err == nil || errors.Is(err, redis.ErrClosed) {
			return
		}
		time.Sleep(probeInterval)
	}
}
