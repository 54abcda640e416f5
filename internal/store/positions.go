package store

import (
	"encoding/binary"
	"errors"
	"slices"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/edgeban/edgeban/internal/source/file"
)

// A PositionChange is what has changed of the places in the logs.
type PositionChange struct {
	// Whole is true if Files takes the place of all that is stored.
	Whole    bool
	Patterns []string
	Files    []file.Position
	Gone     []uint64
}

// savedPositions is a state as it is on disk. The zero value knows nothing of that.
type savedPositions struct {
	patterns []string
	files    map[uint64]file.Position
}

// changeTo is nil if there is none.
func (s *savedPositions) changeTo(state file.State) *PositionChange {
	change := &PositionChange{Whole: s.files == nil, Patterns: state.Patterns}
	kept := 0
	for _, p := range state.Files {
		saved, known := s.files[p.ID]
		if known {
			kept++
		}
		if !saved.Equal(&p) {
			change.Files = append(change.Files, p)
		}
	}
	if kept < len(s.files) {
		present := make(map[uint64]bool, len(state.Files))
		for _, p := range state.Files {
			present[p.ID] = true
		}
		for id := range s.files {
			if !present[id] {
				change.Gone = append(change.Gone, id)
			}
		}
	}
	if !change.Whole && len(change.Files)+len(change.Gone) == 0 && slices.Equal(s.patterns, state.Patterns) {
		return nil
	}
	return change
}

func (s *savedPositions) apply(change *PositionChange) {
	if change.Whole {
		s.files = map[uint64]file.Position{}
	}
	s.patterns = change.Patterns
	for _, p := range change.Files {
		s.files[p.ID] = p
	}
	for _, id := range change.Gone {
		delete(s.files, id)
	}
}

func positionKey(id uint64) []byte { return binary.BigEndian.AppendUint64(nil, id) }

func writePositions(tx *bbolt.Tx, change *PositionChange) error {
	if change.Whole {
		if err := tx.DeleteBucket(logsBucket); err != nil && !errors.Is(err, bolterrors.ErrBucketNotFound) {
			return err
		}
		if err := tx.Bucket(metaBucket).Delete(format1TailKey); err != nil {
			return err
		}
	}
	logs, err := tx.CreateBucketIfNotExists(logsBucket)
	if err != nil {
		return err
	}
	for _, p := range change.Files {
		if err := put(logs, positionKey(p.ID), p); err != nil {
			return err
		}
	}
	for _, id := range change.Gone {
		if err := logs.Delete(positionKey(id)); err != nil {
			return err
		}
	}
	patterns, err := marshal(change.Patterns)
	if err != nil || slices.Equal(logs.Get(patternsKey), patterns) {
		return err
	}
	return logs.Put(patternsKey, patterns)
}
