package traffic

import "slices"

// A Count is requests, and the refused ones among them.
type Count struct {
	Requests uint64 `json:"requests"`
	Refused  uint64 `json:"refused"`
}

func (c *Count) add(more Count) {
	c.Requests += more.Requests
	c.Refused += more.Refused
}

// A table counts by key in bounded room, and forgets the keys that have sent least.
// A count is never too high, and too low by at most missed. That stays under 2 in room of all requests.
type table struct {
	room    int
	entries []entry
	// index is nil while the table rests.
	index  map[string]int32
	missed uint64
	// latest is where the last key was. A page and its assets come in a row, so the next is often the same.
	latest int32
}

type entry struct {
	key string
	Count
	// missed is the most that the key can have sent before it was entered.
	missed uint64
}

// rank credits a newcomer with what may have been missed, or it could never catch up with the older keys.
func (e *entry) rank() uint64 { return e.Requests + e.missed }

func (t *table) add(key []byte, c Count) {
	if int(t.latest) < len(t.entries) && t.entries[t.latest].key == string(key) {
		t.entries[t.latest].add(c)
		return
	}
	if t.index == nil {
		t.index = map[string]int32{}
		t.reindex()
	}
	if i, known := t.index[string(key)]; known {
		t.latest = i
		t.entries[i].add(c)
		return
	}
	if len(t.entries) >= t.room {
		t.keep(t.room / 2)
		t.reindex()
	}
	added := entry{string(key), c, t.missed}
	t.index[added.key] = int32(len(t.entries))
	t.entries = append(t.entries, added)
}

func (t *table) reindex() {
	clear(t.index)
	for i := range t.entries {
		t.index[t.entries[i].key] = int32(i)
	}
}

// keep forgets all but the n keys that rank highest.
func (t *table) keep(n int) {
	if len(t.entries) <= n {
		return
	}
	ranks := make([]uint64, len(t.entries))
	for i := range t.entries {
		ranks[i] = t.entries[i].rank()
	}
	slices.Sort(ranks)
	leaving := len(ranks) - n
	t.missed = ranks[leaving-1]
	below, _ := slices.BinarySearch(ranks, t.missed)
	tiesLeaving := leaving - below
	t.entries = slices.DeleteFunc(t.entries, func(e entry) bool {
		if e.rank() != t.missed {
			return e.rank() < t.missed
		}
		tiesLeaving--
		return tiesLeaving >= 0
	})
}

// rest shrinks a table that expects few more requests.
func (t *table) rest(room int) {
	t.keep(room)
	t.room = room
	t.entries = slices.Clone(t.entries)
	t.index = nil
}
