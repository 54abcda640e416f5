package control

import (
	"time"

	"github.com/edgeban/edgeban/internal/guard/lockout"
)

// A Lock is one in force. Its values are stored only as hashes, and so cannot be shown.
type Lock struct {
	Route string `json:"route"`
	// Key is the lockout_key, and ID the hash of its values.
	Key   string    `json:"key"`
	ID    string    `json:"id"`
	Until time.Time `json:"until"`
}

// LockOf leaves out what only the daemon needs.
func LockOf(l lockout.Lock) Lock {
	return Lock{Route: l.Route, Key: string(l.Key), ID: l.ID, Until: l.Until}
}

// A LockList may lack some, if it has a Doubt.
type LockList struct {
	Locks []Lock `json:"locks"`
	Doubt string `json:"locks_doubt,omitempty"`
}

// Unlocked names the routes on which a lock was lifted.
type Unlocked struct {
	Routes []string `json:"routes"`
	Count  int      `json:"count"`
	// Remaining counts the locks that stay, since they have other parts besides the one that was given.
	Remaining int `json:"remaining,omitempty"`
	// Keys has each lockout_key in use.
	Keys []string `json:"keys,omitempty"`
}
