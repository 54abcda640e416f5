package banner

import (
	"iter"
	"net/netip"
	"slices"
)

// pageSize is the most clients that any walk visits under one hold of the lock.
const pageSize = 1000

// A Cursor walks the clients of a ledger in order, a page at a time, so that nobody waits for a long walk.
// It shows each client as it was when its page was read. It is not safe for concurrent use.
type Cursor struct {
	ledger *Ledger
	// remaining has the prefixes that are left to walk, the nearest last. Of lastClient, only what lies within it is left.
	remaining  []netip.Prefix
	lastClient netip.Prefix
}

// Walk returns a cursor on all clients.
func (l *Ledger) Walk() *Cursor {
	return l.WalkWithin(netip.PrefixFrom(netip.IPv4Unspecified(), 0), netip.PrefixFrom(netip.IPv6Unspecified(), 0))
}

// WalkWithin returns a cursor on some prefixes and the clients within them. They must not overlap.
func (l *Ledger) WalkWithin(prefixes ...netip.Prefix) *Cursor {
	remaining := slices.Clone(prefixes)
	slices.Reverse(remaining)
	return &Cursor{ledger: l, remaining: remaining}
}

// A row is one client of a page.
type row struct {
	client  netip.Prefix
	entries *entry
}

// Next returns the next clients as changes from nothing, or none at the end.
func (c *Cursor) Next() []Change {
	page := c.readPage(make([]row, 0, pageSize))
	changes := make([]Change, len(page))
	for i, row := range page {
		changes[i] = Change{Client: row.client, After: row.entries.appendTo(nil, row.client)}
	}
	return changes
}

// All yields the clients that are left. No lock is held while it does.
func (c *Cursor) All() iter.Seq2[netip.Prefix, []Record] {
	return func(yield func(netip.Prefix, []Record) bool) {
		for client, records := range c.borrowed() {
			if !yield(client, slices.Clone(records)) {
				return
			}
		}
	}
}

// borrowed is All without the garbage. Each slice is valid until the next.
func (c *Cursor) borrowed() iter.Seq2[netip.Prefix, []Record] {
	return func(yield func(netip.Prefix, []Record) bool) {
		var page []row
		var records []Record
		for len(c.remaining) > 0 {
			page = c.readPage(page[:0])
			for _, row := range page {
				records = row.entries.appendTo(records[:0], row.client)
				if !yield(row.client, records) {
					return
				}
			}
		}
	}
}

func (c *Cursor) readPage(page []row) []row {
	c.ledger.mu.RLock()
	defer c.ledger.mu.RUnlock()
	for len(c.remaining) > 0 && len(page) < pageSize {
		root := c.remaining[len(c.remaining)-1]
		c.remaining = c.remaining[:len(c.remaining)-1]
		for client, entries := range tableOf(c.ledger).Subnets(root) {
			if client != c.lastClient {
				page = append(page, row{client, entries})
			}
			if len(page) == pageSize {
				c.pauseAt(client, root)
				break
			}
		}
	}
	return page
}

// pauseAt notes what follows a client within root: all within the client, and the upper half at each
// step from root at which the client lies in the lower.
func (c *Cursor) pauseAt(client, root netip.Prefix) {
	addr := client.Addr().AsSlice()
	for bit := root.Bits(); bit < client.Bits(); bit++ {
		if mask := byte(0x80) >> (bit % 8); addr[bit/8]&mask == 0 {
			upper := slices.Clone(addr)
			upper[bit/8] |= mask
			first, _ := netip.AddrFromSlice(upper) // it has the length of an address
			c.remaining = append(c.remaining, netip.PrefixFrom(first, bit+1).Masked())
		}
	}
	c.remaining = append(c.remaining, client)
	c.lastClient = client
}
