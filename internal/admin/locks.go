package admin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/control"
)

func (a *Admin) unlock(user string, values []string) (control.Unlocked, error) {
	for i, value := range values {
		if prefix, err := client.ParsePrefix(value); err == nil {
			counted := a.Rules().Prefix(prefix.Addr())
			values[i] = counted.String()
			if prefix.Bits() < counted.Bits() {
				return control.Unlocked{}, fmt.Errorf("%s is several clients, and locks are stored hashed: name them one by one", value)
			}
		}
	}
	routes, err := a.Router.Unlock(values...)
	if err != nil {
		return control.Unlocked{}, fmt.Errorf("it is unlocked on this host only, so do this again once Redis is back: %w", err)
	}
	a.Trail.AddUnlock(routes, a.Config().Node, user)
	return control.Unlocked{Routes: append([]string{}, routes...), Keys: a.lockoutKeys()}, nil
}

func (a *Admin) lockoutKeys() (keys []string) {
	for _, r := range a.Config().Routes {
		if r.Lockout == nil {
			continue
		}
		for _, k := range r.Lockout.Keys {
			keys = append(keys, string(k))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(keys)))
}

// maxUnlocked bounds the calls to Redis for one request.
const maxUnlocked = 100

// unlockClients spares an operator who lifts a ban from finding the client still locked out.
func (c *change) unlockClients() {
	if others := slices.DeleteFunc(c.lockoutKeys(), func(key string) bool { return key == "ip" }); len(others) > 0 {
		c.Notes = append(c.Notes, "any lockout by "+strings.Join(others, " or ")+" stays: edgeban unlock lifts that")
	}
	for _, prefix := range c.clients[:min(len(c.clients), maxUnlocked)] {
		if _, err := c.Router.Unlock(prefix.String()); err != nil {
			c.Notes = append(c.Notes, "any lockout of "+client.Name(prefix)+" is back when Redis is: use edgeban unlock then")
		}
	}
}
