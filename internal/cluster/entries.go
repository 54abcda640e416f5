package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"math"

	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/wake"
)

// The registry travels as the ledger does, in a set of its own whose members never expire.

// ShareEntries passes on entries that this host has put in its registry.
func (c *Cluster) ShareEntries(entries []registry.Entry) {
	o := &c.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	o.entries = append(o.entries, entries...)
	wake.Up(o.recordsReady)
}

func entryItem(e registry.Entry) item {
	body, _ := json.Marshal(e) // a valid entry has a JSON form
	return item{body, math.MaxInt64}
}

func (c *Cluster) decodeEntry(body []byte) (e registry.Entry, valid bool) {
	if len(body) > maxRecordSize || json.Unmarshal(body, &e) != nil || c.isFarAhead(e.At) {
		c.reject(Malformed)
		return e, false
	}
	err := e.Validate()
	if err != nil && !errors.Is(err, registry.ErrUnknownKind) {
		c.reject(Malformed)
	}
	return e, err == nil
}

func (c *Cluster) mergeEntries(entries []registry.Entry) {
	if news := c.Registry.Merge(entries); len(news) > 0 {
		c.OnEntries(news)
	}
}

type entryIdentity struct {
	id, node string
	at       int64
}

func identifyEntry(e registry.Entry) entryIdentity {
	return entryIdentity{e.ID(), e.Node, e.At.UnixNano()}
}

func (c *Cluster) resyncEntries(ctx context.Context) error {
	var entries []registry.Entry
	members := map[entryIdentity]member{}
	err := c.scan(ctx, c.registryKey, func(body []byte, m member) {
		if e, valid := c.decodeEntry(body); valid && !members[identifyEntry(e)].bySecondKey {
			m.keep = math.MaxInt64
			entries = append(entries, e)
			members[identifyEntry(e)] = m
		}
	})
	if err != nil {
		return err
	}
	c.mergeEntries(entries)
	var d difference
	for _, e := range c.Registry.Entries() {
		d.compare(members[identifyEntry(e)], func() item { return entryItem(e) })
		delete(members, identifyEntry(e))
	}
	for _, m := range members {
		d.overruled = append(d.overruled, m.signed)
	}
	return c.repair(ctx, c.registryKey, d)
}
