// Package counter counts requests against allowances, in memory or across hosts in Redis.
// All the charges of one request are paid together or not at all. It knows nothing of HTTP.
package counter

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/guard/keep"
	"github.com/edgeban/edgeban/internal/guard/redislink"
)

// An ID is a key's values, hashed: no account or phone number is stored, and none can lengthen a Redis key.
type ID [16]byte

// Hash returns the ID of some values.
func Hash(values ...string) ID {
	text := make([]byte, 0, 128)
	for _, value := range values {
		text = binary.AppendUvarint(text, uint64(len(value)))
		text = append(text, value...)
	}
	sum := sha256.Sum256(text)
	return ID(sum[:len(ID{})])
}

// Hex is how an ID stands in a Redis key.
func (id ID) Hex() string { return hex.EncodeToString(id[:]) }

// A Store holds all counts. It is safe for concurrent use.
type Store struct {
	redis *redislink.Link // nil without Redis
	// now is in Unix microseconds.
	now    func() int64
	tables keep.Map[*Table]
	// forecasts limits those of each client.
	forecasts *Table
	after     func(time.Duration, func())

	// mu guards the contents of all tables.
	mu sync.Mutex
	// skew is how far Redis's clock was ahead at the last settlement.
	skew int64
}

// NewStore takes a clock in Unix microseconds that never goes back. The link may be nil.
func NewStore(link *redislink.Link, now func() int64) *Store {
	after := func(d time.Duration, f func()) { time.AfterFunc(d, f) }
	return &Store{redis: link, now: now, after: after, forecasts: newTable("(forecasts)")}
}

// Now is the time by which counts run out.
func (s *Store) Now() time.Time { return time.UnixMicro(s.now()) }

// Table returns the counts of a name. Those that are no zone's have it in brackets.
func (s *Store) Table(name string, kind Kind) *Table {
	fullName := name + ":" + kind.String()
	return s.tables.Get(fullName, func() *Table {
		t := newTable(name)
		if s.redis != nil {
			t.redisPrefix = s.redis.Key("limit:" + fullName + ":")
		}
		return t
	})
}

// Prune ends a reload, and drops the tables that it has not asked for.
func (s *Store) Prune() { s.tables.Prune() }

// Full names the tables that have lately forgotten keys for lack of room.
func (s *Store) Full() (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tables.Values() {
		if t.full.Current(s.Now()) {
			names = append(names, t.Name)
		}
	}
	return names
}
