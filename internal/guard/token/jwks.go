package token

import (
	"cmp"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/sync/singleflight"

	"github.com/edgeban/edgeban/internal/guard/keep"
	"github.com/edgeban/edgeban/internal/guard/outside"
)

const (
	// Keys are fetched anew after refreshAfter, and given up after giveUpAfter of failures.
	refreshAfter, giveUpAfter = 10 * time.Minute, 24 * time.Hour
	// refetchPause keeps tokens with made-up key ids from flooding the issuer.
	refetchPause = 5 * time.Second
)

var errNoKeys = errors.New("the JWKS is out of reach")

// A Store holds the public keys of all issuers. It is safe for concurrent use.
type Store struct{ sets keep.Map[*keySet] }

// Prune ends a reload, and drops the keys that no route asks for any more.
func (s *Store) Prune() { s.sets.Prune() }

// Failures says why the last fetch of each JWKS failed, if it did.
func (s *Store) Failures() (failures []error) {
	for _, set := range s.sets.Values() {
		if err := set.last.Load().err; err != nil {
			failures = append(failures, err)
		}
	}
	return failures
}

// A keySet is the cached public keys of one issuer.
type keySet struct {
	url     string
	fetches singleflight.Group
	last    atomic.Pointer[fetched]
}

// fetched has the keys of the last fetch that succeeded, and the outcome of the last of all.
type fetched struct {
	keys      []jose.JSONWebKey
	at, tried time.Time
	err       error
}

func newKeySet(url string) *keySet {
	s := &keySet{url: url}
	s.last.Store(&fetched{})
	return s
}

// find waits for the issuer only if it has no key for the token.
func (s *keySet) find(header jose.Header) ([]jose.JSONWebKey, error) {
	last := s.last.Load()
	found := last.fitting(header)
	if (len(found) == 0 || time.Since(last.at) > refreshAfter) && last.mayRetry() {
		done := s.fetches.DoChan("", func() (any, error) {
			s.refresh()
			return nil, nil
		})
		if len(found) == 0 {
			<-done
			last = s.last.Load()
			found = last.fitting(header)
		}
	}
	if len(found) == 0 && last.err != nil {
		return nil, errNoKeys
	}
	return found, nil
}

func (f *fetched) mayRetry() bool { return time.Since(f.tried) > refetchPause }

func (f *fetched) fitting(header jose.Header) (found []jose.JSONWebKey) {
	if time.Since(f.at) > giveUpAfter {
		return nil
	}
	for _, k := range f.keys {
		idFits := header.KeyID == "" || header.KeyID == k.KeyID
		algorithmFits := k.Algorithm == "" || k.Algorithm == header.Algorithm
		if idFits && algorithmFits {
			found = append(found, k)
		}
	}
	return found
}

func (s *keySet) refresh() {
	next := *s.last.Load()
	if !next.mayRetry() { // another fetch has just ended
		return
	}
	keys, err := fetchKeys(s.url)
	next.tried = time.Now()
	next.err = err
	if err == nil {
		next.keys = keys
		next.at = next.tried
	}
	s.last.Store(&next)
}

func fetchKeys(url string) (keys []jose.JSONWebKey, _ error) {
	set, err := outside.Get[struct{ Keys []json.RawMessage }](url)
	if err != nil {
		return nil, err
	}
	for _, text := range set.Keys { // one of an unknown type must not spoil the others
		var k jose.JSONWebKey
		if k.UnmarshalJSON(text) == nil && k.IsPublic() && cmp.Or(k.Use, "sig") == "sig" {
			keys = append(keys, k)
		}
	}
	if keys == nil {
		return nil, errors.New("the JWKS holds no public key for signatures")
	}
	return keys, nil
}
