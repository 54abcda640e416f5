package test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/test/lab"
)

// These tests run docs/recipes.md. The package, nginx with Debian's nginx.conf and the kernel are real.
// A script stands in for systemctl, and starts edgeban with the user and groups of its unit.

// allowedAddr is the one that the recipe puts in allow.
const allowedAddr = "192.0.2.50"

func TestTheSetupForOneSite(t *testing.T) {
	o := newOperator(t)
	o.startExampleSite()
	proof := o.follow("One site").proof
	flood, listAndUnban := proof[0], proof[1]

	office := o.network.Host(allowedAddr)
	lab.Eventually(t, "nginx refuses the office", func() bool { return strings.Contains(office.Paste(flood.text), " 429\n") })
	abuser := o.network.Host(abuserAddr)
	lab.Eventually(t, "the flood is dropped", func() bool {
		return strings.Contains(abuser.Paste(flood.text), " 000\n") && abuser.From(abuserAddr).Dropped(web4)
	})
	equal(t, "a bystander's page", o.network.Client(bystanderAddr).Get(site4).Body, "example.com")
	o.endsWith(abuserAddr)

	contains(t, o.do(listAndUnban), abuserAddr, "nginx-429")
	abuser.From(abuserAddr).AwaitPass(web4)
}

func TestCheckSaysWhatTheRunningNginxHasNotLoaded(t *testing.T) {
	const remark = "has not loaded"
	o := newOperator(t)
	o.startExampleSite()
	o.follow("One site")
	check := func() string { return o.Paste("edgeban check --strict 2>&1") }
	awaitLoaded := func() {
		t.Helper()
		lab.Eventually(t, "check finds all loaded", func() bool { return !strings.Contains(check(), remark) })
	}
	edit := func(change string) {
		t.Helper()
		o.Paste("sleep 2; sed -i " + change + " /etc/nginx/conf.d/limits.conf")
		o.Paste("touch -d yesterday /etc/nginx/conf.d/limits.conf") // as rsync leaves it
		contains(t, check(), remark, "conf.d/limits.conf: reload nginx")
		o.Paste("nginx -t && nginx -s reload")
	}
	awaitLoaded()
	edit("s/burst=200/burst=300/")
	awaitLoaded()
	// nginx -t accepts a zone with another key, but the running nginx refuses it.
	edit("s/binary_remote_addr/remote_addr/")
	lab.Eventually(t, "nginx refuses the reload", func() bool {
		return strings.Contains(o.Paste("cat /var/log/nginx/error.log"), "while previously it used")
	})
	contains(t, check(), remark)
}

// cloudflareAddr is in Cloudflare's ranges. Like all addresses here, it exists only in the test's own network.
const cloudflareAddr = "173.245.48.1"

// serveCDN stands in for Cloudflare: for the lists of its ranges, and for its proxy, which names each visitor in two headers.
func serveCDN(host *lab.Host) {
	mux := http.NewServeMux()
	for path, is4 := range map[string]bool{"/ips-v4": true, "/ips-v6": false} {
		var ranges []string
		for _, prefix := range client.Cloudflare {
			if prefix.Addr().Is4() == is4 {
				ranges = append(ranges, prefix.String())
			}
		}
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.Join(ranges, "\n")) })
	}
	mux.Handle("/", &httputil.ReverseProxy{Transport: host.From("").Transport, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme = "http"
		r.Out.URL.Host = web4
		visitor, _, _ := net.SplitHostPort(r.In.RemoteAddr)
		r.Out.Header.Set("CF-Connecting-IP", visitor)
		r.Out.Header["X-Forwarded-For"] = r.In.Header["X-Forwarded-For"]
		r.SetXForwarded()
	}})
	host.Serve(":80", mux)
}

func TestTheSetupStopsBeforeASiteThatLetsOnlyCloudflareInLosesItsVisitors(t *testing.T) {
	const cdn, lock = "http://" + cloudflareAddr, "/etc/nginx/snippets/only-cloudflare.conf"
	o := newOperator(t)
	o.names = []string{"https://www.cloudflare.com", cdn}
	serveCDN(o.network.Host(cloudflareAddr))
	o.Save(lock, "allow 173.245.48.0/20;\nallow 2400:cb00::/32;\ndeny all;\n")
	o.addStaticSite("example.com", "listen 80 default_server;", "include "+lock+";")
	o.Paste("systemctl start nginx")
	recipe := o.read("Behind Cloudflare")
	o.do(slices.Concat(recipe.numbered(1, 2, 3), o.read("One site").numbered(1, 2))...)
	warning := o.Paste("edgeban init --update >/dev/null 2>&1; ! edgeban check --strict")
	contains(t, warning, "every visitor gets 403")

	fix := regexp.MustCompile(`(?s)(geo \$.*?\}).*(if \(.*?\})`).FindStringSubmatch(warning)
	o.Save("/etc/nginx/conf.d/geo.conf", fix[1])
	o.Save(lock, fix[2])
	o.do(recipe.numbered(5)...)
	visitor := o.network.Client(bystanderAddr)
	equal(t, "through Cloudflare, and around it", []int{visitor.Get(cdn).Status, visitor.Get(site4).Status}, []int{200, 403})
}

func TestTheSetupBehindCloudflare(t *testing.T) {
	const cdn = "http://" + cloudflareAddr
	o := newOperator(t)
	o.names = []string{"https://example.com", cdn, "https://www.cloudflare.com", cdn}
	serveCDN(o.network.Host(cloudflareAddr))
	o.startExampleSite()
	recipe, oneSite := o.read("Behind Cloudflare"), o.read("One site")
	equal(t, "the ranges", strings.Count(o.do(recipe.numbered(1)...), "set_real_ip_from"), len(client.Cloudflare))
	o.do(slices.Concat(recipe.numbered(2, 3), oneSite.numbered(1, 2), recipe.numbered(5))...)

	abuser := o.network.Host(abuserAddr)
	lab.Eventually(t, "the gate refuses the abuser", func() bool {
		abuser.Paste(oneSite.proof[0].text)
		return len(o.banned()) > 0
	})
	// nginx's limit answers before the gate does, until it has room again.
	lab.Eventually(t, "the abuser is told of the ban", func() bool {
		return strings.Contains(abuser.From("").Get(cdn, "X-Forwarded-For: "+bystanderAddr).Body, `"code":"BANNED"`)
	})
	contains(t, o.do(recipe.proof...), abuserAddr)

	// Whoever goes around Cloudflare can send its header too.
	floodsUntilDropped(t, o.network.Client(thirdAddr), web4, "CF-Connecting-IP: "+bystanderAddr)
	equal(t, "a bystander's page through the CDN", o.network.Client(bystanderAddr).Get(cdn).Body, "example.com")
	o.endsWith(abuserAddr, thirdAddr)
}

func TestTheSetupForSeveralSites(t *testing.T) {
	const wiki = edge4 + ":8080"
	o := newOperator(t)
	o.addStaticSite("shop.example.com", "listen 80;", "access_log /var/log/nginx/shop.access.log;", "error_log /var/log/nginx/shop.error.log;")
	o.startExampleSite()
	o.follow("One site")
	recipe := o.follow("Several sites")

	customer := o.network.Client(bystanderAddr)
	for range 450 {
		equal(t, "the shop, beyond the common limit", customer.Get(site4, "Host: shop.example.com").Body, "shop.example.com")
	}

	o.addStaticSite("wiki.example.com", "listen 8080;", "access_log /var/log/nginx/wiki.log;")
	contains(t, o.Paste("edgeban check"), "no jail covers the server wiki.example.com")
	o.do(recipe.numbered(3)...)
	contains(t, o.do(recipe.proof...), "/access.log", "/shop.access.log", "/wiki.log")

	shopAbuser, wikiAbuser := o.network.Client(abuserAddr), o.network.Client(thirdAddr)
	floodsUntilDropped(t, shopAbuser, web4, "Host: shop.example.com")
	floodsUntilDropped(t, wikiAbuser, wiki)
	equal(t, "each is dropped at the other site", shopAbuser.Dropped(wiki) && wikiAbuser.Dropped(web4), true)
	equal(t, "the customer's pages", customer.Get(site4).Body+" "+customer.Get("http://"+wiki).Body, "example.com wiki.example.com")
	o.endsWith(abuserAddr, thirdAddr)
}

// No Docker engine runs here. lab.Container stands in for the image, the json-file driver, the published port and the docker command.
func TestTheSetupForNginxInDocker(t *testing.T) {
	const published, afterRotation = edge4 + ":8080", "203.0.113.67"
	o := newOperator(t)
	mounted := lab.Dir(t)
	o.names = append(o.names, "/srv/nginx/conf.d", mounted)
	lab.Write(t, mounted+"/index.html", "welcome")
	lab.Write(t, mounted+"/default.conf", "server { listen 80; server_name localhost; location / { root /etc/nginx/conf.d; index index.html; } }")
	o.Shell("rm -r /usr/sbin/nginx /etc/nginx /var/log/nginx")
	container := o.RunContainer(8080, mounted)
	o.do(o.read("One site").numbered(2)...)
	recipe := o.follow("nginx in Docker")

	// With such a file on the host, nginx may run there, and then nobody reads its log.
	o.Save("/var/log/nginx/access.log", "")
	contains(t, o.Paste("docker exec web nginx -T | edgeban check --nginx -"), "no jail covers the server localhost")

	// This one plants lines about the bystander among nginx's errors, which are in the same file.
	o.network.Client("203.0.113.66").Flood(40, "http://"+published+plantedPath())
	floodsUntilDropped(t, o.network.Client(abuserAddr), published)
	contains(t, o.do(recipe.proof...), abuserAddr)
	container.RotateLog()
	floodsUntilDropped(t, o.network.Client(afterRotation), published)
	o.Paste("systemctl restart edgeban")
	o.endsWith(abuserAddr, afterRotation)

	container.Replace()
	lab.Eventually(t, "status misses the log", func() bool { return strings.Contains(o.Run(lab.Binary(), "status", "--json"), "log_missing") })
	o.do(recipe.numbered(2)...)
	floodsUntilDropped(t, o.network.Client(thirdAddr), published)
	equal(t, "a bystander's page", o.network.Client(bystanderAddr).Get("http://"+published).Body, "welcome")
	o.endsWith(abuserAddr, afterRotation, thirdAddr)
}

func TestTheSetupForWordPress(t *testing.T) {
	const login, xmlRPC = site4 + "/wp-login.php", site4 + "/xmlrpc.php"
	o := newOperator(t)
	o.addSite("example.com", "listen 80;", "root "+startWordPress(t, o.Host)+";", "index index.php;",
		"location / { try_files $uri $uri/ /index.php?$args; }",
		`location ~ \.php$ { include snippets/fastcgi-php.conf; fastcgi_pass unix:/run/php/php-fpm.sock; }`)
	o.Paste("systemctl start nginx")
	o.follow("One site")
	explain := o.follow("WordPress").proof

	author := o.network.Client(bystanderAddr)
	for range 10 {
		equal(t, "a right password", author.Send(http.MethodPost, login, "log=sam&pwd=right", formType).Status, http.StatusFound)
	}

	guesser := o.network.Client(abuserAddr)
	guess := func(url string) {
		contains(t, guesser.Send(http.MethodPost, url, "log=sam&pwd=wrong", formType).Body, "is incorrect")
	}
	guess(login)
	lab.Eventually(t, "the guess is counted", func() bool { return strings.Contains(o.do(explain...), "wordpress: 1 of 10") })
	const call = "<methodCall><methodName>wp.getUsersBlogs</methodName><params><param><value>sam</value></param><param><value>wrong</value></param></params></methodCall>"
	for _, url := range []string{xmlRPC, xmlRPC + "/x.php"} {
		equal(t, url, guesser.Send(http.MethodPost, url, call).Status, http.StatusOK)
	}
	for range 2 {
		guess(site4 + "//wp-login.php")
		guess(login + "/x.php")
		guess(login + "?x")
	}
	// The ban may cut the last answer off.
	go func() { _, _ = guesser.Try(t.Context(), http.MethodPost, login, "log=sam&pwd=wrong", formType) }()
	guesser.AwaitDrop(web4)
	contains(t, author.Get(login).Body, "Log In")
	o.endsWith(abuserAddr)
}

// fail2ban, sshd and journald are real too. TestAHostLeavesFail2ban runs the longer way, which keeps fail2ban's jails.
func TestTheSetupInPlaceOfFail2ban(t *testing.T) {
	o := newOperator(t)
	o.Journald()
	o.SSHD()
	o.startExampleSite()
	o.Save("/etc/fail2ban/jail.local", "[DEFAULT]\nbanaction = nftables-multiport\n[sshd]\nenabled = true\nbackend = systemd\n")
	o.Paste("mkdir /run/fail2ban /var/lib/fail2ban && systemctl start fail2ban && fail2ban-client set sshd banip " + thirdAddr)
	earlier := o.network.Client(thirdAddr)
	lab.Eventually(t, "fail2ban has made its ban", func() bool { return strings.Contains(o.Run("nft", "list", "ruleset"), thirdAddr) })

	o.follow("One site")
	contains(t, o.do(o.follow("Leaving fail2ban").proof...), thirdAddr, "sshd")
	o.Paste("! systemctl is-active fail2ban")
	earlier.AwaitDrop(ssh4)

	guesser := o.network.Host(abuserAddr)
	for range 4 {
		sshAs(t, guesser, "admin", "", "-o", "BatchMode=yes")
	}
	equal(t, "banned before the fifth failure", o.banned(), []string{thirdAddr})
	sshAs(t, guesser, "admin", "", "-o", "BatchMode=yes")
	guesser.From(abuserAddr).AwaitDrop(ssh4)
	bystander := o.network.Client(bystanderAddr)
	bystander.AwaitPass(ssh4)
	equal(t, "a bystander's page", bystander.Get(site4).Body, "example.com")
	o.endsWith(abuserAddr, thirdAddr)
}

// The visitor's proof of work is done in Go. TestAnOfficeLetsItselfBackIn has a real browser do it.
func TestTheSetupAgainstAScraper(t *testing.T) {
	o := newOperator(t)
	o.startExampleSite()
	o.follow("One site")
	scraper := o.network.Host("203.0.113.77") // which becomes a gateway, and so is never banned
	scraper.Claim("198.18.0.0/16", o.Host)
	scraper.Claim("198.51.100.0/24", o.Host)
	scrape := func(addrs []string) (served int) {
		for _, addr := range addrs {
			if scraper.From(addr).Get(site4, asBrowser, "Connection: close").Status == http.StatusOK {
				served++
			}
		}
		return served
	}
	var scattered []string
	for i := range 100 {
		scattered = append(scattered, fmt.Sprintf("198.18.%d.1", i))
	}
	equal(t, "pages scraped before", scrape(scattered)+scrape(lab.Addrs("198.51.100.1", 50)), 150)

	recipe := o.read("Under a scraper attack")
	lab.Eventually(t, "top shows the network", func() bool { return strings.Contains(o.do(recipe.numbered(1)...), "198.51.100.0/24") })
	o.do(slices.Concat(recipe.numbered(2), o.read("Behind Cloudflare").numbered(3), recipe.numbered(4))...)
	claimToBeABrowser, endEarly := recipe.proof[0], recipe.proof[1]
	outsider := o.network.Host(abuserAddr)
	lab.Eventually(t, "the rule is in force", func() bool { return outsider.Paste(claimToBeABrowser.text) == "403\n" })
	scraper.From("198.51.100.200").AwaitDrop(web4)
	// The gate lets a request through if a busy machine makes it wait.
	lab.Eventually(t, "the scraper gets no page", func() bool { return scrape(scattered) == 0 })

	visitor := o.network.Client(bystanderAddr)
	var pass string
	lab.Eventually(t, "a visitor earns a pass", func() bool {
		answer, err := lab.Solve(visitor.Get(site4, asBrowser))
		if err == nil {
			pass, _, _ = strings.Cut(visitor.Get(site4, asBrowser, answer).Header.Get("Set-Cookie"), ";")
		}
		return pass != ""
	})
	equal(t, "a visitor's page", visitor.Get(site4, asBrowser, "Cookie: "+pass).Body, "example.com")
	equal(t, "a feed reader's page", visitor.Get(site4, "User-Agent: Mozilla/5.0 (compatible; Miniflux/2.2)").Body, "example.com")
	o.endsWith("198.51.100.0/24")

	o.do(endEarly)
	equal(t, "after the attack", outsider.Paste(claimToBeABrowser.text), "200\n")
}

// apt, dpkg and the package's scripts are real.
func TestTheSetupIsRemoved(t *testing.T) {
	for way, c := range map[string]struct {
		install func(*lab.Host, string)
		share   string
		// removal is which block of step 3 fits.
		removal int
	}{
		"package": {(*lab.Host).InstallPackage, "/usr/share/edgeban", 0},
		"make":    {(*lab.Host).InstallWithMake, "/usr/local/share/edgeban", 1},
	} {
		t.Run(way, func(t *testing.T) {
			o := newOperatorWithoutEdgeban(t)
			o.names = append(o.names, "/usr/share/edgeban", c.share)
			c.install(o.Host, "..")
			o.startExampleSite()
			o.do(o.read("Behind Cloudflare").numbered(3)...)
			o.follow("One site")
			o.Paste("nft add table inet theirs && edgeban ban " + abuserAddr)
			abuser := o.network.Client(abuserAddr)
			abuser.AwaitDrop(web4)

			recipe := o.read("Removing edgeban")
			equal(t, "what is left in nginx", o.do(recipe.numbered(1)...), "nothing is left\n")
			o.do(recipe.numbered(2)...)
			o.do(recipe.numbered(3)[c.removal])
			o.do(recipe.numbered(4)...)
			equal(t, "the tables", o.do(recipe.proof...), "table inet theirs\n")
			equal(t, "the page of the client that was banned", abuser.Get(site4).Body, "example.com")
			o.Paste("! systemctl is-active edgeban && test -L /etc/nginx/sites-enabled/example.com")
			// /run/usr has all that was added to /usr.
			equal(t, "files that are left", o.Paste("find /etc /run/usr /usr/local /var/lib -name '*edgeban*' ! -type c"), "")
		})
	}
}
