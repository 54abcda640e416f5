package test

import (
	"encoding/base64"
	"flag"
	"fmt"
	"html"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/maxmind/mmdbwriter/mmdbtype"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
	"github.com/edgeban/edgeban/test/visits"
)

var screenshots = flag.String("screenshots", "", "a `folder` to save pictures of the status page in")

const pageURL = "http://127.0.0.1:9429/"

// writeCountries makes a database that places documentation ranges in made-up countries.
func writeCountries(t *testing.T, path string) {
	writeDatabase(t, path, map[string]mmdbtype.Map{"203.0.113.0/24": inCountry("XA"), "198.18.0.0/24": inCountry("XB")})
}

// aDayOfAbuse leaves bans all over the last day, and two in force.
func aDayOfAbuse(d *lab.Daemon) {
	for hour := 23; hour > 1; hour-- {
		then := time.Now().Add(-time.Duration(hour) * time.Hour)
		addrs := lab.Addrs(fmt.Sprintf("198.18.%d.%d", hour%3, hour), 1+hour%4+max(30-10*(hour-7)*(hour-7), 0))
		for i, addr := range addrs {
			d.Log(strings.Repeat(fmt.Sprintf("%s - - [%s] \"GET %s HTTP/1.1\" 429 1 \"-\" \"-\"\n", addr,
				then.Add(time.Duration(i%3*20)*time.Minute).Format("02/Jan/2006:15:04:05 -0700"), []string{"/search", "/api/items", "/search", "/cart"}[i%4]), 30))
		}
	}
	d.Log(lab.AccessLines(30, abuserAddr, 429) + lab.AccessLines(30, "2001:db8:7::1", 429) + strings.ReplaceAll(lab.AccessLines(5, thirdAddr, 401), "GET /", "POST /login"))
	d.AwaitBanned(abuserAddr, "2001:db8:7::/64")
}

// A statusPage is the one of a daemon, open in a browser.
type statusPage struct {
	*lab.Chromium
	t *testing.T
}

func openStatusPage(t *testing.T, d *lab.Daemon) statusPage {
	page := statusPage{d.Host.Chromium(), t}
	page.Open(pageURL)
	return page
}

func (p statusPage) text(id string) string {
	return p.Eval(`document.getElementById("` + id + `").innerText.replace(/\s+/g, " ")`)
}

// awaitText does not load the page again.
func (p statusPage) awaitText(id, want string) {
	p.t.Helper()
	p.Await(fmt.Sprintf(`document.getElementById(%q).innerText.replace(/\s+/g, " ").includes(%q)`, id, want))
}

// fitsEveryScreen also saves the pictures that -screenshots asks for.
func (p statusPage) fitsEveryScreen(name string) {
	p.t.Helper()
	backgrounds := map[string]bool{}
	for _, look := range []struct {
		scheme string
		width  int
	}{{"light", 1100}, {"dark", 1100}, {"light", 360}} {
		p.Look(look.scheme, look.width)
		equal(p.t, "what scrolls sideways", p.Eval(`[...document.querySelectorAll("html, section")].filter(e => e.scrollWidth > e.clientWidth).map(e => e.id)`), "[]")
		equal(p.t, "text under 12 pixels", p.Eval(`[...document.querySelectorAll("body *")].filter(e => parseFloat(getComputedStyle(e).fontSize) < 12).length`), "0")
		equal(p.t, "bars whose value does not show", p.Eval(`[...document.querySelectorAll(".stack:has(i)")].filter(bar =>
			!/^\d+k?$/.test(bar.innerText) || bar.querySelector("span").scrollWidth > bar.clientWidth).length`), "0")
		backgrounds[p.Eval("getComputedStyle(document.body).backgroundColor")] = true
		if *screenshots != "" {
			p.Eval(`document.querySelectorAll("code").forEach(code => code.innerText = code.innerText.split(" -c ")[0])`) // as with the default folder
			lab.Write(p.t, filepath.Join(*screenshots, fmt.Sprint(name, "-", look.scheme, look.width, ".png")), string(p.Screenshot()))
		}
	}
	equal(p.t, "backgrounds", len(backgrounds), 2)
}

// pageText is the page as its visitor reads it, without a browser.
func pageText(d *lab.Daemon, search string) string {
	body := d.Host.From("").Get(pageURL + "?client=" + url.QueryEscape(search)).Body
	body = regexp.MustCompile(`(?s)<style>.*</style>|<script>.*</script>|<[^>]*>`).ReplaceAllString(body, " ")
	return strings.Join(strings.Fields(html.UnescapeString(body)), " ")
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("%q should not be in:\n%s", part, text)
		}
	}
}

// ordinaryMinutes are the ten before now.
func ordinaryMinutes(d *lab.Daemon) {
	traffic := visits.New(visits.Shop, 1).Visitors(1500)
	var lines strings.Builder
	for _, r := range traffic.Requests {
		if age := r.At - time.Hour; age > 0 && age < 11*time.Minute {
			lines.WriteString(r.Line(time.Now().Add(-age)))
		}
	}
	d.Log(lines.String())
}

func TestTheStatusPageInABrowser(t *testing.T) {
	network, _, hosts := newProxies(t, mirror, proxying("[zone few]\nrate = 1r/h\nburst = 11\n[route login]\nmatch = /login\nzones = few\n[route api]\nmatch = /api"),
		lab.Files{"edgeban.local": "[status]\ngeoip_file = DIR/countries.mmdb"})
	d, visitor := hosts[0], network.Client(bystanderAddr)
	contains(t, d.Host.From("").Get(pageURL).Body, "geoip_file cannot be read")
	writeCountries(t, d.Path("countries.mmdb"))
	aDayOfAbuse(d)
	hosts[:1].statuses(visitor, 17, "/login")
	hosts[:1].statuses(visitor, 40, "/api")
	page := openStatusPage(t, d)
	contains(t, page.text("health"), "2 banned", "1 only observed", "No problems")
	contains(t, page.text("offenders"), "198.18.1.0/24 48", "/search 69", "XA 1", "XB 39")
	contains(t, page.text("routes"), "login 12 5", "api 40 0")
	contains(t, page.text("observed"), thirdAddr+" nginx-login 1m")
	contains(t, page.text("logs"), "access.log")
	contains(t, page.text("cluster"), "In step", "edge-192.0.2.2")
	equal(t, "bars that show", page.Eval(`[...document.querySelectorAll(".chart i")].filter(bar => bar.offsetHeight > 2).length >= 10`), "true")
	page.fitsEveryScreen("cluster")

	const markup = "<img/src=x/onerror=alert(1)>"
	d.Log(strings.NewReplacer("GET /", "GET /<i>", "curl", markup+"\u202e").Replace(lab.AccessLines(30, "203.0.113.66", 429)))
	hosts.awaitOutput(t, "203.0.113.66", "list")
	for query, want := range map[string]string{" 203.0.113.66 ": "is banned", `"><img src=x>`: "src=x", "127.0.0.1": "cannot be"} {
		page.Open(pageURL)
		page.AwaitNextPage(func() {
			page.Eval(fmt.Sprintf(`document.forms[0].client.value = %q; document.querySelector("button").click()`, query))
		})
		contains(t, page.text("explanation"), want)
		shows := func(id string) string {
			return page.Eval(fmt.Sprintf(`document.getElementById(%q).innerText.includes(%q)`, id, markup+`\u202e`))
		}
		equal(t, "the evidence and the agent show as text", []string{shows("explanation"), shows("senders")}, []string{fmt.Sprint(want == "is banned"), "true"})
		equal(t, "elements from a client, and assets", page.Eval(`document.querySelectorAll("img, #offenders i, #senders i").length +
			performance.getEntriesByType("resource").filter(r => r.initiatorType != "fetch").length`), "0")
	}
}

func TestTheStatusPageFollowsAnAttackByItself(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(lab.Files{"edgeban.conf": "[alerts]\nban_floor = 3\nwindow = 1m"})
	ordinaryMinutes(d)
	page := openStatusPage(t, d)
	page.awaitText("senders", "Chrome")
	contains(t, page.text("health"), "No sign of abuse now", "0 banned", "No problems")
	contains(t, page.text("banned"), "nobody")
	page.fitsEveryScreen("0-bans")
	page.Eval(`document.forms[0].client.value = "half typed"`)

	for _, addr := range []string{"203.0.113.21", "203.0.113.22", "203.0.113.23", "203.0.113.24", "2001:db8:1234:5678::1"} {
		d.Log(strings.ReplaceAll(lab.AccessLines(200, addr, 200)+lab.AccessLines(40, addr, 429), "GET /", "GET /search"))
	}
	d.Log(strings.ReplaceAll(lab.AccessLines(2400, abuserAddr, 200), "GET /", "GET /search"))
	d.AwaitBanned("203.0.113.21", "203.0.113.22", "203.0.113.23", "203.0.113.24", "2001:db8:1234:5678::/64")
	d.Run("unban", "203.0.113.24")
	d.Run("ban", "198.51.100.0/24", "--for", "forever")
	page.awaitText("health", "EdgebanBanSpike")
	page.awaitText("banned", "manual 1")
	contains(t, page.text("health"), "Abuse is going on", "banned 5 clients in the last 2 minutes", "5 banned")
	contains(t, page.text("banned"), "nginx-429 4", "203.0.113.21 nginx-429", "198.51.100.0/24 manual", "forever")
	lacks(t, page.text("banned")+page.text("offenders")+page.text("health"), "203.0.113.24", "No problems")
	contains(t, page.text("senders"), abuserAddr+" 2400 0", "203.0.113.21 banned 240 40", "/search 3600 200")
	contains(t, d.Run("status"), "alert EdgebanBanSpike")
	equal(t, "what was being typed", page.Eval("document.forms[0].client.value"), `"half typed"`)
	page.Eval(`document.forms[0].client.value = ""`)
	commands := lab.Decode[[]string](t, page.Eval(`[...document.querySelectorAll("#steps code")].map(code => code.innerText)`))[0]
	page.fitsEveryScreen("5-bans")

	for _, command := range commands {
		edge.Run("sh", "-c", strings.Replace(command, "sudo edgeban", lab.Binary(), 1))
	}
	contains(t, d.Run("list"), abuserAddr)
	d.Run("mode", "normal")
	equal(t, "a long list", edge.Execute(strings.Join(lab.Addrs("198.18.0.1", 19_994), "\n"), d.Command("ban", "-")...).Status, 0)
	page.Open(pageURL)
	page.awaitText("banned", "manual 19996")
	contains(t, page.text("banned"), "the latest of 20000", "edgeban list")
	page.fitsEveryScreen("20000-bans")

	d.Stop()
	page.Await(`!document.getElementById("stale").hidden`)
	d.Start()
	page.Await(`document.getElementById("stale").hidden`)
}

func TestThePageExplainsAsMuchAsTheCommand(t *testing.T) {
	network, _, hosts := newProxies(t, lab.LoginApp, proxying("[route login]\nmatch = /login\nlockout_key = ip field:username\nlockout = 2:1h"))
	d := hosts[0]
	hosts[1].Log(lab.AccessLines(30, abuserAddr, 429))
	hosts.awaitBanned(abuserAddr)
	d.Run("ban", "2001:db8::7", "--for", "forever", "--port", "22")
	d.Run(append([]string{"ban", "198.51.0.0/18"}, lab.Addrs("198.18.0.1", 225)...)...)
	for range 2 {
		network.Client(bystanderAddr).Send("POST", hosts.url(0, "/login"), "username=sam o'hara", formType)
	}
	for search, want := range map[string][]string{
		abuserAddr + ":51234": {abuserAddr + " is banned", "edgeban unban " + abuserAddr, "on ports 80,443", "Its lines are on edge-192.0.2.2"},
		"[2001:db8::7]":       {"2001:db8::/64 is banned", "on ports 22 forever"},
		"[2001:db8::7]:443":   {"2001:db8::/64 is banned"},
		"198.51.1.1":          {"is banned", "edgeban allow 198.51.1.1 --for 1d", "edgeban unban 198.51.0.0/18"},
		"198.18.0.0/24":       {"225 clients in 198.18.0.0/24 are banned", "125 more are left out", "edgeban unban 198.18.0.0/24"},
		bystanderAddr:         {"locked out of a login", "on route login by ip", "edgeban unlock --any " + bystanderAddr},
		"sam o'hara":          {"locked out of a login", `edgeban unlock --any "sam o'hara"`},
	} {
		command := d.Try("explain", search)
		contains(t, command.Stdout+command.Stderr, want...)
		verdict, _, _ := strings.Cut(command.Stdout, "\n")
		contains(t, verdict, want[0])
		contains(t, pageText(d, search), want...)
	}
}

func TestAHostThatHasDiedIsAProblemOnTheOthers(t *testing.T) {
	network, redis := newRedis(t)
	in := newInbox(t, network)
	hosts := newFleet(network, 3, redis.Settings(), alerting("")).awaitConnected()
	in.awaitSilence()
	hosts[1].Stop()
	hosts[2].Kill()
	in.await("firing RedisLost")
	d := hosts[0]
	contains(t, d.AwaitProblem(health.HostLost), "edge-192.0.2.3 has been silent")
	fails(t, d.Try("status", "--check"), 1, "1 problem")
	contains(t, pageText(d, ""), "EdgebanRedisLost", "edge-192.0.2.3 has been silent")
	lacks(t, pageText(d, ""), "No problems")
	hosts[2].Start()
	lab.Eventually(t, "all is well", func() bool { return strings.Contains(pageText(d, ""), "No problems") })
}

func TestThePageSaysWouldBeWhileNothingIsEnforced(t *testing.T) {
	for why, flags := range map[string][]string{"this is a dry run": {"--dry-run"}, "the mode is observe": nil} {
		t.Run(why, func(t *testing.T) {
			_, edge := newEdge(t)
			d := edge.Install(nil).Start(flags...)
			d.Log(lab.AccessLines(30, abuserAddr, 429))
			d.AwaitBanned(abuserAddr)
			if flags == nil {
				d.Run("mode", "observe")
				d.Log(lab.AccessLines(30, thirdAddr, 429))
				lab.Eventually(t, "the next ban shows", func() bool { return strings.Contains(pageText(d, thirdAddr), thirdAddr+" would be banned") })
				contains(t, pageText(d, ""), "Jails would have banned 2 clients")
			}
			text := pageText(d, abuserAddr)
			contains(t, text, abuserAddr+" would be banned, but "+why, "1 would be banned", "Would be banned now", "Jails would have banned")
			lacks(t, text, "is banned", "Banned now", "In force", "1 banned")
			contains(t, d.Run("explain", abuserAddr), "would be banned, but "+why)
			contains(t, d.Run("status"), "1 ban would be in force")
		})
	}
}

func TestBehindAProxyEachVisitorHasItsOwnWrongPasswords(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Edgeban(lab.Files{"password": "sesame", "edgeban.conf": "[status]\npassword_file = DIR/etc/password"})
	edge.Nginx(d.Dir, lab.NginxOptions{HTTP: `access_log off; server { listen 80;
		location /real/ { proxy_pass http://127.0.0.1:9429/; proxy_set_header X-Real-IP $remote_addr; }
		location /forwarded/ { proxy_pass http://127.0.0.1:9429/; proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; }
		location /neither/ { proxy_pass http://127.0.0.1:9429/; } }`})
	guesser, operator := network.Client(abuserAddr), network.Client(bystanderAddr)
	// The guesser names another address each time, and at first the operator's.
	guessUntilSlowed := func(path string, most int) {
		for _, addr := range lab.Addrs(bystanderAddr, most) {
			if guesser.Get(site4+path, basicAuth("guess"), "X-Real-IP: "+addr, "X-Forwarded-For: "+addr).Status == 429 {
				return
			}
		}
		t.Fatalf("%d guesses at %s were not slowed", most, path)
	}
	for _, path := range []string{"/real/", "/forwarded/"} {
		guessUntilSlowed(path, 100)
		for range 40 {
			equal(t, "the operator at "+path, operator.Get(site4+path, basicAuth("sesame")).Status, 200)
		}
	}
	guessUntilSlowed("/neither/", 1000)
	contains(t, operator.Get(site4+"/real/", basicAuth("sesame")).Body, "/metrics and /healthz at the same address are open")
}

func basicAuth(password string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("any:"+password))
}

func TestOnlyLoopbackSeesThePageWithoutAPassword(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Edgeban(lab.Files{"edgeban.local": "[listen]\nmetrics = :9429"})
	local := edge.From("")
	remote := network.Client(bystanderAddr)
	remoteURL := "http://" + edge4 + ":9429/"
	equal(t, "without a password", []int{
		local.Get(pageURL).Status, local.Get(pageURL, "Host: localhost:1").Status, remote.Get(remoteURL + "metrics").Status, remote.Get(remoteURL + "healthz").Status,
		remote.Get(remoteURL, "Host: localhost").Status, local.Get(pageURL, "Host: rebound.example").Status, local.Get(pageURL, "X-Forwarded-For: "+bystanderAddr).Status,
		local.Send("POST", pageURL, "").Status,
	}, []int{200, 200, 200, 200, 403, 403, 403, 405})

	d.Configure(lab.Files{"password": "sesame\r\n", "edgeban.d/page.conf": "[status]\npassword_file = DIR/etc/password"})
	d.Run("reload")
	with := func(password string) int { return remote.Get(remoteURL, basicAuth(password)).Status }
	equal(t, "with one", []int{with("sesame"), with(""), local.Get(pageURL).Status, remote.Get(remoteURL + "metrics").Status}, []int{200, 401, 401, 200})
	lab.Eventually(t, "guessing is slowed", func() bool { return with("guess") == 429 })
}
