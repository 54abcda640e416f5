package store

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/store/boltfile"
)

const (
	// maxEvents bounds the history, whatever its retention. The oldest go first.
	maxEvents = 1_000_000
	// eventsPerValue is also what one damaged value costs.
	eventsPerValue = 50
	historyKeySize = 16
	// eventStart stands nowhere else in a value, since texts have their quotes escaped.
	eventStart = `{"at":`
)

// An Event is one line of the audit trail.
type Event struct {
	At time.Time `json:"at"`
	// Action is ban, observe, unban, allow, lock, unlock, key, tier or mode.
	Action string `json:"action"`
	// Client is set for the first four of those, and Subject for the others.
	Client  string    `json:"client,omitempty"`
	Subject string    `json:"subject,omitempty"`
	Until   time.Time `json:"until,omitzero"`
	Jail    string    `json:"jail,omitempty"`
	Node    string    `json:"node,omitempty"`
	User    string    `json:"user,omitempty"`
	Reason  string    `json:"reason,omitempty"`
	// Route is that of a lock, or the route or path of a ban's last strike, if this host saw that.
	Route string `json:"route,omitempty"`
	// Tags are the hashes of what was locked or unlocked.
	Tags []key.Tag `json:"tags,omitempty"`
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

func latestOf(events []Event) time.Time {
	return slices.MaxFunc(events, func(a, b Event) int { return a.At.Compare(b.At) }).At
}

// checkHistory finds a damaged key, which would hide or drop sound events. It decodes almost no value.
func checkHistory(values []boltfile.Item, in *boltfile.Mapping) error {
	var previous uint64
	for i, it := range values {
		in.Visit(len(it.Value))
		if len(it.Key) != historyKeySize {
			return errMisfiled
		}
		number, latest := readHistoryKey(it.Key)
		if i > 0 && number != previous+uint64(bytes.Count(it.Value, []byte(eventStart))) {
			return errMisfiled
		}
		previous = number
		if bytes.Contains(it.Value, []byte(eventStart+latest.UTC().Format(`"2006-01-02T15:04:05`))) {
			continue
		}
		var events []Event
		if json.Unmarshal(it.Value, &events) != nil || latestOf(events).Unix() != latest.Unix() {
			return errMisfiled
		}
	}
	return nil
}

func recoverEvents(values []boltfile.Item) (batches [][]Event) {
	slices.SortStableFunc(values, func(a, b boltfile.Item) int { return bytes.Compare(a.Key, b.Key) })
	for _, it := range values {
		var events []Event
		if json.Unmarshal(it.Value, &events) == nil {
			batches = append(batches, events)
		}
	}
	return batches
}

func writeHistory(history *bbolt.Bucket, batches [][]Event, forget time.Time) error {
	history.FillPercent = 1 // it only grows at the end
	var number uint64
	if key, _ := history.Cursor().Last(); key != nil {
		number, _ = readHistoryKey(key)
	}
	for chunk := range regroup(batches) {
		number += uint64(len(chunk))
		if err := put(history, historyKey(number, latestOf(chunk)), chunk); err != nil {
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
	if len(batches) == 0 {
		return nil
	}
	return history.SetSequence(number) // which format 1 numbers by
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
				s.notices.Note(health.Problem{Kind: health.Store, Subject: "history", Message: fmt.Sprintf(
					"some events in %s are damaged (%v), and history leaves them out: a restart repairs what can be", s.path, err)})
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
