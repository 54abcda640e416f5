package store

import (
	"cmp"
	"encoding/json"

	"github.com/edgeban/edgeban/internal/guard/lockout"
)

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
