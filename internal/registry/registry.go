// Package registry holds what operators set while the daemon runs: API keys, overrides of tiers, and the mode.
//
// Like the ledger it ends equal whatever the order of its entries, so the disk and Redis can both simply keep them.
package registry

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/guard/apikey"
	"github.com/edgeban/edgeban/internal/safetext"
)

// An Entry is one decision, on just one of Key, Tier and Mode. Its JSON form is what is stored and shared.
type Entry struct {
	At     time.Time `json:"at"`
	Node   string    `json:"node,omitempty"`
	User   string    `json:"user,omitempty"`
	Reason string    `json:"reason,omitempty"`

	Key  *APIKey   `json:"key,omitempty"`
	Tier *Override `json:"tier,omitempty"`
	Mode *Mode     `json:"mode,omitempty"`
}

// An Override replaces the numbers of a tier, or with none goes back to those configured.
type Override struct {
	Name    string       `json:"name"`
	Numbers *apikey.Tier `json:"numbers,omitempty"`
}

// A Mode holds until a time, after which all is Normal.
type Mode struct {
	Name  ModeName  `json:"name"`
	Until time.Time `json:"until,omitzero"`
}

// A ModeName is a way for the whole cluster to behave.
type ModeName string

// The modes.
const (
	Normal ModeName = "normal"
	// Attack tightens thresholds.
	Attack ModeName = "attack"
	// Observe enforces nothing.
	Observe ModeName = "observe"
)

const modeID = "mode"

// ID is the same for entries that replace each other.
func (e Entry) ID() string {
	switch {
	case e.Key != nil:
		return keyID(e.Key.Hash)
	case e.Tier != nil:
		return tierID(e.Tier.Name)
	}
	return modeID
}

func keyID(hash string) string  { return "key " + hash }
func tierID(name string) string { return "tier " + name }

// ErrUnknownKind marks an entry that a later version may have written.
var ErrUnknownKind = errors.New("the entry is of an unknown kind")

// Validate reports why an entry cannot be used.
func (e Entry) Validate() error {
	switch {
	case e.At.Unix() < 0:
		return errors.New("the entry has no time")
	case e.Key != nil && (e.Tier != nil || e.Mode != nil), e.Tier != nil && e.Mode != nil:
		return errors.New("the entry is of several kinds")
	case e.Key != nil:
		if !safetext.IsName(e.Key.Name) || !safetext.IsName(e.Key.Tier) || len(e.Key.Hash) != 64 {
			return errors.New("a key's name has up to 128 letters, digits, dots, dashes and underscores")
		}
		return nil
	case e.Tier != nil:
		if !safetext.IsName(e.Tier.Name) {
			return errors.New("the tier has no valid name")
		}
		return cmp.Or(e.Tier.Numbers, &apikey.Tier{}).Validate()
	case e.Mode != nil && slices.Contains([]ModeName{Normal, Attack, Observe}, e.Mode.Name):
		return nil
	}
	return ErrUnknownKind
}

// overrules lets the later decision win, but nothing undo a revocation: a host that missed it may change the key later.
func (e Entry) overrules(other Entry) bool {
	if e.Key != nil && e.Key.Revoked != other.Key.Revoked {
		return e.Key.Revoked
	}
	if order := e.At.Compare(other.At); order != 0 {
		return order > 0
	}
	mine, _ := json.Marshal(e) // a valid entry has a JSON form
	theirs, _ := json.Marshal(other)
	return string(mine) > string(theirs)
}

// A Registry is safe for concurrent use. Its entries are never changed, only replaced.
type Registry struct {
	mu      sync.RWMutex
	entries map[string]Entry
	unsaved []Entry
}

// New takes the entries that were stored.
func New(stored []Entry) *Registry {
	r := &Registry{entries: map[string]Entry{}}
	r.Merge(stored)
	r.unsaved = nil
	return r
}

// Merge adds valid entries, and returns those that were news.
func (r *Registry) Merge(entries []Entry) (news []Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range entries {
		if known, is := r.entries[e.ID()]; !is || e.overrules(known) {
			r.entries[e.ID()] = e
			news = append(news, e)
		}
	}
	r.unsaved = append(r.unsaved, news...)
	return news
}

// Overrule adds an operator's entries so that they overrule even those from a host whose clock runs ahead.
func (r *Registry) Overrule(entries []Entry) (entered []Entry) {
	for i, e := range entries {
		if known := r.find(e.ID()); !e.At.After(known.At) {
			entries[i].At = known.At.Add(time.Nanosecond)
		}
	}
	return r.Merge(entries)
}

func (r *Registry) find(id string) Entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.entries[id]
}

// Entries returns them all, in no order.
func (r *Registry) Entries() []Entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.entries))
}

// TakeUnsaved returns the news since the last call, oldest first.
func (r *Registry) TakeUnsaved() (news []Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	news, r.unsaved = r.unsaved, nil
	return news
}

// Override is nil unless an operator has replaced the tier's numbers.
func (r *Registry) Override(tier string) *apikey.Tier {
	if override := r.find(tierID(tier)).Tier; override != nil {
		return override.Numbers
	}
	return nil
}

// Mode is the one in force.
func (r *Registry) Mode(now time.Time) Mode {
	if mode := r.find(modeID).Mode; mode != nil && now.Before(mode.Until) {
		return *mode
	}
	return Mode{Name: Normal}
}
