package alert

import (
	"maps"
	"time"
)

// baselineWindows is how many windows before the last one make up what is usual.
const baselineWindows = 12

// A series counts events by the second. Its times are on the monotonic clock.
type series struct {
	began  time.Time
	counts map[time.Duration]uint64
	// first is where the series' knowledge begins, and total the counter as it was last seen.
	first time.Duration
	total uint64
}

func newSeries() *series { return &series{began: time.Now(), counts: map[time.Duration]uint64{}} }

func (s *series) add(age time.Duration, n uint64) {
	s.counts[(time.Since(s.began) - max(age, 0)).Truncate(time.Second)] += n
}

// follow adds what a counter has gained. One that has fallen was started again.
func (s *series) follow(total uint64) {
	if total > s.total {
		s.add(0, total-s.total)
	}
	s.total = total
}

// A Level is the count of the last window, and the mean of those before it.
type Level struct {
	Now   float64 `json:"now"`
	Usual float64 `json:"usual"`
}

func (s *series) level(window time.Duration) (l Level) {
	recent := time.Since(s.began) - window
	oldest := recent - baselineWindows*window
	maps.DeleteFunc(s.counts, func(at time.Duration, _ uint64) bool { return at < oldest })
	for at, n := range s.counts {
		if at >= recent {
			l.Now += float64(n)
		} else {
			l.Usual += float64(n)
		}
	}
	l.Usual /= max(float64(recent-max(oldest, s.first))/float64(window), 1)
	return l
}
