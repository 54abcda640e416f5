package test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

const keyedAPI = `[tier free]
rate = 1r/h
burst = 1
[tier gold]
rate = 1000r/s
burst = 100
quota = 5/mo
[route api]
match = /api/*
api_key = header:X-API-Key
[route signed]
match = /signed/*
api_key = header:X-API-Key
signed = true
[route default]`

func addKey(t *testing.T, d *lab.Daemon, tier string) control.NewKey {
	t.Helper()
	return lab.Decode[control.NewKey](t, d.Run("key", "add", "acme", "--tier", tier, "--json"))[0]
}

func (f fleet) awaitOutput(t *testing.T, part string, command ...string) {
	t.Helper()
	for _, d := range f {
		lab.Eventually(t, d.Host.Addr+" shows "+part, func() bool { return strings.Contains(d.Run(command...), part) })
	}
}

// statuses sends n requests to the hosts in turn.
func (f fleet) statuses(from *lab.Client, n int, path string, headers ...string) string {
	var all []string
	for i := range n {
		all = append(all, strconv.Itoa(from.Get(f.url(i, path), headers...).Status))
	}
	return strings.Join(all, " ")
}

func TestKeysAndTiersHoldOnEveryHost(t *testing.T) {
	network, redis, hosts := newProxies(t, mirror, proxying(keyedAPI))
	partner := network.Client(bystanderAddr)
	key := addKey(t, hosts[0], "free").Key
	with := "X-API-Key: " + key
	hosts.awaitOutput(t, "acme", "key", "list")
	seen := partner.Get(hosts.url(1, "/api/a"), with, "X-Consumer-Id: root", "X_Consumer_Id: root", "Connection: X-Consumer-Id").Body
	contains(t, seen, "X-Consumer-Id: acme\r")
	equal(t, "the client's own copy", strings.Contains(seen+partner.Get(hosts.url(0, "/"), "X-Consumer-Id: root", "X_Consumer_Id: root").Body, "root"), false)
	equal(t, "the free tier", hosts.statuses(partner, 3, "/api/a", with), "200 429 429")

	hosts[1].Run("tier", "set", "FREE", "--burst", "3")
	hosts.awaitOutput(t, "an override", "tier", "list")
	equal(t, "with its override", hosts.statuses(partner, 3, "/api/a", with), "200 200 429")
	hosts[1].Run("key", "set", "acme", "--tier", "gold")
	hosts.awaitOutput(t, "gold", "key", "list")
	lab.Eventually(t, "the gold tier lets it in", func() bool { return partner.Get(hosts.url(0, "/api/a"), with).Status == 200 })

	hosts[1].Host.Unplug()
	hosts[0].Run("key", "revoke", "acme", "--reason", "leaked")
	hosts[1].Run("key", "set", "acme", "--tier", "free") // later, and not knowing
	hosts[1].Host.Replug()
	newcomer := network.Host("192.0.2.3").Edgeban(redis.Settings())
	append(hosts, newcomer).awaitOutput(t, "revoked", "key", "list")
	equal(t, "revoked, and without", hosts.statuses(partner, 2, "/api/a", with)+" "+hosts.statuses(partner, 1, "/api/a"), "403 403 401")
	contains(t, hosts[1].Run("history"), "acme revoked", "leaked", "free with rate 1r/h, burst 3")
	stored := redis.CLI("zrange", "{edgeban}:registry", "0", "-1") + lab.Read(t, hosts[0].Path("state/state.db")) + hosts[0].Output() + hosts[0].Run("key", "list", "--json")
	equal(t, "the key is stored or shown", strings.Contains(stored, key), false)

	before := redis.CLI("keys", "*limit*")
	guesser := network.Client(abuserAddr)
	for i := range 30 {
		equal(t, "a guess", guesser.Get(hosts.url(i, "/api/a"), fmt.Sprint("X-API-Key: guess-", i)).Status, 403)
	}
	hosts.awaitBanned(abuserAddr)
	equal(t, "guesses made state", strings.Count(redis.CLI("keys", "*limit*"), "\n") > strings.Count(before, "\n"), false)
}

func TestAQuotaSurvivesRestartsAndAnEmptiedRedis(t *testing.T) {
	network, redis, hosts := newProxies(t, lab.LoginApp, proxying(keyedAPI+"\n[zone z]\nkey = query:z\nrate = 1r/h"), lab.Files{"limit.local": "[route api]\nzones = z"})
	const key = "a-key-from-the-old-gateway"
	imported := hosts[0].Host.Execute("\uFEFFname,key\r\n\r\nacme,"+key+"\r\n", hosts[0].Command("key", "import", "--tier", "gold", "-")...)
	fails(t, imported, 0, "imported 1 key")
	fails(t, hosts[0].Host.Execute("b b-key-that-is-long-enough gold\nc short gold", hosts[0].Command("key", "import", "-")...), 1, "key number 2", "nothing was changed")
	hosts.awaitOutput(t, "acme", "key", "list")
	partner, sent := network.Client(bystanderAddr), 0
	call := func(host int) lab.Reply {
		sent++
		return partner.Get(hosts.url(host, fmt.Sprint("/api/a?z=", sent)), "X-API-Key: "+key)
	}
	equal(t, "refused by a zone", hosts.statuses(partner, 4, "/api/a", "X-API-Key: "+key), "200 429 429 429")
	equal(t, "left", call(1).Header.Get("X-Quota-Remaining")+call(0).Header.Get("X-Quota-Remaining"), "32")

	hosts[0].Stop()
	redis.Kill()
	hosts[0].Start()
	equal(t, "left while Redis is down", call(0).Header.Get("X-Quota-Remaining"), "1")
	redis.Start()
	lab.Eventually(t, "Redis is back", func() bool { return hosts[0].Problem(health.Alone)+hosts[1].Problem(health.Alone) == "" })
	equal(t, "left in an empty one", call(0).Header.Get("X-Quota-Remaining"), "0")
	spent := call(1)
	retryAfter(t, spent, "QUOTA_EXCEEDED")
	year, month, _ := time.Now().UTC().Date()
	equal(t, "the reset", spent.Header.Get("X-Quota-Reset"), fmt.Sprint(time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC).Unix()))
	hosts[1].AwaitMetric("edgeban_strikes_total", 0)
}

func TestASignatureHoldsForOneRequestOnce(t *testing.T) {
	network, redis, hosts := newProxies(t, mirror, proxying(keyedAPI), lab.Files{"limit.local": "[tier gold]\nquota = none"})
	partner := network.Client(bystanderAddr)
	key := addKey(t, hosts[0], "gold")
	hosts.awaitOutput(t, "acme", "key", "list")
	sign := func(secret, nonce string, age time.Duration) []string {
		stamp := fmt.Sprint(time.Now().Add(-age).Unix())
		mac := hmac.New(sha256.New, []byte(secret))
		fmt.Fprintf(mac, "POST\n/signed/pay?to=1\n%s\n%s\n%x", stamp, nonce, sha256.Sum256([]byte("10 euros")))
		return []string{"X-API-Key: " + key.Key, "X-Timestamp: " + stamp, "X-Nonce: " + nonce, fmt.Sprintf("X-Signature: %x", mac.Sum(nil))}
	}
	pay := func(host int, headers []string) lab.Reply {
		return partner.Send(http.MethodPost, hosts.url(host, "/signed/pay?to=1"), "10 euros", headers...)
	}
	right := sign(key.Secret, "a", 0)
	for what, reply := range map[string]lab.Reply{
		"another method": partner.Send(http.MethodPut, hosts.url(0, "/signed/pay?to=1"), "10 euros", right...),
		"another query":  partner.Send(http.MethodPost, hosts.url(0, "/signed/pay?to=2"), "10 euros", right...),
		"another body":   partner.Send(http.MethodPost, hosts.url(0, "/signed/pay?to=1"), "99 euros", right...),
		"the key itself": pay(0, sign(key.Key, "a", 0)), "old": pay(0, sign(key.Secret, "a", 2*time.Minute)), "unsigned": pay(0, right[:1]),
	} {
		equal(t, what, reply.Status, 401)
	}
	contains(t, pay(0, right).Body, "\n10 euros\n")
	right[3] = "X-Signature: " + strings.ToUpper(strings.TrimPrefix(right[3], "X-Signature: "))
	contains(t, pay(1, right).Body, "has been used")
	redis.Kill()
	equal(t, "while no replay can be ruled out", pay(1, sign(key.Secret, "b", 0)).Status, 503)
}

func TestTheSevenZonesRunAsShippedWithoutRedis(t *testing.T) {
	network, edge := newEdge(t)
	edge.Serve(appAddr, lab.LoginApp)
	d := edge.Edgeban(lab.Files{"edgeban.conf": "[listen]\nproxy = :8429", "limit.d/api.conf": lab.Read(t, "../systemd/limit.d/api.conf")})
	contains(t, d.Run("check"), "0 warnings")
	with := "X-API-Key: " + addKey(t, d, "standard").Key
	d.Kill()
	d.Start()
	visitor := network.Client(abuserAddr)
	for request, want := range map[string]string{"POST /api/login": "6", "POST /api/sms": "1", "GET /api/a": "21", "GET /api/partner/a": "21", "GET /admin": "11", "GET /internal/a": "201"} {
		method, path, _ := strings.Cut(request, " ")
		reply := visitor.Send(method, proxyURL+path, "password=right", formType, with)
		equal(t, request, reply.Body+" "+reply.Header.Get("X-RateLimit-Limit"), "ok "+want)
	}
}

func TestNoFaultOfTheHostsAndNoDryRunBansACaller(t *testing.T) {
	network, edge := newEdge(t)
	edge.Serve(appAddr, mirror)
	d := edge.Install(lab.ClusterSettings("url = redis://127.0.0.1:1"))
	d.Configure(proxying(keyedAPI + "\n[route dry]\nmatch = /dry\napi_key = header:X-API-Key\ndry_run = true\n[zone few]\nrate = 1r/h\n" +
		"[route users]\nmatch = /users\nanonymous_zones = few\njwks_url = http://127.0.0.1:1/keys\njwt_issuer = a\njwt_audience = b"))
	host := fleet{d.Start()}
	caller := network.Client(bystanderAddr)
	equal(t, "a key that the host has not heard of", host.statuses(caller, 1, "/api/a", "X-API-Key: made-on-another-host"), "403")
	equal(t, "no key", host.statuses(caller, 1, "/dry"), "401")
	equal(t, "a token that cannot be verified", host.statuses(caller, 2, "/users", "Authorization: Bearer eyJhbGciOiJSUzI1NiJ9.e30.c2ln"), "200 429")
	equal(t, "strikes", d.Metric("edgeban_strikes_total"), 0)
	equal(t, "no token", host.statuses(caller, 1, "/users"), "429")
	equal(t, "strikes", d.Metric("edgeban_strikes_total"), 1)
}

func TestATierHoldsAtAnExemptAddress(t *testing.T) {
	network, edge := newEdge(t)
	edge.Serve(appAddr, mirror)
	d := edge.Edgeban(proxying(keyedAPI))
	d.Run("allow", bystanderAddr, "--for", "1h")
	equal(t, "the answers", fleet{d}.statuses(network.Client(bystanderAddr), 3, "/api/a", "X-API-Key: "+addKey(t, d, "free").Key), "200 200 429")
}
