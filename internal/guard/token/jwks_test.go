package token

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// An issuer serves a JWKS in place of the network, so that a test's clock can run.
type issuer struct {
	keyID string // empty while it is down
	calls atomic.Int32
}

func (i *issuer) RoundTrip(r *http.Request) (*http.Response, error) {
	i.calls.Add(1)
	if i.keyID == "" {
		return nil, errors.New("connection refused")
	}
	public := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)).Public()
	known, err := json.Marshal(jose.JSONWebKey{Key: public, KeyID: i.keyID})
	body := fmt.Sprintf(`{"keys": [{"kty": "future"}, %s]}`, known)
	return &http.Response{StatusCode: http.StatusOK, Request: r, Body: io.NopCloser(strings.NewReader(body))}, err
}

func TestKeysAreRefreshedEveryTenMinutesAndUsedForADayIfThatFails(t *testing.T) {
	from := &issuer{keyID: "first"}
	usual := http.DefaultTransport
	http.DefaultTransport = from
	defer func() { http.DefaultTransport = usual }()

	synctest.Test(t, func(t *testing.T) {
		set := newKeySet("https://issuer.example/keys")
		expect := func(what, keyID, want string) {
			t.Helper()
			keys, err := set.find(jose.Header{KeyID: keyID})
			synctest.Wait()
			if got := fmt.Sprintf("%d keys, %v, %d calls", len(keys), err, from.calls.Load()); got != want {
				t.Errorf("%s: got %s, want %s", what, got, want)
			}
		}
		expect("the first token", "first", "1 keys, <nil>, 1 calls")
		from.keyID = "second"
		expect("a made-up id does not flood the issuer", "second", "0 keys, <nil>, 1 calls")
		time.Sleep(refetchPause + time.Second)
		expect("a new key is waited for", "second", "1 keys, <nil>, 2 calls")

		from.keyID = ""
		time.Sleep(9 * time.Minute)
		expect("within ten minutes", "second", "1 keys, <nil>, 2 calls")
		time.Sleep(23 * time.Hour)
		expect("while the issuer is down", "second", "1 keys, <nil>, 3 calls")
		time.Sleep(time.Hour)
		expect("after a day", "second", "0 keys, the JWKS is out of reach, 4 calls")
	})
}
