// Package keep carries the state of guards over a reload, by name.
package keep

import (
	"maps"
	"slices"
	"sync"
)

// A Map is safe for concurrent use.
type Map[T any] struct {
	mu     sync.Mutex
	values map[string]T
	// wanted has the names that were asked for since the last Prune.
	wanted map[string]bool
}

// Get returns the value of a name, and creates one if there is none.
func (m *Map[T]) Get(name string, create func() T) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil {
		m.values = map[string]T{}
		m.wanted = map[string]bool{}
	}
	if _, known := m.values[name]; !known {
		m.values[name] = create()
	}
	m.wanted[name] = true
	return m.values[name]
}

// Prune ends a reload. It drops the values that the new configuration has not asked for.
func (m *Map[T]) Prune() {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.values, func(name string, _ T) bool { return !m.wanted[name] })
	clear(m.wanted)
}

// Values lists them in no order.
func (m *Map[T]) Values() []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.values))
}
