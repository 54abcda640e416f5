package test

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

const (
	asBrowser = "User-Agent: Mozilla/5.0"
	easyPass  = "[pass]\nchallenge_difficulty = 500\n"
	// challengingBrowsers is in force at all times.
	challengingBrowsers = "[rule browsers]\nuser_agent = Mozilla*\naction = challenge\n"
)

func forbids(t *testing.T, reply lab.Reply, code string) {
	t.Helper()
	contains(t, reply.Body, `"code":"`+code+`"`)
	equal(t, "the status of "+code, reply.Status, http.StatusForbidden)
}

func TestRulesLeaveAPHPSiteItsOwnRouting(t *testing.T) {
	h := newNginxHost(t)
	lab.Write(t, h.Path("index.php"), `<?php echo $_SERVER["REQUEST_METHOD"], " ", $_SERVER["REQUEST_URI"], " ", $_POST["text"] ?? "";`)
	lab.Write(t, h.Path("fpm.conf"), "[global]\nerror_log = /dev/stderr\n[site]\nlisten = 127.0.0.1:9000\npm = static\npm.max_children = 1\nuser = root")
	h.Host.Start("sh", "-c", "exec /usr/sbin/php-fpm* -n -F -R -y "+h.Path("fpm.conf"))
	awaitListener(t, h.Host, "tcp", "127.0.0.1:9000")
	h.Configure(lab.Files{
		"edgeban.conf":        gateListener + easyPass + "requests = 3",
		"limit.conf":          "[zone search]\nkey = global\nrate = 1r/h\nburst = 1\n[zone keys]\nkey = header:X-Key\nrate = 1r/h\n[zone own]\nrate = 1r/h",
		"rules.d/20-ai.conf":  lab.Read(t, "../systemd/rules.d/20-ai-crawlers.conf"),
		"rules.d/30-own.conf": "[rule search]\npath = /search\nzones = search\n[rule api]\npath = /api\nzones = keys\n[rule own]\npath = /own\nzones = own\n" + challengingBrowsers,
	})
	php := location(`~ \.php$`, "include /etc/nginx/fastcgi.conf;", "fastcgi_pass 127.0.0.1:9000;")
	h.serve(withSnippets + "proxy_ignore_headers X-Accel-Redirect; proxy_hide_header Set-Cookie; proxy_intercept_errors on; add_header X-Frame-Options DENY;\n" +
		"expires 1h; client_max_body_size 19m; proxy_buffers 8 128k; proxy_busy_buffers_size 512k;\n" +
		server("shop.example", includeGate, location("/", "try_files $uri /index.php?$args;"), php))
	h.init()
	h.warns()
	h.start()
	client, other := h.network.Client(bystanderAddr), h.network.Client(abuserAddr)

	forbids(t, client.Get(site4+"/", "User-Agent: Mozilla/5.0 (compatible; GPTBot/1.2)"), "DENIED")
	for range 2 {
		reply := client.Get(site4 + "/search?q=1")
		equal(t, "a search", reply.Body+reply.Header.Get("X-Frame-Options"), "GET /search?q=1 DENY")
	}
	for range 40 {
		retryAfter(t, client.Get(site4+"/search"), "RATE_LIMIT_EXCEEDED")
	}
	for i, key := range []string{"a", "b", "a"} {
		equal(t, "the key "+key, client.Get(site4+"/api", "X-Key: "+key).Status, []int{200, 200, 429}[i])
	}

	upload := strings.Repeat("a", 10<<20)
	retryAfter(t, client.Send(http.MethodPost, site4+"/search", upload), "RATE_LIMIT_EXCEEDED")
	forbids(t, client.Send(http.MethodPost, site4, upload, asBrowser), "CHALLENGE_REQUIRED")
	for range 2 {
		contains(t, h.Host.Run("curl", "-s", "--noproxy", "*", "-A", "Mozilla\x7f", site4), "403 Forbidden")
		equal(t, "the next question", client.Get(site4+"/a").Status, 200)
	}

	target := "//evil.example/a?b=" + strings.Repeat("c", 7000)
	page := site4 + target
	challenge := client.Get(page, asBrowser)
	forbids(t, challenge, "CHALLENGE_REQUIRED")
	answer := solve(t, challenge)
	back := client.Get(page, asBrowser, answer).Header
	equal(t, "the way back", []string{back.Get("Location"), back.Get("Cache-Control")}, []string{"/." + target, "no-store"})
	forbids(t, other.Get(page, asBrowser, answer), "CHALLENGE_REQUIRED")
	equal(t, "an icon that was asked for with the same answer", client.Get(site4+"/favicon.ico", asBrowser, answer).Status, http.StatusTemporaryRedirect)
	equal(t, "passes for one answer", h.Metric("edgeban_passes_total"), 1)
	pass := client.EarnPass(page, asBrowser)
	h.Stop()
	equal(t, "while edgeban is down", other.Get(site4+"/a", asBrowser).Body, "GET /a ")
	h.Start()
	forbids(t, other.Get(page, asBrowser, pass), "CHALLENGE_REQUIRED")
	for range 3 {
		equal(t, "with a pass", client.Send(http.MethodPost, site4+"/a", "text=hello", asBrowser, formType, pass).Body, "POST /a hello")
	}
	forbids(t, client.Get(page, asBrowser, pass), "CHALLENGE_REQUIRED")
	equal(t, "the rule's count", h.Metric(`edgeban_rule_matches_total{action="challenge",rule="browsers"}`), 5)
	contains(t, h.Run("explain", bystanderAddr), "browsers (in force): challenges some of its requests, by user_agent")

	h.Run("mode", "observe")
	equal(t, "while nothing is enforced", client.Get(site4+"/a", asBrowser).Status, 200)
	h.Run("mode", "normal")
	other.Flood(31, site4+"/own")
	h.AwaitBanned(abuserAddr)
	contains(t, h.Run("explain", abuserAddr), "GET /own: RATE_LIMIT_EXCEEDED by rule own")
}

func TestOnlyAConfirmedSearchEngineGoesWithoutAPass(t *testing.T) {
	network, edge := newEdge(t)
	questions := edge.ServeNames(map[string]string{
		"1.113.0.203.in-addr.arpa.": "crawl-1.googlebot.com.", "crawl-1.googlebot.com.": "203.0.113.1", "2.113.0.203.in-addr.arpa.": "crawl-1.googlebot.com.",
	})
	d := edge.Edgeban(lab.Files{"edgeban.conf": gateListener + "[clients]\nresolver = 127.0.0.1", "rules.conf": challengingBrowsers})
	shippedSite(t, d, "")
	const asGoogle = "User-Agent: Mozilla/5.0 (compatible; Googlebot/2.1)"
	balancer := network.Client(balancerAddr)
	for range 2 {
		equal(t, "the search engine", balancer.Get(site4, asGoogle, "X-Forwarded-For: 203.0.113.1").Body, "welcome")
		forbids(t, balancer.Get(site4, asGoogle, "X-Forwarded-For: 203.0.113.2"), "CHALLENGE_REQUIRED")
		forbids(t, balancer.Get(site4, asBrowser, "X-Forwarded-For: 203.0.113.3"), "CHALLENGE_REQUIRED")
	}
	equal(t, "questions to the name server", questions.Load(), 4)
}

func TestWithoutAGateTheProxyAppliesTheRules(t *testing.T) {
	network, edge := newEdge(t)
	edge.Serve(appAddr, application("shop"))
	edge.Edgeban(lab.Files{
		"edgeban.conf": "[listen]\nproxy = :80\n" + easyPass, "limit.conf": "[zone z]\nrate = 1r/h\n[route default]\nupstream = http://" + appAddr,
		"rules.conf": "[rule admin]\npath = /admin\naction = deny\n[rule search]\npath = /search\nzones = z\n" + challengingBrowsers,
	})
	client := network.Client(bystanderAddr)
	forbids(t, client.Get(site4+"/admin"), "DENIED")
	equal(t, "two searches", []int{client.Get(site4 + "/search").Status, client.Get(site4 + "/search").Status}, []int{200, 429})
	contains(t, client.Get(site4, asBrowser, client.EarnPass(site4, asBrowser)).Body, "shop GET")
}

func TestCheckAndStatusSayWhereNginxHidesAChallenge(t *testing.T) {
	h := newNginxHost(t)
	h.Configure(lab.Files{"edgeban.conf": gateListener, "rules.conf": challengingBrowsers})
	h.serve(withSnippets + server("shop.example"))
	h.init()
	h.warns("no server asks the gate")
	h.writeSite(withSnippets + server("shop.example", includeGate, location("/docs", "error_page 404 /index.html;")))
	h.warns("location /docs has an error_page of its own")
	h.writeSite(withSnippets + server("shop.example", includeGate, location("/docs", "error_page 403 = @edgeban_refused; error_page 404 /index.html;")))
	h.warns()
	h.writeSite(withSnippets + server("shop.example", includeGate) + server("api.example", location("/login", "proxy_pass http://edgeban_proxy;")))
	contains(t, strings.Join(h.check(), "\n"), "uses the proxy but not the gate")

	h.Host.Run("cp", format1.folder+"nginx/edgeban-gate.conf", h.Dir)
	h.serve(withSnippets + server("shop.example", "include DIR/edgeban-gate.conf;"))
	contains(t, strings.Join(h.check(), "\n"), "tells the gate only the client's address")
	h.start()
	equal(t, "with the released snippet", h.network.Client(bystanderAddr).Get(site4, asBrowser).Body, "welcome")
	contains(t, h.AwaitProblem(health.Gate), "no rule applied")
}

func TestAnOfficeLetsItselfBackIn(t *testing.T) {
	network, edge := newEdge(t)
	var notes atomic.Int64
	edge.Serve(appAddr, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("note") != "" {
			notes.Add(1)
		}
		fmt.Fprintf(w, `<!doctype html><p>%s of the shop</p><form method="post"><input name="note"></form>`, r.Method)
	}))
	d := edge.Edgeban(lab.Files{
		"edgeban.conf": gateListener + easyPass, "jail.d/trap.conf": lab.Read(t, "../systemd/jail.d/trap.conf"), "jail.local": "[nginx-trap]\nlogpath = DIR/access.log",
	})
	shippedSite(t, d, "location / { "+passToApp+" }")
	office := network.Host(bystanderAddr)
	v := visitor{office.Chromium().Browser, t, d}
	v.Open(site4 + "/notes")
	office.From("").Get(site4 + "/all-pages/")
	d.AwaitBanned(bystanderAddr)
	contains(t, d.Run("explain", bystanderAddr), "not banned, but challenged")

	v.Eval(`document.querySelector("input").focus()`)
	v.Type("hello\n")
	v.reads("Go back, and send it again")
	v.Eval("history.back()")
	v.reads("GET of the shop")
	v.Eval(`document.querySelector("input").focus()`)
	v.Type("!\n")
	v.reads("POST of the shop")
	equal(t, "notes that arrived", notes.Load(), 1)

	forbids(t, office.From("").Get(site4), "CHALLENGE_REQUIRED")
	equal(t, "passes", d.Metric("edgeban_passes_total"), 1)
	equal(t, "problems", len(d.Status().Problems), 0)

	// Another name of the site has no pass yet.
	const page = "http://shop.localhost//evil.example/a?b=c#d"
	office.Serve("127.0.0.1:80", &httputil.ReverseProxy{Transport: office.From("").Transport, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme = "http"
		r.Out.URL.Host = web4
	}})
	v.Open(page)
	v.reads("GET of the shop")
	equal(t, "the address after a challenge", v.Eval("location.href"), `"`+page+`"`)
}

// Format 1 refuses a record that it does not know, with an alarm, and adds the strikes of other hosts to its jail of the same name.
func TestChallengesReachEveryHostButThoseOfFormat1(t *testing.T) {
	network, redis := newRedis(t)
	listener := network.Host("198.51.100.70").Start("stdbuf", "-oL", "redis-cli", "-u", "redis://"+redis.Addr, "psubscribe", "*")
	listener.AwaitOutput("psubscribe")
	settings := lab.Files{"edgeban.conf": gateListener + easyPass, "jail.local": "[nginx-429]\ncount_by = network\nmaxretry = 6\n"}
	hosts := newFleet(network, 2, redis.Settings(), settings).awaitConnected()
	for i, addr := range lab.Addrs("203.0.113.1", 6) {
		hosts[i%2].Log(lab.AccessLines(1, addr, 429))
	}
	hosts.awaitBanned("203.0.113.0/24")
	listener.AwaitOutput(`"challenges":[`)
	contains(t, listener.Output(), `"jail":"nginx-429/network"`)
	equal(t, "records in "+listener.Output(), strings.Contains(listener.Output(), `"records"`), false)
	equal(t, "records in Redis", redis.CLI("zrange", "{edgeban}:records", "0", "-1"), "")

	late := network.Host("192.0.2.3").Install(redis.Settings())
	late.Configure(settings)
	late.Start().AwaitBanned("203.0.113.0/24")
	shippedSite(t, hosts[0], "")
	shippedSite(t, late, "")
	neighbour := network.Client("203.0.113.200")
	pass := neighbour.EarnPass(site4)
	equal(t, "a pass on another host", neighbour.Get("http://192.0.2.3", pass).Body, "welcome")
	redis.Kill()
	hosts[1].Stop()
	shippedSite(t, hosts[1].Start(), "")
	equal(t, "the pass on a host that had seen none", neighbour.Get("http://192.0.2.2", pass).Body, "welcome")
	equal(t, "the pass while Redis is down", neighbour.Get(site4, pass).Body, "welcome")
	equal(t, "a new one meanwhile", neighbour.Get(site4, neighbour.EarnPass(site4)).Body, "welcome")
	redis.Start()
	lab.Eventually(t, "Redis is filled again", func() bool {
		return strings.Contains(redis.CLI("zrange", "{edgeban}:challenges", "0", "-1"), "203.0.113.0/24")
	})
	hosts[1].Run("unban", "203.0.113.0/24")
	late.AwaitBanned()
}
