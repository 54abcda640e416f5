package admin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/internal/guard/lockout"
)

// A lockPart is an address or an account that an operator has typed.
type lockPart struct {
	// value is as a key holds it.
	value string
	tags  []key.Tag
}

func (a *Admin) readLockPart(typed string) (lockPart, error) {
	part := lockPart{typed, key.TagsOfAccount(typed)}
	prefix, err := client.ParsePrefix(typed)
	if err != nil {
		return part, nil
	}
	counted := a.Rules().Prefix(prefix.Addr())
	if prefix.Bits() < counted.Bits() {
		return part, fmt.Errorf("%s is several clients, and locks are stored hashed: name them one by one", typed)
	}
	return lockPart{counted.String(), append(key.TagsOfClient(counted), part.tags...)}, nil
}

// readSoughtPart refuses a value without tags, which would stand for all locks.
func (a *Admin) readSoughtPart(typed string) (lockPart, error) {
	part, err := a.readLockPart(typed)
	if err == nil && part.tags == nil {
		return part, errors.New("the value is empty: give an address or an account")
	}
	return part, err
}

// Locks lists all, unless a value is given.
func (a *Admin) Locks(typed []string) (control.LockList, error) {
	if len(typed) == 0 {
		return a.locksWith(nil), nil
	}
	part, err := a.readSoughtPart(typed[0])
	if err != nil {
		return control.LockList{}, err
	}
	return a.locksWith(part.tags), nil
}

func (a *Admin) locksWith(tags []key.Tag) control.LockList {
	list := control.LockList{Locks: []control.Lock{}}
	if a.lockoutKeys() == nil {
		return list
	}
	locks, err := a.Router.Lockouts.Locks(tags)
	if err != nil {
		list.Doubt = "Redis does not answer, so these are only the locks that this host knows of: " + err.Error()
	}
	for _, lock := range locks {
		list.Locks = append(list.Locks, control.LockOf(lock))
	}
	return list
}

func (a *Admin) unlock(user string, typed []string) (control.Unlocked, error) {
	var values []string
	var tags []key.Tag
	for _, text := range typed {
		part, err := a.readLockPart(text)
		if err != nil {
			return control.Unlocked{}, err
		}
		values = append(values, part.value)
		tags = append(tags, part.tags...)
	}
	lifted, err := a.Router.Lockouts.Unlock(values...)
	unlocked, err := a.reportUnlock(user, tags, lifted, err)
	if err == nil && len(typed) == 1 && tags != nil {
		unlocked.Remaining = len(a.locksWith(tags).Locks)
	}
	return unlocked, err
}

func (a *Admin) unlockAny(user, typed string) (control.Unlocked, error) {
	part, err := a.readSoughtPart(typed)
	if err != nil {
		return control.Unlocked{}, err
	}
	lifted, err := a.Router.Lockouts.UnlockAny(part.value, part.tags)
	return a.reportUnlock(user, part.tags, lifted, err)
}

func (a *Admin) reportUnlock(user string, tags []key.Tag, lifted []lockout.Lock, err error) (control.Unlocked, error) {
	if err != nil {
		return control.Unlocked{}, fmt.Errorf("it is unlocked on this host only, so do this again once Redis is back: %w", err)
	}
	for _, lock := range lifted[:min(len(lifted), maxUnlocked)] {
		tags = append(tags, lock.Tags...)
	}
	routes := lockout.RoutesOf(lifted)
	a.Trail.AddUnlock(routes, tags, a.Config().Node, user)
	return control.Unlocked{Routes: append([]string{}, routes...), Count: len(lifted), Keys: a.lockoutKeys()}, nil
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

// maxUnlocked bounds the calls to Redis for one request, and the locks that its event in the history names.
const maxUnlocked = 100

// unlockClients spares an operator who lifts a ban from finding the client still locked out.
func (c *change) unlockClients() {
	if others := slices.DeleteFunc(c.lockoutKeys(), func(key string) bool { return key == "ip" }); len(others) > 0 {
		c.Notes = append(c.Notes, "any lockout by "+strings.Join(others, " or ")+" stays: edgeban unlock --any lifts that")
	}
	for _, prefix := range c.clients[:min(len(c.clients), maxUnlocked)] {
		if _, err := c.Router.Lockouts.Unlock(prefix.String()); err != nil {
			c.Notes = append(c.Notes, "any lockout of "+client.Name(prefix)+" is back when Redis is: use edgeban unlock then")
		}
	}
}
