package store

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"
	"time"

	"go.etcd.io/bbolt"
)

const (
	// maxEvents bounds the history, whatever its retention. The oldest go first.
	maxEvents      = 1_000_000
	eventsPerValue = 1000
)

// An Event is one line of the audit trail.
type Event struct {
	At time.Time `json:"at"`
	// Action is ban, observe, unban, allow, unlock, key, tier or mode.
	Action string `json:"action"`
	// Client is set for the first four of those, and Subject for the others.
	Client  string    `json:"client,omitempty"`
	Subject string    `json:"subject,omitempty"`
	Until   time.Time `json:"until,omitzero"`
	Jail    string    `json:"jail,omitempty"`
	Node    string    `json:"node,omitempty"`
	User    string    `json:"user,omitempty"`
	Reason  string    `json:"reason,omitempty"`
	// Route is the route or path of a ban's last strike, if this host saw that.
	Route string `json:"route,omitempty"`
}

// A value's key is the number of its last event and the latest of their Unix seconds, so trimming decodes nothing.
func historyKey(number uint64, latest time.Time) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, number), uint64(latest.Unix()))
}

func readHistoryKey(key []byte) (number uint64, latest time.Time) {
	return binary.BigEndian.Uint64(key), time.Unix(int64(binary.BigEndian.Uint64(key[8:])), 0)
}

// regroup yields the events of each value. Its slice is valid until the next.
func regroup(batches [][]Event) iter.Seq[[]Event] {
	return func(yield func([]Event) bool) {
		var chunk []Event
		for _, batch := range batches {
			for _, e := range batch {
				if len(chunk) == eventsPerValue {
					if !yield(chunk) {
						return
					}
					chunk = chunk[:0]
				}
				chunk = append(chunk, e)
			}
		}
		if len(chunk) > 0 {
			yield(chunk)
		}
	}
}

func writeHistory(history *bbolt.Bucket, batches [][]Event, forget time.Time) error {
	history.FillPercent = 1 // it only grows at the end
	number := history.Sequence()
	for chunk := range regroup(batches) {
		number += uint64(len(chunk))
		latest := slices.MaxFunc(chunk, func(a, b Event) int { return a.At.Compare(b.At) }).At
		if err := put(history, historyKey(number, latest), chunk); err != nil {
			return err
		}
	}
	var old [][]byte
	cursor := history.Cursor()
	for key, _ := cursor.First(); key != nil; key, _ = cursor.Next() {
		if last, latest := readHistoryKey(key); number-last < maxEvents && !latest.Before(forget) {
			break
		}
		old = append(old, bytes.Clone(key))
	}
	for _, key := range old {
		if err := history.Delete(key); err != nil {
			return err
		}
	}
	return history.SetSequence(number)
}

// History returns the last events that are wanted, oldest first.
func (s *Store) History(since time.Time, most int, wanted func(Event) bool) (found []Event, err error) {
	err = s.view(func(tx *bbolt.Tx) error {
		cursor := tx.Bucket(historyBucket).Cursor()
		for key, value := cursor.Last(); key != nil && len(found) < most; key, value = cursor.Prev() {
			if _, latest := readHistoryKey(key); latest.Add(time.Second).Before(since) {
				continue
			}
			var events []Event
			if err := decode(value, &events); err != nil {
				return err
			}
			for _, e := range slices.Backward(events) {
				if len(found) < most && !e.At.Before(since) && wanted(e) {
					found = append(found, e)
				}
			}
		}
		return nil
	})
	slices.Reverse(found)
	return found, err
}
