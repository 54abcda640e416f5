// Package store keeps on disk what must outlive the process: the ledger, the lines that earned
// each ban, the registry, quotas, the audit trail, and where reading the logs stands.
package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/tailer"
	"github.com/edgeban/edgeban/limiter"
)

// version is that of the format. Each value stands behind its CRC-32, and is JSON apart from the ledger's:
//
//	meta      "version": a number; "tail": a tailer.State; "alerts": an alert.Book
//	ledger    client: its banner.Records, packed
//	evidence  client, "/", jail: the lines of its latest ban there
//	registry  an entry's ID: the registry.Entry
//	usage     consumer: its limiter.Usage
//	history   a number and a time: some Events
const version = 1

var (
	metaBucket     = []byte("meta")
	ledgerBucket   = []byte("ledger")
	evidenceBucket = []byte("evidence")
	registryBucket = []byte("registry")
	usageBucket    = []byte("usage")
	historyBucket  = []byte("history")
	buckets        = [][]byte{metaBucket, ledgerBucket, evidenceBucket, registryBucket, usageBucket, historyBucket}

	versionKey = []byte("version")
	tailKey    = []byte("tail")
	alertsKey  = []byte("alerts")
)

// clientsPerCommit bounds a transaction, in which bbolt splits no page and so inserts ever more slowly.
const clientsPerCommit = 20_000

// A Store is safe for concurrent use.
type Store struct {
	db   *bbolt.DB
	lock *os.File
}

// A BanKey names a client's ban in one jail.
type BanKey struct {
	Client netip.Prefix
	Jail   string
}

// An Update is what has changed since the last one.
type Update struct {
	// Changes names each client once.
	Changes  []banner.Change
	Evidence map[BanKey][]string
	Entries  []registry.Entry
	Usage    map[string]limiter.Usage
	// Events stay in the batches that they came in, which may be large.
	Events [][]Event
	// Forget is the time before which events are dropped.
	Forget time.Time
	// Alerts is stored along with a Tail.
	Tail   *tailer.State
	Alerts alert.Book
}

// Write returns once the update is on disk. After an error it can be given again.
// The tail goes last, so that a crash cannot skip lines whose bans were not stored.
func (s *Store) Write(u Update) error {
	changes := u.Changes
	slices.SortFunc(changes, func(a, b banner.Change) int { return a.Client.Compare(b.Client) }) // bbolt is quick only with keys in order
	for last := false; !last; {
		chunk := changes[:min(len(changes), clientsPerCommit)]
		changes = changes[len(chunk):]
		last = len(changes) == 0
		err := s.update(func(tx *bbolt.Tx) error {
			ledger, evidence := tx.Bucket(ledgerBucket), tx.Bucket(evidenceBucket).Cursor()
			ledger.FillPercent = 0.9 // the default leaves pages half empty after a long run of keys
			for _, change := range chunk {
				if err := writeClient(ledger, evidence, clientKey(change.Client), change.After); err != nil {
					return err
				}
			}
			if !last {
				return nil
			}
			return writeRest(tx, u)
		})
		if err != nil {
			return fmt.Errorf("writing %s: %w", s.db.Path(), err)
		}
	}
	return nil
}

func writeClient(ledger *bbolt.Bucket, evidence *bbolt.Cursor, key []byte, records []banner.Record) error {
	var stale [][]byte
	for k, _ := evidence.Seek(key); bytes.HasPrefix(k, key); k, _ = evidence.Next() {
		if !slices.ContainsFunc(records, func(r banner.Record) bool { return r.Jail == string(k[len(key)+1:]) }) {
			stale = append(stale, bytes.Clone(k))
		}
	}
	for _, k := range stale {
		if err := evidence.Bucket().Delete(k); err != nil {
			return err
		}
	}
	if len(records) == 0 {
		return ledger.Delete(key)
	}
	return ledger.Put(key, seal(pack(records)))
}

func writeRest(tx *bbolt.Tx, u Update) error {
	for ban, lines := range u.Evidence {
		if tx.Bucket(ledgerBucket).Get(clientKey(ban.Client)) == nil {
			continue // nothing would ever remove it
		}
		if err := put(tx.Bucket(evidenceBucket), ban.key(), lines); err != nil {
			return err
		}
	}
	entries := slices.Clone(u.Entries)
	slices.SortStableFunc(entries, func(a, b registry.Entry) int { return cmp.Compare(a.ID(), b.ID()) })
	for _, e := range entries {
		if err := put(tx.Bucket(registryBucket), []byte(e.ID()), e); err != nil {
			return err
		}
	}
	for _, consumer := range slices.Sorted(maps.Keys(u.Usage)) {
		if err := put(tx.Bucket(usageBucket), []byte(consumer), u.Usage[consumer]); err != nil {
			return err
		}
	}
	if err := writeHistory(tx.Bucket(historyBucket), u.Events, u.Forget); err != nil || u.Tail == nil {
		return err
	}
	return cmp.Or(put(tx.Bucket(metaBucket), alertsKey, u.Alerts), put(tx.Bucket(metaBucket), tailKey, u.Tail))
}

// Evidence returns the lines stored with a ban, if any.
func (s *Store) Evidence(ban BanKey) (lines []string, err error) {
	err = s.view(func(tx *bbolt.Tx) error {
		if value := tx.Bucket(evidenceBucket).Get(ban.key()); value != nil {
			return decode(value, &lines)
		}
		return nil
	})
	return lines, err
}

// Close lets another process have the store.
func (s *Store) Close() error { return errors.Join(s.db.Close(), s.lock.Close()) }

func (s *Store) update(change func(*bbolt.Tx) error) error {
	return guarded(func() error { return s.db.Update(change) })
}

func (s *Store) view(read func(*bbolt.Tx) error) error {
	return guarded(func() error { return s.db.View(read) })
}

// guarded turns what bbolt does on a damaged file, a panic or a memory fault, into an error.
func guarded(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%v", r)
		}
	}()
	return use()
}

// clientKey has one length for both families, so that no key begins another.
func clientKey(client netip.Prefix) []byte {
	addr := client.Addr().As16()
	return append(addr[:], byte(client.Bits()))
}

func (b BanKey) key() []byte { return append(append(clientKey(b.Client), '/'), b.Jail...) }
