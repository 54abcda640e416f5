// Package store keeps on disk what must outlive the process: the ledger, the lines that earned
// each ban, the registry, quotas, locks, what actions owe, the audit trail, and where reading the logs stands.
package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/action"
	"github.com/edgeban/edgeban/internal/guard/apikey"
	"github.com/edgeban/edgeban/internal/guard/lockout"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/registry"
)

// version is that of the format. Each value stands behind its CRC-32, and is JSON apart from the ledger's:
//
//	meta      "version": a number; "alerts", "journal", "names", "logins", "crowd", "pass-secret": the Memos
//	ledger    client: its banner.Records, packed
//	evidence  client, "/", jail: the lines of its latest ban there
//	registry  an entry's ID: the registry.Entry
//	usage     consumer: its apikey.Usage
//	history   a number and a time: some Events
//	logs      "patterns": those of a file.State; an ID: its file.Position
//	locks     a lock's name: the lockout.Lock. The bucket may be missing
//	duties    a duty's name: the action.Duty. The bucket may be missing
//
// A file without logs has the whole file.State as "tail" in meta. Either kind opens in any edgeban of this version.
// One without duties may have a list of them as "duties" in meta.
const version = 1

var (
	metaBucket     = []byte("meta")
	ledgerBucket   = []byte("ledger")
	evidenceBucket = []byte("evidence")
	registryBucket = []byte("registry")
	usageBucket    = []byte("usage")
	historyBucket  = []byte("history")
	logsBucket     = []byte("logs")
	locksBucket    = []byte("locks")
	dutiesBucket   = []byte("duties")
	// buckets is in the order of reading. The evidence is done with before the ledger takes its room.
	buckets = [][]byte{metaBucket, evidenceBucket, ledgerBucket, registryBucket, usageBucket, historyBucket, locksBucket, dutiesBucket, logsBucket}

	versionKey       = []byte("version")
	format1TailKey   = []byte("tail")
	format2DutiesKey = []byte("duties")
	patternsKey      = []byte("patterns")
)

// A Store may be read by many goroutines, and written by one.
type Store struct {
	path string
	lock *os.File
	// file is as this process left it.
	file    fs.FileInfo
	notices health.Notices
	// memosAtOpen are those that the file held.
	memosAtOpen Memos
	// unfiledDuties are for the first save.
	unfiledDuties action.Changes
	db            atomic.Pointer[bbolt.DB]
	// broken is true once bbolt has panicked, after which its locks may be held for good.
	broken atomic.Bool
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
	Usage    map[string]apikey.Usage
	Locks    lockout.Changes
	Duties   action.Changes
	// Events are in batches, so that many are never copied.
	Events [][]Event
	// HistoryStart is the time before which events are dropped.
	HistoryStart time.Time
	// These are nil if they have not changed.
	Positions *PositionChange
	Memos     *MemoChange
}

func (u *Update) addUsage(all []apikey.Usage) {
	if u.Usage == nil {
		u.Usage = map[string]apikey.Usage{}
	}
	for _, usage := range all {
		u.Usage[usage.Consumer] = usage
	}
}

func (u *Update) isEmpty() bool {
	return len(u.Changes)+len(u.Evidence)+len(u.Events)+len(u.Entries)+len(u.Usage)+len(u.Locks)+len(u.Duties) == 0 && u.Positions == nil && u.Memos == nil
}

// Write returns once the update is on disk. It is one transaction, so that after a crash the bans, their
// history and the places in the logs agree. After an error it can be given again.
func (s *Store) Write(u Update) error {
	if u.isEmpty() {
		return nil
	}
	err := s.use(func(db *bbolt.DB) error { return db.Update(func(tx *bbolt.Tx) error { return write(tx, u) }) })
	if info, err := os.Stat(s.path); err == nil && os.SameFile(info, s.file) {
		s.file = info
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", s.path, err)
	}
	return nil
}

func write(tx *bbolt.Tx, u Update) error {
	slices.SortFunc(u.Changes, func(a, b banner.Change) int { return a.Client.Compare(b.Client) }) // bbolt is quick only with keys in order
	ledger := tx.Bucket(ledgerBucket)
	evidence := tx.Bucket(evidenceBucket).Cursor()
	ledger.FillPercent = 0.9 // the default leaves pages half empty after a long run of keys
	for _, change := range u.Changes {
		if err := writeClient(ledger, evidence, clientKey(change.Client), change.After); err != nil {
			return err
		}
	}
	return writeRest(tx, u)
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
	return ledger.Put(key, withChecksum(pack(records)))
}

func writeRest(tx *bbolt.Tx, u Update) error {
	inOrder := func(a, b BanKey) int { return a.Client.Compare(b.Client) }
	for _, ban := range slices.SortedFunc(maps.Keys(u.Evidence), inOrder) {
		if tx.Bucket(ledgerBucket).Get(clientKey(ban.Client)) == nil {
			continue // nothing would ever remove it
		}
		if err := put(tx.Bucket(evidenceBucket), ban.key(), u.Evidence[ban]); err != nil {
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
	if err := writeChanges(tx, locksBucket, u.Locks); err != nil {
		return err
	}
	if err := writeDuties(tx, u.Duties); err != nil {
		return err
	}
	if u.Memos != nil {
		if err := writeMemos(tx.Bucket(metaBucket), u.Memos); err != nil {
			return err
		}
	}
	if u.Positions != nil {
		if err := writePositions(tx, u.Positions); err != nil {
			return err
		}
	}
	return writeHistory(tx.Bucket(historyBucket), u.Events, u.HistoryStart)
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
func (s *Store) Close() error { return errors.Join(s.use((*bbolt.DB).Close), s.lock.Close()) }

func (s *Store) view(read func(*bbolt.Tx) error) error {
	return s.use(func(db *bbolt.DB) error { return db.View(read) })
}

var errDamaged = errors.New("the file is damaged")

func (s *Store) use(do func(*bbolt.DB) error) error {
	if s.broken.Load() {
		return errDamaged
	}
	db := s.db.Load()
	err := withoutPanic(func() error { return do(db) })
	if errors.Is(err, errDamaged) && db == s.db.Load() {
		s.broken.Store(true)
	}
	return err
}

// withoutPanic turns what bbolt does on a damaged file, a panic or a memory fault, into an error.
func withoutPanic(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%w: %v", errDamaged, r)
		}
	}()
	return use()
}

const clientKeySize = 17

// clientKey has one length for both families, so that no key begins another.
func clientKey(client netip.Prefix) []byte {
	addr := client.Addr().As16()
	return append(addr[:], byte(client.Bits()))
}

func (b BanKey) key() []byte { return append(append(clientKey(b.Client), '/'), b.Jail...) }
