package test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

const tokenSecret = "a-secret-of-at-least-thirty-two-bytes"

const tokenAPI = `jwt_issuer = https://id.example
jwt_audience = shop
[zone user]
key = jwt:sub
rate = 1r/h
burst = 2
[zone strangers]
rate = 1r/h
[route open]
match = /open
jwt_secret_file = DIR/etc/jwt.key
zones = user
anonymous_zones = strangers
[route admin]
match = /admin
jwks_url = http://127.0.0.1:8001/keys
require_claim = scope:admin realm.roles:staff`

func payload(subject string, life time.Duration) string {
	return fmt.Sprintf(`{"iss":"https://id.example","aud":["shop"],"sub":%q,"scope":"read admin","realm":{"roles":["staff"]},"exp":%d}`, subject, time.Now().Add(life).Unix())
}

func bearer(t *testing.T, key jose.SigningKey, claims string) string {
	t.Helper()
	signer, err := jose.NewSigner(key, nil)
	lab.Must(t, err)
	signed, err := signer.Sign([]byte(claims))
	lab.Must(t, err)
	token, err := signed.CompactSerialize()
	lab.Must(t, err)
	return "Authorization: Bearer " + token
}

func newSigningKey(t *testing.T, id string) (jose.SigningKey, jose.JSONWebKey) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	lab.Must(t, err)
	key := jose.JSONWebKey{Key: private, KeyID: id}
	return jose.SigningKey{Algorithm: jose.ES256, Key: key}, key.Public()
}

func TestOnlyVerifiedTokensCount(t *testing.T) {
	files := proxying(tokenAPI)
	files["jwt.key"] = tokenSecret + "\n"
	network, redis, hosts := newProxies(t, lab.LoginApp, files)
	issuer, public := newSigningKey(t, "1")
	forger, _ := newSigningKey(t, "1")
	unknown, _ := newSigningKey(t, "2")
	visitor := network.Client(bystanderAddr)
	valid := payload("sam", time.Hour)
	equal(t, "while the issuer is down", visitor.Get(hosts.url(1, "/admin"), bearer(t, issuer, valid)).Status, 503)
	hosts[1].AwaitProblem(health.Verifier)
	var fetches atomic.Int32
	keys := hosts[0].Host.Serve("127.0.0.1:8001", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{public}})
	}))

	publicText, _ := public.MarshalJSON()
	encode := base64.RawURLEncoding.EncodeToString
	altered := func(old, with string) string { return bearer(t, issuer, strings.Replace(valid, old, with, 1)) }
	began := time.Now()
	for what, header := range map[string]string{
		"none": "X: y", "forged": bearer(t, forger, valid), "expired": bearer(t, issuer, payload("sam", -time.Minute)), "of an unknown key": bearer(t, unknown, valid),
		"alg none":       "Authorization: Bearer " + encode([]byte(`{"alg":"none"}`)) + "." + encode([]byte(valid)) + ".",
		"HS256 by key":   bearer(t, jose.SigningKey{Algorithm: jose.HS256, Key: publicText}, valid),
		"another issuer": altered("id.example", "evil.example"), "another audience": altered("shop", "other"), "without expiry": altered(`"exp"`, `"x"`),
	} {
		equal(t, what, visitor.Get(hosts.url(0, "/admin"), header).Status, 401)
	}
	equal(t, "the keys are cached", float64(fetches.Load()) <= 1+time.Since(began).Seconds()/5, true)
	lab.Must(t, keys.Close())
	for header, want := range map[string]int{bearer(t, issuer, valid): 200, altered("read admin", "administrator"): 403, altered("staff", "guest"): 403} {
		equal(t, "claims", visitor.Get(hosts.url(0, "/admin"), header).Status, want)
	}

	shared := jose.SigningKey{Algorithm: jose.HS256, Key: []byte(tokenSecret)}
	equal(t, "strangers", hosts.statuses(visitor, 2, "/open"), "200 429")
	equal(t, "a forged user is one", hosts.statuses(visitor, 1, "/open", bearer(t, jose.SigningKey{Algorithm: jose.HS256, Key: publicText}, valid)), "429")
	equal(t, "a user", hosts.statuses(visitor, 4, "/open", bearer(t, shared, valid)), "200 200 200 429")
	redis.Kill()
	equal(t, "another, without Redis", hosts[:1].statuses(visitor, 4, "/open", bearer(t, shared, payload("kim", time.Hour))), "200 200 200 429")
}
