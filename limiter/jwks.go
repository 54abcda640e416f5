package limiter

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	// Keys are fetched anew after keysFresh, and given up after keysStale of failures.
	keysFresh, keysStale = 10 * time.Minute, 24 * time.Hour
	// refetchPause keeps tokens with made-up key ids from flooding the issuer.
	refetchPause = 5 * time.Second
	maxReply     = 1 << 20
)

// outside calls the services that vouch for tokens. A redirect could lead it off TLS.
var outside = &http.Client{Timeout: 5 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// confidential reports whether nobody on the way can answer in an address's place.
func confidential(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return false
	}
	addr, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || u.Scheme == "http" && (addr.IsLoopback() || u.Hostname() == "localhost")
}

func decodeReply[T any](response *http.Response, err error) (reply T, _ error) {
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("%s answers with status %d", response.Request.URL.Redacted(), response.StatusCode)
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxReply)).Decode(&reply)
	return reply, err
}

// A keySet is the cached public keys of one issuer.
type keySet struct {
	url string

	mu             sync.Mutex
	keys           []jose.JSONWebKey
	fetched, tried time.Time
	fetching       chan struct{} // nil unless it is
	err            error
}

// find waits for the issuer only if it has no key for the token.
func (s *keySet) find(header jose.Header) ([]jose.JSONWebKey, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.fittingLocked(header)
	if (len(found) == 0 || time.Since(s.fetched) > keysFresh) && s.fetching == nil && time.Since(s.tried) > refetchPause {
		s.fetching = make(chan struct{})
		go s.fetch()
	}
	if fetching := s.fetching; len(found) == 0 && fetching != nil {
		s.mu.Unlock()
		<-fetching
		s.mu.Lock()
		found = s.fittingLocked(header)
	}
	if len(found) == 0 && s.err != nil {
		return nil, errNoKeys
	}
	return found, nil
}

func (s *keySet) fittingLocked(header jose.Header) []jose.JSONWebKey {
	return slices.DeleteFunc(slices.Clone(s.keys), func(k jose.JSONWebKey) bool {
		return time.Since(s.fetched) > keysStale || cmp.Or(header.KeyID, k.KeyID) != k.KeyID || cmp.Or(k.Algorithm, header.Algorithm) != header.Algorithm
	})
}

func (s *keySet) fetch() {
	set, err := decodeReply[struct{ Keys []json.RawMessage }](outside.Get(s.url)) //nolint:bodyclose // decodeReply does
	var keys []jose.JSONWebKey
	for _, text := range set.Keys { // one of an unknown type must not spoil the others
		if k := (jose.JSONWebKey{}); k.UnmarshalJSON(text) == nil && k.IsPublic() && cmp.Or(k.Use, "sig") == "sig" {
			keys = append(keys, k)
		}
	}
	if err == nil && keys == nil {
		err = errors.New("the JWKS holds no public key for signatures")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tried = time.Now()
	s.err = err
	if err == nil {
		s.keys, s.fetched = keys, s.tried
	}
	close(s.fetching)
	s.fetching = nil
}

func (s *keySet) fault() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}
