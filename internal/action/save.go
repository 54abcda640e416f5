package action

import "fmt"

// Changes has the duties by their names, and nil for each that is done.
type Changes map[string]*Duty

// Name tells a duty from all others.
func (d Duty) Name() string { return d.key().String() }

func (k dutyKey) String() string { return fmt.Sprintf("%s %q %q", k.client, k.jail, k.action) }

// TakeChanges returns what has changed since the last call, or all for a caller that has lost what it saved.
func (r *Runner) TakeChanges(all bool) Changes {
	r.mu.Lock()
	defer r.mu.Unlock()
	if all {
		for key := range r.duties {
			r.unsaved[key] = struct{}{}
		}
	}
	if len(r.unsaved) == 0 {
		return nil
	}
	changes := make(Changes, len(r.unsaved))
	for key := range r.unsaved {
		var current *Duty
		if d := r.duties[key]; d != nil {
			current = new(d.Duty)
		}
		changes[key.String()] = current
	}
	r.unsaved = map[dutyKey]struct{}{}
	return changes
}
