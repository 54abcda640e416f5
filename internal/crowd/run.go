package crowd

import (
	"context"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/wake"
)

// A Report is what a host adds to the cluster's count.
type Report struct {
	// Clients are those who are new to the present Step.
	Clients  []client.ID
	Usual    int
	LastSeen time.Time
}

// A ClusterCount is the count of all hosts. Its Usual is the sum of theirs, which is too high rather than too low.
type ClusterCount struct {
	Reading
	LastSeen time.Time
}

// Options connect a running meter to the daemon.
type Options struct {
	Now func() time.Time
	// OnChange is told when a crowd begins and ends.
	OnChange func(isCrowd bool)
	// Share is nil on a host that stands alone.
	Share func(context.Context, Report) (ClusterCount, error)
}

// Run judges until ctx ends: each second, and at once when a threshold is near.
func (m *Meter) Run(ctx context.Context, options Options) {
	var sharer sync.WaitGroup
	defer sharer.Wait()
	shareDue, shared := make(chan struct{}, 1), make(chan struct{}, 1)
	sharer.Go(func() { // so that a Redis which hangs delays no verdict
		for range shareDue {
			m.share(ctx, options)
			wake.Up(shared)
		}
	})
	defer close(shareDue)
	wasCrowd := false
	for sharing := true; ; {
		if isCrowd := m.Judge(options.Now()); isCrowd != wasCrowd {
			wasCrowd = isCrowd
			options.OnChange(isCrowd)
		}
		settings := m.currentSettings()
		if sharing && settings.Shared && options.Share != nil {
			wake.Up(shareDue)
		}
		var second <-chan time.Time
		if settings.Floor > 0 {
			second = time.After(time.Second)
		}
		sharing = true
		select {
		case <-ctx.Done():
			return
		case <-second:
		case <-m.due:
		case <-shared:
			sharing = false
		}
	}
}

func (m *Meter) currentSettings() Settings {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.settings
}

func (m *Meter) share(ctx context.Context, options Options) {
	m.mu.Lock()
	report := Report{Clients: m.unshared, Usual: m.latest.Usual, LastSeen: m.lastSeen}
	m.unshared = nil
	m.mu.Unlock()
	count, err := options.Share(ctx, report)
	if err != nil { // which status shows, as a Redis out of reach
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if count.LastSeen.Sub(m.lastSeen) > time.Second { // less is its own, come back by another clock
		m.lastSeen = count.LastSeen
	}
	m.clusterCount = count.Reading
	m.clusterCountAt = options.Now()
	if m.cluster.sees(m.clusterCount, m.settings, false) {
		m.noteCrowdLocked(m.clusterCount, m.clusterCountAt)
	}
}
