package test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

// These tests are a visitor in a real browser, who uses the keyboard and mistypes.

const (
	// secureSite has https and a strict Content-Security-Policy, and cookielessSite a policy that forbids cookies.
	secureSite, cookielessSite = "https://" + edge4, "http://" + edge4 + ":81"
	// providedForm meets a provider's challenge.
	providedForm = site4 + "/form?attribute=action=/provided&attribute=enctype=multipart/form-data"
	// otherSite has pages whose scripts send to site4.
	otherSite = "http://" + bystanderAddr + ":82"
)

const visitedRoutes = `
cors_origins = ` + otherSite + `
challenge_difficulty = 20000
[route login]
match = POST /login
lockout = 3:5m
lockout_key = ip+field:username
challenge_after = 1
[route articles]
match = /article
bot_user_agent = .
bot_challenge = true
[route provided]
match = POST /provided
challenge_after = 1
challenge = turnstile
challenge_site_key = site-1
challenge_secret_file = DIR/etc/captcha.key
challenge_verify_url = http://127.0.0.1:8001
[zone hourly]
rate = 1r/h
[route limited]
match = /limited
zones = hourly
[route down]
match = /down
upstream = http://127.0.0.1:1
[route default]
`

// formApp shows a form, with the attributes that the query names, and shows it again after a wrong password.
var formApp = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Access-Control-Allow-Origin", otherSite)
	switch {
	case r.URL.Path == "/article" || r.URL.Path == "/account":
		fmt.Fprint(w, "Here is your ", r.URL.Path[1:])
		return
	case r.URL.Path == "/login/":
		http.Redirect(w, r, "/login", http.StatusTemporaryRedirect)
		return
	case r.Method == http.MethodPost && r.FormValue("password") == "right é&":
		http.Redirect(w, r, "/account", http.StatusSeeOther)
		return
	case r.Method == http.MethodPost:
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(w, "Wrong password")
	}
	fmt.Fprintf(w, `<form method=post %s action=/login><input name=username><input name=password type=password><textarea name=note></textarea><button>Log in</button></form>`,
		strings.Join(r.URL.Query()["attribute"], " "))
})

type visitor struct {
	*lab.Browser
	t *testing.T
	d *lab.Daemon
}

func newVisitedSite(t *testing.T) (_ *lab.Daemon, home *lab.Host) {
	network, edge := newEdge(t)
	d := edge.Install(proxying(visitedRoutes))
	d.Configure(lab.Files{"edgeban.conf": "[listen]\ngate = 127.0.0.1:8430\n[page]\ncontact = help@example.com", "captcha.key": "s3cret",
		"jail.local": "[nginx-429]\nenforce = http\nbantime = forever"})
	edge.Serve(appAddr, formApp)
	edge.Serve("127.0.0.1:8001", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.PostFormValue("response") == "break" {
			w.WriteHeader(http.StatusBadGateway)
		}
		fmt.Fprintf(w, `{"success": %v}`, r.PostFormValue("response") == strings.Repeat("token", 820))
	}))
	snippets := snippetFolder(t)
	certificate, key := lab.Certificate(t, edge4)
	edge.Nginx(d.Dir, lab.NginxOptions{HTTP: strings.ReplaceAll(`
		access_log DIR/access.log;
		include SNIPPETS/edgeban-http.conf;
		map $server_port $policy {
			443 "default-src 'self'";
			81  "sandbox allow-forms allow-scripts";
		}
		server {
			listen 80;
			listen 81;
			listen 443 ssl;
			ssl_certificate `+certificate+`;
			ssl_certificate_key `+key+`;
			include SNIPPETS/edgeban-gate.conf;
			add_header Content-Security-Policy $policy always;
			location / { include SNIPPETS/edgeban-route.conf; }
		}`, "SNIPPETS", snippets)})
	return d.Start(), network.Host(bystanderAddr)
}

func (v visitor) reads(text string) {
	v.t.Helper()
	v.Await(fmt.Sprintf(`document.readyState == "complete" && document.body.innerText.includes(%q)`, text))
}

func (v visitor) logsIn(user, password string) {
	v.t.Helper()
	v.Eval(`document.querySelector("input").focus()`)
	v.Type(user + "\t" + password + "\n")
}

func (v visitor) mistypes(user string) {
	v.t.Helper()
	v.AwaitNextPage(func() { v.logsIn(user, "rihgt") })
	v.reads("Wrong password")
}

// opensGuessedAt opens a form on which the user's next login meets a challenge.
func (v visitor) opensGuessedAt(url, user string) {
	v.t.Helper()
	v.guesses("/login", user)
	v.Open(url)
}

func (v visitor) guesses(path, user string) {
	v.t.Helper()
	equal(v.t, "a guess", v.d.Host.From("").Send(http.MethodPost, "http://127.0.0.1:8429"+path, "username="+user, formType, "X-Real-IP: "+bystanderAddr).Status, 401)
}

func (v visitor) seesAStyledPage() {
	v.t.Helper()
	v.Await(`getComputedStyle(document.querySelector("main")).borderRadius == "12px"`)
}

func (v visitor) scriptRequests() int {
	return strings.Count(lab.Read(v.t, v.d.Path("access.log")), "GET /login?edgeban-script")
}

func TestAVisitorGetsPastChallengesAndIsToldWhyNot(t *testing.T) {
	t.Parallel()
	for name, start := range lab.Browsers {
		t.Run(name, func(t *testing.T) {
			d, home := newVisitedSite(t)
			home.Serve(strings.TrimPrefix(otherSite, "http://"), formApp)
			v := visitor{start(home), t, d}
			v.logsInAfterATypo(site4, "sam")
			v.isLockedOut(site4, "kim")
			equal(t, "requests for the script without a policy", v.scriptRequests(), 0)
			v.logsInAfterATypo(secureSite, "ana")
			v.Open(secureSite + "/down")
			v.reads("This site cannot answer right now")
			v.seesAStyledPage()
			v.Open(secureSite + "/limited?first")
			v.Open(secureSite + "/limited?second")
			v.reads("Please try again in 1 hour")
			v.Open(secureSite + "/article")
			v.reads("Here is your article")
			v.isToldWhyAChallengeCannotEnd()
			v.answersAProvider()
			v.logsInByScriptFromAnotherSite()
			v.logsInFromANewTab()
			v.isBanned()
		})
	}
}

func (v visitor) logsInAfterATypo(site, user string) {
	v.Open(site + "/form")
	v.mistypes(user)
	v.logsIn(user, "right é&")
	v.reads("Here is your account")
	v.AwaitNextPage(func() { v.Eval("history.back()") })
	v.Await(`location.pathname == "/login" && !document.getElementById("edgeban-check")`)
}

func (v visitor) isLockedOut(site, user string) {
	v.Open(site + "/form")
	for range 3 {
		v.mistypes(user)
	}
	v.logsIn(user, "right é&")
	v.reads("Too many failed attempts")
	contains(v.t, v.Eval("document.body.innerText"), "try again in 5 minutes", bystanderAddr, " UTC", "help@example.com")
	v.seesAStyledPage()
}

func (v visitor) isToldWhyAChallengeCannotEnd() {
	v.opensGuessedAt(cookielessSite+"/form", "lee")
	v.logsIn("lee", "right é&")
	v.reads("This check needs cookies")

	v.guesses("/provided", "lee")
	v.Open(providedForm)
	v.Eval(`document.querySelector("textarea").value = "x".repeat(70000)`)
	v.logsIn("lee", "right é&")
	v.reads("your browser could not load")
}

// answersAProvider does as its script would, which the lab cannot load.
func (v visitor) answersAProvider() {
	v.Eval(`edgebanAnswer("a made-up token")`)
	v.reads("Go back, and send it again")

	v.Open(providedForm)
	v.logsIn("lee", "right é&")
	v.reads("The check did not go through")
	v.Type("\n")
	v.Await(`typeof edgebanAnswer == "function"`)
	v.Eval(`edgebanAnswer("break")`)
	v.reads("LIMITER_UNAVAILABLE")

	v.Open(providedForm)
	v.logsIn("lee", "right é&")
	v.Await(`typeof edgebanAnswer == "function"`)
	v.Eval(`edgebanAnswer("token".repeat(820))`)
	v.reads("Here is your account")
}

func (v visitor) logsInByScriptFromAnotherSite() {
	v.Open(otherSite)
	v.Eval(fmt.Sprintf(`document.head.append(Object.assign(document.createElement("script"), {src: "%s/login?edgeban-script"}))`, site4))
	v.Await(`typeof edgeban == "object"`)
	send := func(path, password string) {
		v.Eval(fmt.Sprintf(`document.body.innerText = ""; void edgeban.fetch(%q, {method: "POST", body: new URLSearchParams({username: "joe", password: %q})})
			.then(async r => r.status + " " + r.headers.get("Retry-After") + " " + await r.text(), String).then(text => document.body.innerText = text)`, site4+path, password))
	}
	send("/login", "rihgt")
	v.reads("401 null Wrong password")
	send("/login", "right é&")
	v.reads("Here is your account")
	send("/down", "")
	v.reads("UPSTREAM_FAILED")
}

// logsInFromANewTab has the form redirected too, as frameworks do for a slash too many.
func (v visitor) logsInFromANewTab() {
	v.opensGuessedAt(secureSite+"/form?attribute=target=_blank&attribute=action=/login/", "eve")
	v.FollowNewTab(func() { v.logsIn("eve", "right é&") })
	v.reads("Here is your account")
}

func (v visitor) isBanned() {
	v.d.Log(lab.AccessLines(30, bystanderAddr, 429))
	v.d.AwaitBanned(bystanderAddr)
	v.Open(secureSite + "/form")
	v.reads("Your address is blocked")
	contains(v.t, v.Eval("document.body.innerText"), "does not end by itself", bystanderAddr, "help@example.com")
	v.seesAStyledPage()
}

func TestThePageFitsAPhoneInLightAndDark(t *testing.T) {
	d, home := newVisitedSite(t)
	chromium := home.Chromium()
	v := visitor{chromium.Browser, t, d}
	backgrounds := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		chromium.Look(scheme, 320)
		v.Open(secureSite + "/down")
		v.seesAStyledPage()
		equal(t, "the page's width", v.Eval("document.documentElement.scrollWidth"), "320")
		backgrounds[v.Eval("getComputedStyle(document.body).backgroundColor")] = true
		if *screenshots != "" {
			lab.Must(t, os.WriteFile(filepath.Join(*screenshots, "refusal-"+scheme+".png"), chromium.Screenshot(), 0o644))
		}
	}
	equal(t, "backgrounds", len(backgrounds), 2)
	v.opensGuessedAt(secureSite+"/form", "sam")
	v.logsIn("sam", "right é&")
	v.reads("Here is your account")
}

// nginx closes each connection to the proxy by default, and one that closes with bytes unread is reset.
func TestARefusalArrivesWholeHoweverLargeTheUpload(t *testing.T) {
	d, home := newVisitedSite(t)
	visitor{t: t, d: d}.guesses("/provided", "lee")
	for _, size := range []int{70_000, 900_000} {
		for accept, end := range map[string]string{"text/html": "</html>", "*/*": `"site-1"}}`} {
			contains(t, home.From("").Send(http.MethodPost, site4+"/provided", strings.Repeat("x", size), "Accept: "+accept).Body, end)
		}
	}
}
