package store

import (
	"cmp"
	"encoding/json"

	"go.etcd.io/bbolt"

	"github.com/edgeban/edgeban/internal/action"
)

// writeDuties also ends format 2's list of them. The first changes that are written hold all of that list.
func writeDuties(tx *bbolt.Tx, changes action.Changes) error {
	if len(changes) == 0 {
		return nil
	}
	if err := tx.Bucket(metaBucket).Delete(format2DutiesKey); err != nil {
		return err
	}
	return writeChanges(tx, dutiesBucket, changes)
}

func dutiesByName(duties []action.Duty) action.Changes {
	changes := action.Changes{}
	for _, duty := range duties {
		changes[duty.Name()] = &duty
	}
	return changes
}

func (l *loader) readFormat2Duties(value []byte) error {
	err := json.Unmarshal(value, &l.Duties)
	l.unfiledDuties = dutiesByName(l.Duties)
	return err
}

func (l *loader) readDuty(key, value []byte) error {
	var duty action.Duty
	if err := json.Unmarshal(value, &duty); err != nil || duty.Action == "" || !duty.Client.IsValid() {
		return cmp.Or(err, errMisfiled)
	}
	if duty.Name() != string(key) {
		l.Note(errMisfiled)
	}
	l.Duties = append(l.Duties, duty)
	return nil
}
