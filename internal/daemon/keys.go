package daemon

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/limiter"
)

const (
	// minKeyLength is the least that is safe behind a plain hash, and against guessing.
	minKeyLength, maxKeyLength = 16, 1024
	maxKeys                    = 200_000
)

func (d *daemon) findConsumer(text string) (limiter.Consumer, bool) {
	key := d.registry.Key(text)
	if key == nil || key.Revoked {
		return limiter.Consumer{}, false
	}
	tier, known := d.tier(key.Tier)
	consumer := limiter.Consumer{Name: key.Name, Tier: &tier, Secret: func() string { return key.Secret(text) }}
	if !known {
		consumer.Tier = nil
		d.notices.Note(health.Problem{Kind: health.Verifier, Subject: key.Tier, Message: fmt.Sprintf(
			"keys of the tier %s get 503, since this host has no [tier %[1]s]: add it to limit.d, or move them with edgeban key set", key.Tier)})
	}
	return consumer, true
}

// liveKeys has the keys that are not revoked, by their names. Hosts that were apart may have given a name twice.
func (d *daemon) liveKeys() (byName map[string][]registry.Key, total int) {
	byName = map[string][]registry.Key{}
	for _, e := range d.registry.Entries() {
		total++
		if e.Key != nil && !e.Key.Revoked {
			byName[e.Key.Name] = append(byName[e.Key.Name], *e.Key)
		}
	}
	return byName, total
}

// addKeys adds all or none. Its errors never hold a key.
func (d *daemon) addKeys(user string, wanted []control.NewKey) (added control.KeysAdded, err error) {
	d.decreeing.Lock()
	defer d.decreeing.Unlock()
	live, total := d.liveKeys()
	if total+len(wanted) > maxKeys {
		return added, fmt.Errorf("there would be more than %d keys, revoked ones included, which is the limit", maxKeys)
	}
	var entries []registry.Entry
	texts := map[string]bool{}
	for i, k := range wanted {
		text := cmp.Or(k.Key, "eb_"+rand.Text())
		e := registry.Entry{Key: registry.NewKey(k.Name, strings.ToLower(k.Tier), text)}
		err = cmp.Or(d.checkTier(k.Tier), d.stamp(&e, user, "added").Validate())
		switch {
		case err != nil:
		case len(text) < minKeyLength || len(text) > maxKeyLength:
			err = fmt.Errorf("a key has from %d to %d characters", minKeyLength, maxKeyLength)
		case live[k.Name] != nil:
			err = fmt.Errorf("there is a key named %s: choose another name, or revoke that one", k.Name)
		case texts[text] || d.registry.Key(text) != nil:
			err = errors.New("that key is known already, or was revoked")
		}
		if err != nil && len(wanted) > 1 {
			return control.KeysAdded{}, fmt.Errorf("key number %d: %w; nothing was changed", i+1, err)
		} else if err != nil {
			return control.KeysAdded{}, err
		}
		live[k.Name] = []registry.Key{*e.Key}
		texts[text] = true
		entries = append(entries, e)
		added.Keys = append(added.Keys, control.NewKey{Name: k.Name, Tier: e.Key.Tier, Key: map[bool]string{true: text}[k.Key == ""], Secret: e.Key.Secret(text)})
	}
	added.Outcome = d.decree(entries...)
	return added, nil
}

func (d *daemon) changeKey(user string, change control.KeyChange) (control.Outcome, error) {
	d.decreeing.Lock()
	defer d.decreeing.Unlock()
	live, _ := d.liveKeys()
	if live[change.Name] == nil {
		return control.Outcome{}, fmt.Errorf("no key in use is named %q: see edgeban key list", change.Name)
	}
	if err := d.checkTier(change.Tier); err != nil && !change.Revoke {
		return control.Outcome{}, err
	}
	var entries []registry.Entry
	for _, key := range live[change.Name] {
		key.Tier = cmp.Or(strings.ToLower(change.Tier), key.Tier)
		key.Revoked = change.Revoke
		entries = append(entries, d.stamp(&registry.Entry{Key: &key}, user, change.Reason))
	}
	return d.decree(entries...), nil
}

func (d *daemon) listKeys(string, control.None) (keys []control.KeyStatus, _ error) {
	for _, e := range d.registry.Entries() {
		if k := e.Key; k != nil {
			keys = append(keys, control.KeyStatus{Name: k.Name, Tier: k.Tier, Revoked: k.Revoked, Changed: e.At, Used: d.limiter.Usage(k.Name).Requests})
		}
	}
	slices.SortFunc(keys, func(a, b control.KeyStatus) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.Changed.Compare(b.Changed))
	})
	return keys, nil
}

func (d *daemon) wholeRegistry() (entries []registry.Entry, usage []limiter.Usage) {
	entries = d.registry.Entries()
	for _, e := range entries {
		if e.Key == nil {
			continue
		}
		if used := d.limiter.Usage(e.Key.Name); used.Requests > 0 {
			usage = append(usage, used)
		}
	}
	return entries, usage
}
