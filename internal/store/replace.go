package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"

	"github.com/edgeban/edgeban/internal/health"
)

// keepInPlace stores everything anew if someone has removed, replaced or overwritten the file.
// It calls everything only if the open file can no longer be believed.
func (s *Store) keepInPlace(everything func() Update) error {
	info, err := os.Stat(s.path)
	same := err == nil && os.SameFile(info, s.file)
	var outcome string
	switch {
	case same && !s.broken.Load() && info.Size() == s.file.Size() && info.ModTime().Equal(s.file.ModTime()):
		return nil
	case same || s.broken.Load():
		outcome = "was overwritten while edgeban ran, so it was stored anew at %s. Only the history and the lines of bans may have gaps"
		err = s.rebuild(everything())
	default:
		outcome = "was removed or replaced while edgeban ran, so it was stored anew at %s and nothing is lost"
		err = s.copyToPath()
	}
	if err != nil {
		return fmt.Errorf("%s was removed or changed, and cannot be made again: %w", s.path, err)
	}
	message := s.path + " " + fmt.Sprintf(outcome, time.Now().Format(time.TimeOnly)) + ": to change the state, stop edgeban first"
	s.notices.Note(health.Problem{Kind: health.Store, Subject: "replaced", Message: message})
	return nil
}

// copyToPath relies on the open file, which can be read without a name.
func (s *Store) copyToPath() error {
	if err := s.lockAgain(); err != nil {
		return err
	}
	if err := s.view(func(tx *bbolt.Tx) error { return tx.CopyFile(draftOf(s.path), 0o600) }); err != nil {
		return err
	}
	return s.openDraft()
}

// rebuild takes from the file only what is nowhere else.
func (s *Store) rebuild(u Update) error {
	if err := s.lockAgain(); err != nil {
		return err
	}
	if found, err := loadToRemake(s.path); err == nil {
		u.Events, u.Evidence = found.events, found.evidence
	}
	if err := writeDraft(s.path, u); err != nil {
		return err
	}
	return s.openDraft()
}

func (s *Store) lockAgain() error {
	if err := os.MkdirAll(filepath.Dir(s.path), 0o750); err != nil {
		return err
	}
	_ = s.lock.Close() // its file may be gone too, and this may be the second try
	lock, err := takeLock(s.path)
	if err == nil {
		s.lock = lock
	}
	return err
}

func (s *Store) openDraft() error {
	db, info, err := openDB(draftOf(s.path))
	if err != nil {
		return err
	}
	if err := errors.Join(db.Sync(), putDraftInPlace(s.path, asideName(s.path, "replaced"))); err != nil {
		return errors.Join(err, db.Close())
	}
	old := s.db.Swap(db)
	s.file = info
	s.broken.Store(false)
	go func() { _ = withoutPanic(old.Close) }() // which never returns if a fault has left one of its locks held
	return nil
}
