package daemon

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/store"
)

// unlock logs no values: they are accounts and phone numbers.
func (d *daemon) unlock(user string, values []string) (control.Unlocked, error) {
	for i, value := range values {
		if prefix, err := client.ParsePrefix(value); err == nil {
			counted := d.settings.Load().rules.Prefix(prefix.Addr())
			values[i] = counted.String()
			if prefix.Bits() < counted.Bits() {
				return control.Unlocked{}, fmt.Errorf("%s is several clients, and locks are stored hashed: name them one by one", value)
			}
		}
	}
	routes, err := d.limiter.Unlock(values...)
	if err != nil {
		return control.Unlocked{}, fmt.Errorf("it is unlocked on this host only, so do this again once Redis is back: %w", err)
	}
	d.saver.AddEvents(store.Event{At: clock.Now().UTC(), Action: "unlock", Subject: "a key on " + cmp.Or(strings.Join(routes, " "), "no route"), Node: d.settings.Load().Node, User: user})
	d.Log.Info("unlocked", "routes", strings.Join(routes, " "), "user", user)
	return control.Unlocked{Routes: append([]string{}, routes...), Keys: d.lockoutKeys()}, nil
}

func (d *daemon) lockoutKeys() (keys []string) {
	for _, r := range d.settings.Load().Routes {
		for i := 0; r.Lockout != nil && i < len(r.Lockout.Keys); i++ {
			keys = append(keys, string(r.Lockout.Keys[i]))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(keys)))
}

// maxUnlocked bounds the calls to Redis for one order.
const maxUnlocked = 100

// unlockClients spares an operator who lifts a ban from finding the client still locked out.
func (o *order) unlockClients() {
	if others := slices.DeleteFunc(o.lockoutKeys(), func(key string) bool { return key == "ip" }); len(others) > 0 {
		o.Notes = append(o.Notes, "any lockout by "+strings.Join(others, " or ")+" stays: edgeban unlock lifts that")
	}
	for _, prefix := range o.clients[:min(len(o.clients), maxUnlocked)] {
		if _, err := o.limiter.Unlock(prefix.String()); err != nil {
			o.Notes = append(o.Notes, "any lockout of "+client.Name(prefix)+" is back when Redis is: use edgeban unlock then")
		}
	}
}
