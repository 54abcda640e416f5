package gate_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/gate"
	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/page"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/identify"
	"github.com/edgeban/edgeban/internal/rules"
	"github.com/edgeban/edgeban/test/lab"
)

// TestMain has package net make its channels outside of any bubble of synctest.
func TestMain(m *testing.M) {
	_, _ = banner.ParsePorts("ssh")
	m.Run()
}

const visitor, stranger = "203.0.113.9", "203.0.113.10"

// A rig asks the gate as the snippet does.
type rig struct {
	http.Handler
	t       *testing.T
	ledger  *banner.Ledger
	clients *identify.Identifier
	engine  *rules.Engine
	notices health.Notices
}

func newRig(t *testing.T, files map[string]string) *rig {
	dir := t.TempDir()
	for name, text := range files {
		lab.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	cfg, err := config.Load(dir)
	lab.Must(t, err)
	policy := client.NewRules(cfg.Clients, nil)
	r := &rig{t: t, ledger: banner.New(policy)}
	r.clients = identify.New(r.ledger)
	r.clients.Configure(policy, true)
	router := route.New(route.Options{})
	r.engine = rules.New(rules.Options{
		Env: router.Env(), Challenges: router.Challenges, PassSecret: "secret", Clients: r.clients.Rules, Notices: &r.notices,
		OnChange: func(bool) {}, OnCrowdRefusal: func(guard.Client) {}, OnPass: func() {},
	})
	r.engine.SetLists(cfg.Rules.Lists, policy)
	t.Cleanup(r.engine.Close)
	r.engine.Configure(cfg.Rules, false)
	r.Handler = gate.New(gate.Options{
		Clients: r.clients, Rules: r.engine, Notices: &r.notices, Page: func() page.Settings { return page.Settings{} }, Count: func(bool) {}, Observe: func(route.Event) {},
	})
	return r
}

func (r *rig) ban(addr string, enforce banner.Enforcement) {
	now := time.Now()
	_, err := r.ledger.Merge(banner.Record{
		Kind: banner.Ban, Client: client.Single(netip.MustParseAddr(addr)), At: now, Until: now.Add(90500 * time.Millisecond), Keep: now.Add(time.Hour),
		Jail: "manual", Ports: banner.WebPorts, Enforce: enforce,
	}, now)
	lab.Must(r.t, err)
}

func (r *rig) send(path string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodGet, path, nil)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	answer := httptest.NewRecorder()
	r.ServeHTTP(answer, request)
	return answer
}

// verdict takes "METHOD HOST/TARGET", and returns the code of the refusal, "in full" or "pass".
func (r *rig) verdict(addr, request string, headers ...string) string {
	answer := r.send("/check", append(headers, "X-Real-IP: "+addr, "X-Edgeban-Request: "+request)...)
	switch {
	case answer.Header().Get("X-Accel-Redirect") != "":
		return "in full"
	case answer.Code == http.StatusNoContent:
		return "pass"
	}
	return strings.Fields(cmp.Or(answer.Header().Get("X-Edgeban-Refusal"), "429 BANNED"))[1]
}

// solve returns the answer to the right answer.
func (r *rig) solve(addr, target string) http.Header {
	headers := []string{"X-Real-IP: " + addr, "X-Edgeban-Request: GET shop.example" + target, "X-Edgeban-Refusal: 403 CHALLENGE_REQUIRED 0 "}
	answer, err := lab.Solve(lab.Reply{Body: r.send("/refusal", headers...).Body.String()})
	lab.Must(r.t, err)
	return r.send("/refusal", append(headers, answer)...).Header()
}

func TestOnlyANamedAndBannedClientIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nil)
		r.ban(visitor, banner.HTTP)
		r.ban("203.0.113.11", banner.Challenge)
		for _, c := range []struct {
			realIP   string
			enforced bool
			want     string
		}{
			{visitor, true, `403 "91" 0`},
			{"::ffff:" + visitor, true, `403 "91" 0`},
			{stranger, true, `204 "" 0`},
			{visitor, false, `204 "" 0`},
			{"203.0.113.11", false, `204 "" 0`},
			{"203.0.113.11", true, `204 "" 1`}, // the released snippet can show no challenge
			{"", true, `204 "" 2`},
		} {
			r.clients.Configure(r.clients.Rules(), c.enforced)
			answer := r.send("/check", "X-Real-IP: "+c.realIP)
			if got := fmt.Sprintf("%d %q %d", answer.Code, answer.Header().Get("Retry-After"), len(r.notices.Problems())); got != c.want {
				t.Errorf("%+v: got %s", c, got)
			}
		}
	})
}

const siteRules = `
[list bad]
source = bad.txt
[list missing]
source = missing.txt

[rule trial]
user_agent = curl/*
action = deny
dry_run = true
[rule partner]
address = 198.51.100.7
path = /api/*
action = allow
[rule unread]
list = missing
action = deny
[rule bad]
list = bad
action = drop
[rule admin]
host = shop.example
path = /admin/*
not_address = 192.0.2.0/24
action = deny
[rule keys]
path = /.well-known/keys /keys
action = challenge
[rule baidu]
user_agent = *Baiduspider*
action = challenge
[rule search]
path = /search
zones = search
[rule tokens]
path = /tokens
zones = tokens
[rule waiting]
when = attack crowd
action = deny
[rule browsers]
user_agent = Mozilla*
not_method = POST
action = challenge
`

func TestTheFirstRuleThatMatchesDecides(t *testing.T) {
	r := newRig(t, map[string]string{
		"rules.conf": siteRules, "bad.txt": "198.51.100.0/24\n10.0.0.0/8", "edgeban.conf": "[clients]\nallow = 198.51.100.9",
		"limit.conf": "[zone search]\nkey = query:q\nrate = 1r/h\n[zone tokens]\nkey = header:Authorization\nrate = 1r/h",
	})
	r.ban("203.0.113.11", banner.Challenge)
	const challenged, browser = "CHALLENGE_REQUIRED", "Mozilla/5.0"
	for _, c := range [][4]string{
		{visitor, "GET shop.example/", "curl/8", "pass"},
		{"198.51.100.7", "GET shop.example/api/x", browser, "pass"},
		{"198.51.100.7", "GET shop.example/", "curl/8", "DENIED"},
		{"198.51.100.7", "GET shop.example/x/../api/x", "", "DENIED"},
		{"198.51.100.9", "GET shop.example/admin", browser, "pass"},
		{"10.1.2.3", "GET shop.example/", "", "pass"},
		{"10.1.2.3", "GET shop.example/admin", "", "DENIED"},
		{visitor, "GET SHOP.example.:80//%41dmin/x?a", "", "DENIED"},
		{visitor, "GET shop.example/admin/../robots.txt", "", "DENIED"},
		{visitor, "GET blog.example/admin", "", "pass"},
		{"192.0.2.5", "GET shop.example/admin", "", "pass"},
		{visitor, "GET /", browser, challenged},
		{visitor, "POST shop.example/", browser, "pass"},
		{visitor, "OPTIONS shop.example/", browser, "pass"},
		{"203.0.113.11", "OPTIONS shop.example/", browser, "pass"},
		{visitor, "GET shop.example/robots.txt", browser, "pass"},
		{visitor, "GET shop.example/.well-known/acme-challenge/x", browser, "pass"},
		{visitor, "GET shop.example/.well-known/../page", browser, challenged},
		{visitor, "GET shop.example/page/..;/.well-known/x", browser, challenged},
		{visitor, "GET shop.example/.well-known/keys", "", challenged},
		{visitor, "GET shop.example/", "Mozilla/5.0 (compatible; Googlebot/2.1)", "in full"},
		{visitor, "GET shop.example/", "Mozilla/5.0 (compatible; Baiduspider/2.0)", challenged},
		{visitor, "GET shop.example/search?q=a", browser, "pass"},
		{stranger, "GET shop.example/search?q=a", browser, "RATE_LIMIT_EXCEEDED"},
		{stranger, "GET shop.example/search?q=b", browser, "pass"},
		{stranger, "GET shop.example/search?q=c&q=d", browser, "AMBIGUOUS_REQUEST"},
		{visitor, "GET shop.example/tokens", "", "in full"},
		{"203.0.113.11", "POST shop.example/", "", challenged},
		{"203.0.113.11", "GET shop.example/robots.txt", "", "pass"},
		{"203.0.113.11", "GET shop.example/admin", "", "DENIED"},
	} {
		if got := r.verdict(c[0], c[1], "User-Agent: "+c[2]); got != c[3] {
			t.Errorf("%q: got %s", c, got)
		}
	}
	if trial := r.engine.Status().Rules[0]; trial.Matched != 2 || trial.Refused != 0 {
		t.Errorf("the dry run has counted %+v", trial)
	}
	r.engine.SetCrowd(true)
	if got := r.verdict(visitor, "GET shop.example/"); got != "DENIED" {
		t.Errorf("in a crowd: got %s", got)
	}
}

func TestAnAllowListThatWasNeverReadGetsNobodyRefused(t *testing.T) {
	for _, text := range []string{"[rule a]\nlist = staff\naction = allow\n[rule b]\naction = deny", "[rule b]\nnot_list = staff\naction = deny"} {
		r := newRig(t, map[string]string{"rules.conf": "[list staff]\nsource = missing.txt\n" + text})
		if got := r.verdict(visitor, "GET shop.example/"); got != "pass" || len(r.engine.Problems()) != 1 {
			t.Errorf("%q: got %s, and the problems %v", text, got, r.engine.Problems())
		}
	}
}

var challengingAll = map[string]string{"rules.conf": "[rule all]\naction = challenge", "edgeban.conf": "[pass]\nchallenge_difficulty = 9\nrequests = 10\nfor = 1h\ndomains = other.example, .Shop.example"}

func TestAPassIsForOneClientAndEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, challengingAll)
		passFor := func(addr string) string {
			cookie, attributes, _ := strings.Cut(r.solve(addr, "/").Get("Set-Cookie"), "; ")
			if attributes != "Path=/; Domain=shop.example; Max-Age=3600; HttpOnly; SameSite=Lax" {
				t.Errorf("the cookie has %s", attributes)
			}
			return "Cookie: " + cookie
		}
		served := func(addr string, headers ...string) (n int) {
			for range 20 {
				if r.verdict(addr, "GET shop.example/", headers...) == "pass" {
					n++
				}
			}
			return n
		}
		pass, six, late := passFor(visitor), passFor("2001:db8::1"), passFor(visitor)
		got := []int{
			served(stranger, pass), served(visitor, strings.Replace(pass, "=", "=1", 1)), served(visitor, pass, "Accept: text/html"), served(visitor, pass),
			served("2001:db8:0:1::1", six), served("2001:db8::2", six),
		}
		time.Sleep(time.Hour)
		if got, want := fmt.Sprint(append(got, served(visitor, late))), "[0 0 8 2 0 10 0]"; got != want {
			t.Errorf("served %s, want %s", got, want)
		}
	})
}

func TestTheWayBackNeverLeadsToAnotherSite(t *testing.T) {
	r := newRig(t, challengingAll)
	for _, target := range []string{"/", "/a/b?c=//d", "//evil.example/", "///evil.example", `/\evil.example`, "/\t/evil.example", "/%2fevil.example", "/https://evil.example"} {
		location := r.solve(visitor, target).Get("Location")
		asBrowsersRead, err := url.Parse(strings.NewReplacer(`\`, "/", "\t", "").Replace(location))
		if err != nil || asBrowsersRead.Host != "" || strings.HasPrefix(location, "//") || strings.TrimPrefix(location, "/.") != target {
			t.Errorf("%q leads to %q", target, location)
		}
	}
}

func FuzzNoTargetLeadsToAnotherSiteOrGetsPastARule(f *testing.F) {
	f.Add("/a/b?c=//d")
	f.Add("/\t\\evil.example")
	f.Fuzz(func(t *testing.T, target string) {
		// nginx takes no request with these in its target.
		if strings.ContainsAny(target, "\r\n") {
			return
		}
		r := newRig(t, challengingAll)
		location := r.solve(visitor, "/"+target).Get("Location")
		asBrowsersRead := strings.NewReplacer(`\`, "/", "\t", "").Replace(location)
		if !strings.HasPrefix(asBrowsersRead, "/") || strings.HasPrefix(asBrowsersRead, "//") {
			t.Errorf("it leads to %q", location)
		}
		if verdict := r.verdict(visitor, "GET shop.example/shop?"+target); verdict == "pass" {
			t.Error("as a query it gets the request through")
		}
	})
}
