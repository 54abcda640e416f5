package test

import (
	"encoding/base64"
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/maxmind/mmdbwriter/mmdbtype"

	"github.com/edgeban/edgeban/test/lab"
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

func TestTheStatusPageInABrowser(t *testing.T) {
	network, _, hosts := newProxies(t, mirror, proxying("[zone few]\nrate = 1r/h\nburst = 11\n[route login]\nmatch = /login\nzones = few\n[route api]\nmatch = /api"),
		lab.Files{"edgeban.local": "[status]\ngeoip_file = DIR/countries.mmdb"})
	d, visitor := hosts[0], network.Client(bystanderAddr)
	contains(t, d.Host.From("").Get(pageURL).Body, "geoip_file cannot be read")
	writeCountries(t, d.Path("countries.mmdb"))
	aDayOfAbuse(d)
	hosts[:1].statuses(visitor, 17, "/login")
	hosts[:1].statuses(visitor, 40, "/api")
	browser := d.Host.Chromium()
	browser.Open(pageURL)
	text := func(id string) string {
		return browser.Eval(`document.getElementById("` + id + `").innerText.replace(/\s+/g, " ")`)
	}
	contains(t, text("health"), "2 banned", "1 only observed", "No problems")
	contains(t, text("offenders"), "198.18.1.0/24 48", "/search 69", "XA 1", "XB 39")
	contains(t, text("routes"), "login 12 5", "api 40 0")
	contains(t, text("observed"), thirdAddr+" nginx-login 1m")
	contains(t, text("logs"), "access.log")
	contains(t, text("cluster"), "In step", "edge-192.0.2.2")
	equal(t, "bars that show", browser.Eval(`[...document.querySelectorAll(".chart i")].filter(bar => bar.offsetHeight > 2).length > 20`), "true")

	backgrounds := map[string]bool{}
	for _, look := range []struct {
		scheme string
		width  int
	}{{"light", 1100}, {"dark", 1100}, {"light", 375}} {
		browser.Look(look.scheme, look.width)
		equal(t, "what scrolls sideways", browser.Eval(`[...document.querySelectorAll("html, section")].filter(e => e.scrollWidth > e.clientWidth).map(e => e.id)`), "[]")
		backgrounds[browser.Eval("getComputedStyle(document.body).backgroundColor")] = true
		if *screenshots != "" {
			lab.Write(t, filepath.Join(*screenshots, fmt.Sprint(look.scheme, look.width, ".png")), string(browser.Screenshot()))
		}
	}
	equal(t, "backgrounds", len(backgrounds), 2)

	const markup = "<img/src=x/onerror=alert(1)>"
	d.Log(strings.NewReplacer("GET /", "GET /<i>", "curl", markup+"\u202e").Replace(lab.AccessLines(30, "203.0.113.66", 429)))
	hosts.awaitOutput(t, "203.0.113.66", "list")
	for query, want := range map[string]string{" 203.0.113.66 ": "is banned", `"><img src=x>`: "src=x", "127.0.0.1": "cannot be"} {
		browser.Open(pageURL)
		browser.Await(`!location.search && document.readyState == "complete"`)
		browser.Eval(fmt.Sprintf(`document.forms[0].client.value = %q; document.querySelector("button").click()`, query))
		browser.Await(fmt.Sprintf(`document.getElementById("explanation")?.innerText.includes(%q)`, want))
		equal(t, "the evidence shows as text", browser.Eval(fmt.Sprintf(`document.body.innerText.includes(%q)`, markup+`\u202e`)), fmt.Sprint(want == "is banned"))
		equal(t, "elements from a client, and assets", browser.Eval(`document.querySelectorAll("img, #offenders i").length + performance.getEntriesByType("resource").length`), "0")
	}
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
	with := func(password string) int {
		return remote.Get(remoteURL, "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte("any:"+password))).Status
	}
	equal(t, "with one", []int{with("sesame"), with(""), local.Get(pageURL).Status, remote.Get(remoteURL + "metrics").Status}, []int{200, 401, 401, 200})
	lab.Eventually(t, "guessing is slowed", func() bool { return with("guess") == 429 })
}
