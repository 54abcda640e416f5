package markers

import (
	"cmp"
	"fmt"
	"path/filepath"
	"sync"
)

// A reason for nginx to ask about everyone is no fault.
type reason string

func (r reason) Error() string { return string(r) }

const (
	rulesInForce reason = "rules are in force"
	tooWide      reason = "a ban is wider than /8 (IPv6: /32)"
	tooMany      reason = "too many networks have bans"
	pending      reason = "its markers are being written"
)

// quietFile is there only while nginx need not ask about a network that has no marker. It has a lock of its own,
// so that rules come into force at once while markers are written.
type quietFile struct {
	folder folder

	mu sync.Mutex
	// These are why it is not there.
	gap, byRules, failure error
}

const quietName = "quiet"

func (q *quietFile) setGap(gap error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.gap = gap
	q.updateLocked()
}

// hasGap reports whether a marker may be missing.
func (q *quietFile) hasGap() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.gap != nil
}

func (q *quietFile) setRulesInForce(inForce bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.byRules = nil
	if inForce {
		q.byRules = rulesInForce
	}
	if q.gap == nil {
		q.updateLocked()
	}
}

func (q *quietFile) updateLocked() {
	q.failure = nil
	if q.gap == nil && q.byRules == nil {
		_, q.failure = q.folder.add(quietName)
	} else if err := q.folder.remove(quietName); err != nil {
		q.failure = fmt.Errorf("%w; until that file is gone, new bans and rules may not take effect there", err)
	}
}

func (q *quietFile) whyMissing() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return cmp.Or(q.failure, q.gap, q.byRules)
}

// isLost reports whether someone has cleared the folder.
func (q *quietFile) isLost() bool {
	return !q.folder.has(nat64Name) || q.whyMissing() == nil && !q.folder.has(quietName)
}

// Retire has nginx ask about everyone, where a daemon that died may have left markers which nobody will keep.
func Retire(path string) error { return folder(path).remove(quietName) }

// IsDefaultFor reports whether DefaultFolder belongs to the daemon with that control socket. A second one there would hide the first's bans.
func IsDefaultFor(controlSocket string) bool {
	return filepath.Dir(controlSocket) == filepath.Dir(DefaultFolder)
}
