// Package crowd tells when far more addresses are visiting than is usual. It is told of visits, and knows neither
// where they come from nor what is done about a crowd.
package crowd

import (
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/wake"
)

const (
	// UnknownUsual is more than any count can reach.
	UnknownUsual = 1 << 30
	// clusterCountLife is how long the cluster's count holds, while Redis gives no new one.
	clusterCountLife = 5 * time.Second
	// maxUnshared bounds the clients who wait for Redis.
	maxUnshared = 20_000
	// sharesPerThreshold makes a host report after that part of a crowd, so that none sees much of one before the cluster knows.
	sharesPerThreshold = 25
)

// Saved is what outlives the process.
type Saved struct {
	LastSeen time.Time     `json:"last_seen,omitzero"`
	Peaks    map[int64]int `json:"peaks,omitempty"`
}

// A Reading counts the addresses of the last minute, and of its last seconds.
type Reading struct{ Addresses, Latest, Usual int }

func (r Reading) excess() int { return r.Addresses - r.Usual }

// A judge tells a crowd from what remains of one in the window.
type judge struct {
	threshold int
	wasAbove  bool
}

// sees reports whether a reading has just reached the threshold, or is above it and still being fed.
func (j *judge) sees(r Reading, s Settings, hasMoved bool) bool {
	j.threshold = s.threshold(r.Usual)
	isAbove := r.Addresses >= j.threshold && !hasMoved
	seen := isAbove && (!j.wasAbove || r.Latest*(60/Step) >= j.threshold)
	j.wasAbove = isAbove
	return seen
}

// A Meter is safe for concurrent use.
type Meter struct {
	// due wakes Run ahead of its time.
	due chan struct{}

	mu           sync.Mutex
	settings     Settings
	window       window
	history      history
	own, cluster judge
	lastSeen     time.Time
	// latest is the last reading, and cause the one at which the crowd was last seen.
	latest, cause Reading
	// clusterCount is the last that Redis gave.
	clusterCount   Reading
	clusterCountAt time.Time
	// unshared has the clients who are new to their step, if hosts count together.
	unshared []client.ID
}

// New returns a meter that sees no crowd until it is configured.
func New(saved Saved, now time.Time) *Meter {
	return &Meter{due: make(chan struct{}, 1), lastSeen: saved.LastSeen, history: history{from: now.Unix()/60 + 1, peaks: saved.Peaks}}
}

// Configure keeps the counts.
func (m *Meter) Configure(settings Settings) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.settings = settings
	wake.Up(m.due)
}

// Relearn is for a log whose last minutes could not all be shown to See. No crowd begins until a whole minute is known.
func (m *Meter) Relearn(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.history.notBefore = now.Unix()/60 + 1
	m.history.from = m.history.notBefore
}

// See counts a client whom the site has answered. Lines may come late, and in any order.
func (m *Meter) See(id client.ID, at, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	hash, second := hashOf(id), min(at.Unix(), now.Unix())
	m.history.see(hash, second/60, now.Unix()/60)
	m.countLocked(id, hash, second, now)
}

// SeeRefused counts a client who was turned away because of a crowd. That keeps the crowd going, and never becomes usual.
func (m *Meter) SeeRefused(id client.ID, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	hash := hashOf(id)
	m.history.at(now.Unix() / 60).refused.add(hash)
	m.countLocked(id, hash, now.Unix(), now)
}

// SeePass counts a client who has answered a challenge. A crowd of such is one of people, and becomes usual.
func (m *Meter) SeePass(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.history.at(now.Unix()/60).passes++
}

func (m *Meter) countLocked(id client.ID, hash uint64, second int64, now time.Time) {
	isNew, isNewToStep := m.window.see(hash, second, now.Unix())
	if isNew && m.window.total == m.own.threshold {
		wake.Up(m.due)
	}
	if !isNewToStep || !m.settings.Shared || len(m.unshared) == maxUnshared {
		return
	}
	m.unshared = append(m.unshared, id)
	if len(m.unshared) == m.cluster.threshold/sharesPerThreshold+1 && !m.isOnLocked(now) {
		wake.Up(m.due)
	}
}

func (m *Meter) isOnLocked(now time.Time) bool {
	return m.settings.Floor > 0 && now.Before(m.lastSeen.Add(m.settings.For))
}

// Judge looks at this host's count, and reports whether there is a crowd.
func (m *Meter) Judge(now time.Time) (isCrowd bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.settings.Floor == 0 {
		return false
	}
	if m.lastSeen.After(now) { // the clock was set back
		m.lastSeen = now
	}
	m.window.advance(now.Unix())
	usual, known := m.history.usual(now.Unix() / 60)
	if !known {
		usual = UnknownUsual
	}
	m.latest = Reading{Addresses: m.window.total, Latest: m.window.latest(), Usual: usual}
	if m.own.sees(m.latest, m.settings, m.hasMovedHereLocked(now)) {
		m.noteCrowdLocked(m.latest, now)
	}
	return m.isOnLocked(now)
}

// hasMovedHereLocked reports whether most of this host's gain is the others' loss, as after a failover.
func (m *Meter) hasMovedHereLocked(now time.Time) bool {
	return now.Sub(m.clusterCountAt) < clusterCountLife && 2*m.clusterCount.excess() < m.latest.excess()
}

func (m *Meter) noteCrowdLocked(cause Reading, now time.Time) {
	m.lastSeen = now
	m.cause = cause
}

// Saved is for New.
func (m *Meter) Saved() Saved {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Saved{LastSeen: m.lastSeen.UTC().Truncate(time.Second), Peaks: m.history.peaks}
}

// Status is what a host sees.
type Status struct {
	// Addresses are those of the last minute on this host. Usual is null while it is being learned.
	Addresses int  `json:"addresses"`
	Usual     *int `json:"usual"`
	// Until is absent unless there is a crowd.
	Until time.Time `json:"until,omitzero"`
	// Cause is the count by which this host last saw it, which may be the cluster's.
	Cause Reading `json:"-"`
}

// Status is nil if nobody watches for crowds.
func (m *Meter) Status(now time.Time) *Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.settings.Floor == 0 {
		return nil
	}
	m.window.advance(now.Unix())
	status := &Status{Addresses: m.window.total, Cause: m.cause}
	if m.latest.Usual != UnknownUsual {
		status.Usual = new(m.latest.Usual)
	}
	if m.isOnLocked(now) {
		status.Until = m.lastSeen.Add(m.settings.For).UTC().Truncate(time.Second)
	}
	return status
}
