package cluster

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/wake"
)

const (
	// maxQueuedRecords bounds the queue. Nothing is lost past it: the ledger is then compared with Redis.
	maxQueuedRecords = 200_000
	// maxQueuedStrikes counts clients per jail and second. Further strikes count only on this host.
	maxQueuedStrikes = 50_000
	strikesPerBatch  = 10_000
	// strikeLife is how long a strike waits for Redis.
	strikeLife = 10 * time.Minute
)

// A Strike is what one host counted against a client in one second.
type Strike struct {
	Jail   string       `json:"jail"`
	Client netip.Prefix `json:"client"`
	Unix   int64        `json:"at"`
	Count  int          `json:"n"`
}

// An outbox holds what waits to be sent.
type outbox struct {
	recordsReady, strikesReady chan struct{}

	mu      sync.Mutex
	records []banner.Record
	entries []registry.Entry
	strikes map[Strike]int // the keys have no Count
	dropped uint64
}

func newOutbox() outbox {
	return outbox{recordsReady: make(chan struct{}, 1), strikesReady: make(chan struct{}, 1), strikes: map[Strike]int{}}
}

// Share passes on records that this host has entered in its ledger.
func (c *Cluster) Share(records ...banner.Record) {
	o := &c.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.records)+len(records) > maxQueuedRecords {
		wake.Up(c.resyncWanted)
		return
	}
	o.records = append(o.records, records...)
	wake.Up(o.recordsReady)
}

// ShareStrike passes on a strike that this host has counted.
func (c *Cluster) ShareStrike(jail string, client netip.Prefix, at time.Time) {
	o := &c.outbox
	key := Strike{Jail: jail, Client: client, Unix: at.Unix()}
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.strikes) >= maxQueuedStrikes && o.strikes[key] == 0 {
		o.dropped++
		return
	}
	o.strikes[key]++
	wake.Up(o.strikesReady)
}

func (o *outbox) takeRecords() (records []banner.Record, entries []registry.Entry) {
	o.mu.Lock()
	defer o.mu.Unlock()
	records, entries = o.records, o.entries
	o.records, o.entries = nil, nil
	return records, entries
}

func (o *outbox) takeStrikes() (batch []Strike, total uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for strike, count := range o.strikes {
		if len(batch) == strikesPerBatch {
			wake.Up(o.strikesReady)
			break
		}
		delete(o.strikes, strike)
		strike.Count = count
		batch = append(batch, strike)
		total += uint64(count)
	}
	return batch, total
}

// expire empties what would be stale, or is sent anyway, once Redis is back.
func (o *outbox) expire(now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.records, o.entries = nil, nil
	maps.DeleteFunc(o.strikes, func(strike Strike, count int) bool {
		stale := strike.Unix < now.Add(-strikeLife).Unix()
		if stale {
			o.dropped += uint64(count)
		}
		return stale
	})
}

func (o *outbox) drop(strikes uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.dropped += strikes
}

func (o *outbox) status() (queued int, dropped uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.records) + len(o.strikes), o.dropped
}
