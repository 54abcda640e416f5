package audit

import (
	"fmt"

	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/store"
)

// AddEntries takes those that were news to the registry.
func (t *Trail) AddEntries(entries []registry.Entry) {
	for _, e := range entries {
		event := eventOfEntry(e)
		t.Saver.AddEvents(event)
		if len(entries) <= MaxLogged {
			t.Log.Info(event.Action+" changed", "to", event.Subject, "node", e.Node, "user", e.User, "reason", e.Reason)
		}
	}
}

func eventOfEntry(e registry.Entry) store.Event {
	event := store.Event{At: e.At, Node: e.Node, User: e.User, Reason: e.Reason}
	switch {
	case e.Mode != nil:
		event.Action = "mode"
		event.Subject = string(e.Mode.Name)
		event.Until = e.Mode.Until
	case e.Key != nil:
		event.Action = "key"
		event.Subject = describeKey(e.Key)
	default:
		event.Action = "tier"
		event.Subject = describeOverride(e.Tier)
	}
	return event
}

func describeKey(k *registry.APIKey) string {
	if k.Revoked {
		return k.Name + " revoked"
	}
	return k.Name + " in tier " + k.Tier
}

func describeOverride(o *registry.Override) string {
	if o.Numbers == nil {
		return o.Name + " as configured"
	}
	return fmt.Sprintf("%s with rate %s, burst %d, quota %s", o.Name, o.Numbers.Rate, o.Numbers.Burst, o.Numbers.QuotaText())
}
