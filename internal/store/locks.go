package store

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/edgeban/edgeban/internal/guard/lockout"
)

func (u *Update) addLocks(changes lockout.Changes) {
	if u.Locks == nil {
		u.Locks = lockout.Changes{}
	}
	maps.Copy(u.Locks, changes)
}

func writeLocks(tx *bbolt.Tx, changes lockout.Changes) error {
	if len(changes) == 0 {
		return nil
	}
	bucket, err := tx.CreateBucketIfNotExists(locksBucket)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		if changes[name] == nil {
			err = bucket.Delete([]byte(name))
		} else {
			err = put(bucket, []byte(name), changes[name])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) readLock(key, value []byte) error {
	var lock lockout.Lock
	if err := json.Unmarshal(value, &lock); err != nil || lock.ID == "" || lock.Key.Validate() != nil {
		return cmp.Or(err, errMisfiled)
	}
	if lock.Name() != string(key) {
		l.Note(errMisfiled)
	}
	l.Locks = append(l.Locks, lock)
	return nil
}
