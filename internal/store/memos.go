package store

import (
	"reflect"

	"go.etcd.io/bbolt"

	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/crowd"
	"github.com/edgeban/edgeban/internal/hostnames"
	"github.com/edgeban/edgeban/internal/source/journal"
)

// Memos are the small states of other parts. Each is stored whole, under its own key, whenever it has changed.
// An owner must never change what it has handed out.
type Memos struct {
	Alerts  alert.Active
	Journal journal.Cursors
	Names   hostnames.Answers
	// Logins names the routes whose signs of a failed login are proven.
	Logins []string
	Crowd  crowd.Saved
	// PassSecret signs passes. In a cluster it is the last one that Redis gave.
	PassSecret string
}

// byKey points to each memo.
func (m *Memos) byKey() map[string]any {
	return map[string]any{
		"alerts": &m.Alerts, "journal": &m.Journal, "names": &m.Names, "logins": &m.Logins, "crowd": &m.Crowd, "pass-secret": &m.PassSecret,
	}
}

// A MemoChange is the memos, and what the store holds of them.
type MemoChange struct{ Now, Stored Memos }

// changeTo returns nil if nothing has changed.
func (m Memos) changeTo(now Memos) *MemoChange {
	if reflect.DeepEqual(m, now) {
		return nil
	}
	return &MemoChange{now, m}
}

func writeMemos(meta *bbolt.Bucket, change *MemoChange) error {
	stored := change.Stored.byKey()
	for key, memo := range change.Now.byKey() {
		if reflect.DeepEqual(memo, stored[key]) {
			continue
		}
		if err := put(meta, []byte(key), memo); err != nil {
			return err
		}
	}
	return nil
}
