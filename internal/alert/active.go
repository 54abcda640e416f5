package alert

import (
	"slices"
	"time"
)

const (
	// faultRounds is how many rounds an alert for a fault waits to begin, and to end.
	faultRounds = 6
	// An alert that has ended and could not be delivered is given up after giveUpAfter, or when maxAlerts wait.
	giveUpAfter = 24 * time.Hour
	maxAlerts   = 1000
)

// An ID tells alerts apart.
type ID struct {
	Name  Name   `json:"name"`
	Route string `json:"route,omitempty"`
}

// An Alert is one spell of trouble. Its JSON form is what is stored and shared.
type Alert struct {
	ID
	Summary string    `json:"summary"`
	Began   time.Time `json:"began"`
	Ended   time.Time `json:"ended,omitzero"`
	// Threshold is the one that raised it.
	Threshold float64 `json:"threshold"`
	// Absent counts the rounds for which the cause of an alert for a fault has been gone.
	Absent int `json:"absent,omitempty"`
	// Announced and Resolved name the receivers that have been told so.
	Announced []string `json:"announced,omitempty"`
	Resolved  []string `json:"resolved,omitempty"`

	// own is true of one host's alert, and false of the cluster's.
	own bool
}

func (a Alert) firing() bool { return a.Ended.IsZero() }

// Active holds the alerts that fire, and those of whose end some receiver has yet to hear.
type Active []Alert

func (b Active) firing() (keys []ID) {
	for _, a := range b {
		if a.firing() {
			keys = append(keys, a.ID)
		}
	}
	return keys
}

// resolve ends the alerts whose cause is gone. For a while an alert lasts down to half of the threshold
// that raised it, so that it neither flaps nor ends because the flood has raised the baseline.
// Partial findings are those of one host out of many, and say nothing of the others' faults.
func (b Active) resolve(findings []finding, partial bool, window time.Duration, now time.Time) {
	for i := range b {
		a := &b[i]
		lasts := func(f finding) bool {
			return f.ID == a.ID && (f.value >= f.threshold || f.value >= a.Threshold/2 && now.Sub(a.Began) < baselineWindows*window)
		}
		switch {
		case !a.firing() || partial && a.isFault():
		case slices.ContainsFunc(findings, lasts):
			a.Absent = 0
		case a.isFault() && a.Absent < faultRounds:
			a.Absent++
		default:
			a.Ended = now
		}
	}
}

// raise begins an alert for each finding that has none.
func (b Active) raise(findings []finding, now time.Time) Active {
	for _, f := range findings {
		if !slices.Contains(b.firing(), f.ID) {
			b = append(b, Alert{ID: f.ID, Summary: f.summary, Began: now, Threshold: f.threshold})
		}
	}
	return b
}

// prune drops what is over and done with.
func (b Active) prune(receivers []receiver, now time.Time) Active {
	excess := len(b) - maxAlerts
	return slices.DeleteFunc(b, func(a Alert) bool {
		excess--
		unaware := func(r receiver) bool { return !slices.Contains(a.Resolved, r.id) }
		return !a.firing() && (excess >= 0 || now.Sub(a.Ended) > giveUpAfter || !slices.ContainsFunc(receivers, unaware))
	})
}
