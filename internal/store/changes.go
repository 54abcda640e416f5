package store

import (
	"maps"
	"slices"

	"go.etcd.io/bbolt"
)

// The changes to a bucket are its values by their names, and nil for each that is gone.

// withChanges adds later changes to those of a write that failed, which may be nil.
func withChanges[M ~map[string]*T, T any](failed, later M) M {
	if failed == nil {
		return later
	}
	maps.Copy(failed, later)
	return failed
}

// writeChanges makes the bucket only once it has something to hold.
func writeChanges[M ~map[string]*T, T any](tx *bbolt.Tx, name []byte, changes M) error {
	if len(changes) == 0 {
		return nil
	}
	bucket, err := tx.CreateBucketIfNotExists(name)
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		if changes[key] == nil {
			err = bucket.Delete([]byte(key))
		} else {
			err = put(bucket, []byte(key), changes[key])
		}
		if err != nil {
			return err
		}
	}
	return nil
}
