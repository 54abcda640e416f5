package admin

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/guard/apikey"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/registry"
)

const (
	// minKeyLength is the least that is safe behind a plain hash, and against guessing.
	minKeyLength, maxKeyLength = 16, 1024
	maxKeys                    = 200_000
)

// FindConsumer tells the guards who owns an API key.
func (a *Admin) FindConsumer(text string) (apikey.Consumer, bool) {
	key := a.Registry.Key(text)
	if key == nil || key.Revoked {
		return apikey.Consumer{}, false
	}
	tier, known := a.tier(key.Tier)
	consumer := apikey.Consumer{Name: key.Name, Tier: &tier, Secret: func() string { return key.Secret(text) }}
	if !known {
		consumer.Tier = nil
		a.Notices.Note(health.Problem{Kind: health.Verifier, Subject: key.Tier, Message: fmt.Sprintf(
			"keys of the tier %s get 503, since this host has no [tier %[1]s]: add it to limit.d, or move them with edgeban key set", key.Tier)})
	}
	return consumer, true
}

// liveKeys has the keys that are not revoked, by their names. Hosts that were apart may have given a name twice.
func (a *Admin) liveKeys() (byName map[string][]registry.APIKey, total int) {
	byName = map[string][]registry.APIKey{}
	for _, e := range a.Registry.Entries() {
		total++
		if e.Key != nil && !e.Key.Revoked {
			byName[e.Key.Name] = append(byName[e.Key.Name], *e.Key)
		}
	}
	return byName, total
}

// addKeys adds all or none. Its errors never hold a key.
func (a *Admin) addKeys(user string, wanted []control.NewKey) (added control.KeysAdded, err error) {
	a.changing.Lock()
	defer a.changing.Unlock()
	live, total := a.liveKeys()
	if total+len(wanted) > maxKeys {
		return added, fmt.Errorf("there would be more than %d keys, revoked ones included, which is the limit", maxKeys)
	}
	var entries []registry.Entry
	texts := map[string]bool{}
	for i, k := range wanted {
		text := cmp.Or(k.Key, "eb_"+rand.Text())
		e := a.stamp(registry.Entry{Key: registry.NewAPIKey(k.Name, strings.ToLower(k.Tier), text)}, user, "added")
		err = cmp.Or(a.checkTier(k.Tier), e.Validate())
		switch {
		case err != nil:
		case len(text) < minKeyLength || len(text) > maxKeyLength:
			err = fmt.Errorf("a key has from %d to %d characters", minKeyLength, maxKeyLength)
		case live[k.Name] != nil:
			err = fmt.Errorf("there is a key named %s: choose another name, or revoke that one", k.Name)
		case texts[text] || a.Registry.Key(text) != nil:
			err = errors.New("that key is known already, or was revoked")
		}
		if err != nil && len(wanted) > 1 {
			return control.KeysAdded{}, fmt.Errorf("key number %d: %w; nothing was changed", i+1, err)
		} else if err != nil {
			return control.KeysAdded{}, err
		}
		live[k.Name] = []registry.APIKey{*e.Key}
		texts[text] = true
		entries = append(entries, e)
		shown := control.NewKey{Name: k.Name, Tier: e.Key.Tier, Secret: e.Key.Secret(text)}
		if k.Key == "" {
			shown.Key = text
		}
		added.Keys = append(added.Keys, shown)
	}
	added.Outcome = a.changeRegistry(entries...)
	return added, nil
}

func (a *Admin) changeKey(user string, change control.KeyChange) (control.Outcome, error) {
	a.changing.Lock()
	defer a.changing.Unlock()
	live, _ := a.liveKeys()
	if live[change.Name] == nil {
		return control.Outcome{}, fmt.Errorf("no key in use is named %q: see edgeban key list", change.Name)
	}
	if err := a.checkTier(change.Tier); err != nil && !change.Revoke {
		return control.Outcome{}, err
	}
	var entries []registry.Entry
	for _, key := range live[change.Name] {
		key.Tier = cmp.Or(strings.ToLower(change.Tier), key.Tier)
		key.Revoked = change.Revoke
		entries = append(entries, a.stamp(registry.Entry{Key: &key}, user, change.Reason))
	}
	return a.changeRegistry(entries...), nil
}

func (a *Admin) listKeys(string, control.None) (keys []control.KeyStatus, _ error) {
	for _, e := range a.Registry.Entries() {
		if k := e.Key; k != nil {
			keys = append(keys, control.KeyStatus{Name: k.Name, Tier: k.Tier, Revoked: k.Revoked, Changed: e.At, Used: a.Router.Keys.Usage(k.Name).Requests})
		}
	}
	slices.SortFunc(keys, func(a, b control.KeyStatus) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.Changed.Compare(b.Changed))
	})
	return keys, nil
}

// WholeRegistry is all that a state which is stored anew must hold of keys, tiers and the mode.
func (a *Admin) WholeRegistry() (entries []registry.Entry, usage []apikey.Usage) {
	entries = a.Registry.Entries()
	for _, e := range entries {
		if e.Key == nil {
			continue
		}
		if used := a.Router.Keys.Usage(e.Key.Name); used.Requests > 0 {
			usage = append(usage, used)
		}
	}
	return entries, usage
}
