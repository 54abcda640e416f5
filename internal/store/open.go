package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"time"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/tailer"
	"github.com/edgeban/edgeban/limiter"
)

var (
	errNewer   = errors.New("it was written by a newer edgeban: upgrade, or give this one another state_dir")
	errMissing = errors.New("a part of it is missing")
)

// Contents is what a store held when it was opened.
type Contents struct {
	Records []banner.Record
	Entries []registry.Entry
	Usage   []limiter.Usage
	Tail    tailer.State
	Alerts  alert.Book
	// Damage says what was wrong with the file and where it is now. The rest is then what could be saved of it.
	Damage string
}

// Open opens or creates the store at path, for this process alone.
func Open(path string) (*Store, Contents, error) {
	lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, Contents{}, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, Contents{}, errors.Join(fmt.Errorf("another edgeban is already running on %s: stop it, or give this one another state_dir (%w)", path, err), lock.Close())
	}
	s := &Store{lock: lock}
	contents, err := s.open(path)
	if err != nil {
		return nil, Contents{}, errors.Join(fmt.Errorf("opening %s: %w", path, err), lock.Close())
	}
	return s, contents, nil
}

func (s *Store) open(path string) (contents Contents, err error) {
	// The first pass only reads, so that a damaged file stays as it was found.
	err = guarded(func() error { return load(path, &contents) })
	switch {
	case errors.Is(err, errNewer), errors.Is(err, fs.ErrPermission), errors.Is(err, unix.ENOMEM), errors.Is(err, unix.EMFILE):
		return contents, err
	case errors.Is(err, fs.ErrNotExist):
		err = create(path, contents, "")
	case err != nil:
		aside := path + ".damaged-" + time.Now().UTC().Format("20060102T150405.000000")
		contents.Damage = fmt.Sprintf("%s was damaged (%v) and is set aside as %s; %d records were saved from it, and any others are lost",
			path, err, aside, len(contents.Records))
		err = create(path, contents, aside)
	}
	if err != nil {
		return contents, err
	}
	s.db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second, FreelistType: bbolt.FreelistMapType})
	return contents, err
}

// load reads all that it can, and returns the first fault.
func load(path string, contents *Contents) error {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, PreLoadFreelist: true, Timeout: time.Second})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		meta := tx.Bucket(metaBucket)
		if meta == nil {
			return errMissing
		}
		var written int
		fault := decode(meta.Get(versionKey), &written)
		if written > version {
			return fmt.Errorf("its format is version %d, not %d: %w", written, version, errNewer)
		}
		if slices.ContainsFunc(buckets, func(name []byte) bool { return tx.Bucket(name) == nil }) {
			return errMissing
		}
		if value := meta.Get(tailKey); value != nil {
			fault = cmp.Or(fault, decode(value, &contents.Tail))
		}
		if value := meta.Get(alertsKey); value != nil {
			fault = cmp.Or(fault, decode(value, &contents.Alerts))
		}
		reader := unpacker{texts: map[string]string{}}
		contents.Records = make([]banner.Record, 0, tx.Bucket(ledgerBucket).Stats().KeyN)
		walked := tx.Bucket(ledgerBucket).ForEach(func(key, value []byte) error {
			records, err := reader.unpack(value)
			fault = cmp.Or(fault, err)
			for _, r := range records {
				if err := r.Validate(); err != nil || !bytes.Equal(key, clientKey(r.Client)) {
					fault = cmp.Or(fault, err, errors.New("a record is filed under another client"))
				} else {
					contents.Records = append(contents.Records, r)
				}
			}
			return nil
		})
		walk := func(_, _ []byte) error { return nil }
		return cmp.Or(fault, walked,
			loadAll(tx.Bucket(registryBucket), &contents.Entries, registry.Entry.Validate),
			loadAll(tx.Bucket(usageBucket), &contents.Usage, func(limiter.Usage) error { return nil }),
			tx.Bucket(evidenceBucket).ForEach(walk), tx.Bucket(historyBucket).ForEach(walk))
	})
}

func loadAll[T any](bucket *bbolt.Bucket, all *[]T, validate func(T) error) (fault error) {
	walked := bucket.ForEach(func(_, sealed []byte) error {
		var value T
		err := decode(sealed, &value)
		if err = cmp.Or(err, validate(value)); err == nil {
			*all = append(*all, value)
		}
		fault = cmp.Or(fault, err)
		return nil
	})
	return cmp.Or(fault, walked)
}

// create builds a store under another name first, so that a crash leaves none that is half made.
// If aside is set, the file at path is moved there.
func create(path string, contents Contents, aside string) error {
	draft := path + ".new"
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
		return put(tx.Bucket(metaBucket), versionKey, version)
	})
	if err == nil {
		saved := Update{Entries: contents.Entries, Usage: map[string]limiter.Usage{}, Tail: &contents.Tail, Alerts: contents.Alerts}
		for _, u := range contents.Usage {
			saved.Usage[u.Consumer] = u
		}
		byClient := map[netip.Prefix][]banner.Record{}
		for _, r := range contents.Records {
			byClient[r.Client] = append(byClient[r.Client], r)
		}
		for client, records := range byClient {
			saved.Changes = append(saved.Changes, banner.Change{Client: client, After: records})
		}
		err = (&Store{db: db}).Write(saved)
	}
	if err = errors.Join(err, db.Close()); err == nil && aside != "" {
		err = os.Rename(path, aside)
	}
	if err != nil {
		return err
	}
	return os.Rename(draft, path)
}
