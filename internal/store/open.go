package store

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"time"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/action"
	"github.com/edgeban/edgeban/internal/guard/apikey"
	"github.com/edgeban/edgeban/internal/guard/lockout"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/source/file"
)

// Contents is what a store held when it was opened, apart from the ledger.
type Contents struct {
	Entries   []registry.Entry
	Usage     []apikey.Usage
	Locks     []lockout.Lock
	Duties    []action.Duty
	Positions file.State
	Memos
	// Damage says what was wrong with the file and where it is now. Incomplete is true if that may have cost anything.
	Damage     string
	Incomplete bool

	// unfiledDuties are those of format 2, which have no keys of their own yet.
	unfiledDuties action.Changes
}

// Open opens or creates the store at path, for this process alone. It hands the ledger's records to restore
// one by one, since a list of them would take more room than the ledger does.
func Open(path string, restore func(banner.Record)) (*Store, Contents, error) {
	lock, err := takeLock(path)
	if err != nil {
		return nil, Contents{}, err
	}
	s := &Store{path: path, lock: lock}
	contents, err := prepare(path, restore)
	var db *bbolt.DB
	if err == nil {
		db, s.file, err = openDB(path)
	}
	if err != nil {
		return nil, Contents{}, errors.Join(fmt.Errorf("opening %s: %w", path, err), lock.Close())
	}
	s.db.Store(db)
	s.memosAtOpen = contents.Memos
	s.unfiledDuties = contents.unfiledDuties
	return s, contents, nil
}

func takeLock(path string) (*os.File, error) {
	lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("another edgeban is already running on %s: stop it, or give this one another state_dir (%w)", path, err), lock.Close())
	}
	return lock, nil
}

func openDB(path string) (*bbolt.DB, fs.FileInfo, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second, FreelistType: bbolt.FreelistMapType})
	return db, info, err
}

// prepare leaves a sound file at path.
func prepare(path string, restore func(banner.Record)) (Contents, error) {
	l, err := load(path, restore)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Contents{}, create(path, Update{}, asideName(path, "replaced"))
	case err != nil:
		return Contents{}, err
	case l.First == nil:
		return l.Contents, nil
	}
	l, err = loadToRemake(path)
	if err != nil {
		return Contents{}, err
	}
	aside, events := asideName(path, "damaged"), 0
	for _, batch := range l.events {
		events += len(batch)
	}
	outcome := "all that it held was saved"
	if l.Incomplete {
		outcome = fmt.Sprintf("%d records and %d events of the history were saved from it, and any others are lost. Logs are read from their present ends", len(l.records), events)
	}
	l.Damage = fmt.Sprintf("%s was damaged (%v) and is set aside as %s; %s", path, l.First, aside, outcome)
	return l.Contents, create(path, l.update(), aside)
}

func asideName(path, why string) string {
	return path + "." + why + "-" + time.Now().UTC().Format("20060102T150405.000000")
}

// create moves any file that is at path aside.
func create(path string, u Update, aside string) error {
	if err := writeDraft(path, u); err != nil {
		return err
	}
	return putDraftInPlace(path, aside)
}

// draftOf is where a store is built, so that a crash leaves none that is half made.
func draftOf(path string) string { return path + ".new" }

func putDraftInPlace(path, aside string) error {
	if err := os.Rename(path, aside); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(draftOf(path), path)
}

func writeDraft(path string, u Update) error {
	draft := draftOf(path)
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	db, err := bbolt.Open(draft, 0o600, nil)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		for _, name := range buckets {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		if err := put(tx.Bucket(metaBucket), versionKey, version); err != nil {
			return err
		}
		return write(tx, u)
	})
	return errors.Join(err, db.Close())
}

// update leaves out the places in the logs, which the first save stores.
func (l *loader) update() Update {
	u := Update{Entries: l.Entries, Memos: &MemoChange{Now: l.Memos}, Events: l.events, Evidence: l.evidence, Locks: lockout.Changes{}, Duties: dutiesByName(l.Duties)}
	u.addUsage(l.Usage)
	for _, lock := range l.Locks {
		u.Locks[lock.Name()] = &lock
	}
	byClient := map[netip.Prefix][]banner.Record{}
	for _, r := range l.records {
		byClient[r.Client] = append(byClient[r.Client], r)
	}
	for client, records := range byClient {
		u.Changes = append(u.Changes, banner.Change{Client: client, After: records})
	}
	return u
}
