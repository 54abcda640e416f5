package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/internal/safetext"
)

const (
	evictionInterval = 3 * time.Second
	// evictionTimeout keeps a Redis that hangs from being noticed much later.
	evictionTimeout = 500 * time.Millisecond
	// sequenceLeap is further than the sequence counts between two beats, so it has been begun afresh.
	sequenceLeap = 100_000
	// A Redis that loses the sequence so often within lossWindow, and stays connected, is evicting it.
	lossAlarm, lossWindow = 3, time.Minute
)

// An evictionWatch notices that Redis throws keys away. It lasts as long as one subscription.
type evictionWatch struct {
	// evicted is Redis's count at the last look, if it has told.
	evicted          int64
	known, mayNotAsk bool
	asked            time.Time

	sequence int64
	losses   []time.Time
}

func (c *Cluster) askForEvictions(ctx context.Context) {
	w := &c.evictions
	if w.mayNotAsk || time.Since(w.asked) < evictionInterval {
		return
	}
	w.asked = time.Now()
	ctx, cancel := context.WithTimeout(ctx, evictionTimeout)
	defer cancel()
	stats, err := c.info(ctx, "stats")
	if err != nil {
		w.mayNotAsk = redis.IsPermissionError(err) || redis.HasErrorPrefix(err, "unknown command")
		return
	}
	evicted, _ := strconv.ParseInt(stats["Stats"]["evicted_keys"], 10, 64) // a server that does not count them shows none
	if w.known && evicted > w.evicted {
		memory, _ := c.info(ctx, "memory") // the next look tries again
		c.noteEviction("its maxmemory-policy is " + cmp.Or(safetext.Excerpt([]byte(memory["Memory"]["maxmemory_policy"])), "not noeviction"))
	}
	w.evicted, w.known = evicted, true
}

// info asks the node that holds our keys.
func (c *Cluster) info(ctx context.Context, section string) (map[string]map[string]string, error) {
	node := c.redis.UniversalClient
	if nodes, isCluster := node.(*redis.ClusterClient); isCluster {
		master, err := nodes.MasterForKey(ctx, c.recordsKey)
		if err != nil {
			return nil, err
		}
		node = master
	}
	command := redis.NewInfoCmd(ctx, "info", section)
	err := node.Process(ctx, command)
	return command.Val(), err
}

// followSequence serves where Redis does not say what it evicts.
func (c *Cluster) followSequence(number int64) {
	w := &c.evictions
	if w.sequence != 0 && (number < w.sequence || number > w.sequence+sequenceLeap) {
		w.losses = append(w.losses, time.Now())
	}
	w.sequence = number
	w.losses = slices.DeleteFunc(w.losses, func(at time.Time) bool { return time.Since(at) > lossWindow })
	if w.mayNotAsk && len(w.losses) >= lossAlarm {
		c.noteEviction("its maxmemory-policy seems to be allkeys-lru or the like")
	}
}

func (c *Cluster) noteEviction(policy string) {
	c.update(func(s *state) {
		s.eviction.Note(time.Now())
		s.eviction.Detail = fmt.Sprintf("Redis is full and %s, so it throws away locks, counts or shared bans: "+
			"raise its maxmemory and set maxmemory-policy noeviction, or give edgeban a Redis of its own", policy)
	})
}
