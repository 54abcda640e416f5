package test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

const (
	// plainHTTP has a limit that no test reaches, since check warns of a server without one.
	plainHTTP    = "access_log DIR/access.log;\nlimit_req_zone $binary_remote_addr zone=wide:1m rate=1000r/s; limit_req zone=wide burst=1000 nodelay;\n"
	withSnippets = plainHTTP + "include SNIPPETS/edgeban-http.conf;\n"
	includeGate  = "include SNIPPETS/edgeban-gate.conf;\n"
	includeProxy = "include SNIPPETS/edgeban-proxy.conf;\n"
	includeRoute = "include SNIPPETS/edgeban-route.conf;\n"
	passToApp    = "proxy_pass http://" + appAddr + ";\n"
)

// server and location put each brace on a line of its own, as followPlan needs.
func server(name string, lines ...string) string {
	return "server {\nlisten 80;\nserver_name " + name + ";\n" + strings.Join(lines, "\n") + "\n}\n"
}

func location(pattern string, lines ...string) string {
	return "location " + pattern + " {\n" + strings.Join(lines, "\n") + "\n}\n"
}

func logIn(client *lab.Client, path, password string, headers ...string) lab.Reply {
	return client.Send(http.MethodPost, site4+path, "username=sam&password="+password, append(headers, formType)...)
}

func TestADeniedLoginStaysDeniedBehindTheProxy(t *testing.T) {
	for _, denied := range []string{"/", "/login", "= /login", "^~ /login", `~ ^/log`} {
		t.Run(denied, func(t *testing.T) {
			h := newNginxHost(t)
			h.Host.Serve(appAddr, application("shop"))
			locations := location(denied, "allow "+bystanderAddr+";", "deny all;", passToApp)
			if denied != "/" {
				locations += location("/", passToApp)
			}
			h.Configure(shippedRoutes(t))
			h.serve(withSnippets + server("shop.example", includeProxy, locations))
			h.init()
			named := cause(h.check(), []string{"location " + denied + ", and they escape its allow, deny", "location " + denied + " wins over edgeban-proxy.conf"})
			equal(t, "check names the location that edgeban-proxy.conf overrides", named != "", true)

			h.Configure(lab.Files{"edgeban.d/proxy.conf": "", "limit.d/auth.conf": ""})
			h.serve(plainHTTP + server("shop.example", locations))
			h.followPlan("/login")
			h.restartNginx()
			h.warns()
			h.start()
			equal(t, "a stranger's login", logIn(h.network.Client(abuserAddr), "/login", "right").Status, 403)
			equal(t, "the office's login", logIn(h.network.Client(bystanderAddr), "/login", "right").Status, 303)
			equal(t, "requests through the proxy", h.Status().Routes[0].Allowed, 1)
		})
	}
}

func TestThePrintedLinesGuardEverySpellingOfAnyPath(t *testing.T) {
	h := newNginxHost(t)
	h.Host.Serve(appAddr, application("shop"))
	h.serve(plainHTTP + server("shop.example", location("/", passToApp), location(`~ \.css$`, "return 204;")))
	h.followPlan("/users/sign_in")
	h.restartNginx()
	h.init()
	h.warns()
	h.start()
	client := h.network.Client(abuserAddr)
	spellings := []string{"/users/sign_in", "/users/sign_in/", "/Users/SIGN_IN", "/users/sign_in.json", "/users/sign_in;x", "//users//sign%5fin", "/x/../users/sign_in"}
	for i, path := range spellings {
		contains(t, logIn(client, path, "wrong").Body, "shop POST")
		equal(t, "requests through the proxy after "+path, h.Status().Routes[0].Allowed, uint64(i+1))
	}
	for path, want := range map[string]int{"/x/..;/users/sign_in": 400, "/users;x/sign_in": 400, "/users/sign_in.css": 204, "/users/sign_instead": 200} {
		equal(t, path, client.Get(site4+path).Status, want)
	}
	equal(t, "requests through the proxy", h.Status().Routes[0].Allowed, uint64(len(spellings)))
	fails(t, h.tryInit("--route", "https://shop.example/login"), 2, "--route takes a path")
}

func TestEachSitesPasswordsGoToItsOwnApplication(t *testing.T) {
	h := newNginxHost(t)
	h.Host.Serve(appAddr, application("shop"))
	h.Host.Serve("127.0.0.1:8001", application("blog"))
	servers := func(include string) string {
		return server("shop.example", include, location("/", passToApp)) + server("blog.example www.blog.example", include, location("/", "proxy_pass http://127.0.0.1:8001;"))
	}
	h.Configure(shippedRoutes(t))
	h.serve(withSnippets + "proxy_set_header Host $host;\n" + servers(includeProxy))
	h.init()
	h.warns("the server blog.example has its application at http://127.0.0.1:8001, but the proxy sends its requests, passwords and all, to 127.0.0.1:8000",
		"which is for the proxy's answers")

	h.Configure(lab.Files{"edgeban.d/proxy.conf": "", "limit.d/auth.conf": ""})
	h.serve(plainHTTP + servers(""))
	h.followPlan("/login")
	h.restartNginx()
	h.warns()
	h.start()
	client := h.network.Client(bystanderAddr)
	for host, want := range map[string]string{"shop.example": "shop POST", "blog.example": "blog POST", "WWW.blog.example:80": "blog POST", edge4: "shop POST"} {
		contains(t, logIn(client, "/login", "right", "Host: "+host).Body, want)
	}
}

func TestTheGateChangesNothingButTheAnswerToBannedClients(t *testing.T) {
	const frontController = "if (!-e $request_filename) { rewrite ^ /index.php last; }"
	for name, site := range map[string]string{
		"a front controller": server("shop.example", includeGate, frontController, location("/index.php", passToApp)),
		"a spared location": strictZone + `limit_req_zone "" zone=none:1m rate=1r/s; limit_conn_zone $binary_remote_addr zone=c:1m;` +
			server("shop.example", includeGate, "limit_req zone=z; limit_conn c 1;", location("/free", "limit_req zone=none;", passToApp)),
	} {
		t.Run(name, func(t *testing.T) {
			h := newNginxHost(t)
			var calls atomic.Int64
			h.Host.Serve(appAddr, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
			h.Configure(lab.Files{"edgeban.conf": gateListener, "jail.local": "[DEFAULT]\nenforce = http"})
			h.serve(withSnippets + site)
			h.init()
			h.warns()
			h.start()
			h.Log(lab.AccessLines(30, abuserAddr, 429))
			h.AwaitBanned(abuserAddr)
			honest := h.network.Client(bystanderAddr)
			banned := h.network.Client(abuserAddr)
			for range 3 {
				equal(t, "the honest client's answer", honest.Get(site4+"/free").Status, 200)
				contains(t, banned.Get(site4+"/free").Body, `"code":"BANNED"`)
			}
			equal(t, "calls of the application", calls.Load(), 3)
			if strings.Contains(site, frontController) {
				h.writeSite(withSnippets + server("shop.example", frontController, includeGate, location("/index.php", passToApp)))
				h.warns("this also acts on nginx's question to the gate")
			}
		})
	}
}

func TestErrorPagesNeitherHideAChallengeNorTurnAStrangersRefusalsIntoStrikes(t *testing.T) {
	const pages = "proxy_intercept_errors on; error_page 403 429 /index.html;\nlocation = /index.html { internal; }\n"
	for name, include := range map[string]string{"route": location("/login", includeRoute), "proxy": includeProxy} {
		t.Run(name, func(t *testing.T) {
			h := newNginxHost(t)
			h.Host.Serve(appAddr, lab.LoginApp)
			h.Configure(lab.Files{"edgeban.conf": proxyListener, "limit.d/login.conf": "[DEFAULT]\nupstream = http://" + appAddr +
				"\n[zone account]\nkey = field:username\nrate = 1r/h\nburst = 2\n[route reset]\nmatch = /login/reset\nzones = account\n" + challengedLogin})
			h.serve(withSnippets + server("shop.example", pages, include))
			h.init()
			h.start()
			stranger := h.network.Client(abuserAddr)
			owner := h.network.Client(bystanderAddr)
			for range 3 {
				logIn(stranger, "/login", "guess")
				logIn(stranger, "/login/reset", "guess")
			}
			equal(t, "the login after the challenge", logIn(owner, "/login", "right", solve(t, logIn(owner, "/login", "right"))).Body, "ok")
			for range 45 {
				contains(t, logIn(owner, "/login/reset", "right").Body, `"code":"RATE_LIMIT`)
			}
			h.nginx.Stop()
			h.awaitLogsRead()
			equal(t, "strikes", h.Metric(`edgeban_strikes_total{jail="nginx-429"}`), 0)
			equal(t, "the banned", h.Banned(), nil)
		})
	}
}

func TestOnlyATrustedProxySaysThatTheSchemeIsHTTPS(t *testing.T) {
	for name, include := range map[string]string{"route": location("/login", includeRoute), "proxy": includeProxy} {
		t.Run(name, func(t *testing.T) {
			h := newNginxHost(t)
			h.Host.Serve(appAddr, mirror)
			h.Configure(lab.Files{"edgeban.conf": proxyListener, "limit.d/login.conf": "[route default]\nupstream = http://" + appAddr})
			h.serve(withSnippets + server("shop.example", "set_real_ip_from "+balancerAddr+"; real_ip_header X-Forwarded-For;", include))
			h.init()
			h.start()
			claims := []string{"X-Forwarded-Proto: https", "X-Forwarded-For: " + bystanderAddr, "X-Real-IP: edgeban-route " + thirdAddr + " a https b https"}
			contains(t, h.network.Client(balancerAddr).Get(site4+"/login", claims...).Body, "X-Forwarded-Proto: https\r", "X-Real-Ip: "+bystanderAddr+"\r")
			contains(t, h.network.Client(abuserAddr).Get(site4+"/login", claims...).Body, "X-Forwarded-Proto: http\r", "X-Real-Ip: "+abuserAddr+"\r")
		})
	}
}

func TestARequestWithoutARouteIsAProblem(t *testing.T) {
	h := newNginxHost(t)
	h.Configure(lab.Files{"edgeban.conf": proxyListener, "limit.d/login.conf": "[route login]\nmatch = shop.example/login*\nupstream = http://" + appAddr})
	h.serve(withSnippets + server("shop.example www.shop.example", location("/login", includeRoute, "proxy_set_header Host $host;")))
	h.init()
	h.warns("to the proxy, which has no route for them and answers 404")
	h.start()
	contains(t, h.network.Client(bystanderAddr).Get(site4+"/login", "Host: www.shop.example").Body, "NO_ROUTE")
	contains(t, h.AwaitProblem(health.NoRoute), "no route matches GET www.shop.example/login")
}

func TestInitSaysEachThingOnceAndNothingOfItsOwnSnippets(t *testing.T) {
	h := newNginxHost(t)
	site := "access_log DIR/access.log;\ninclude SNIPPETS/edgeban-http.conf;\nlimit_req_zone $binary_remote_addr zone=z:1m rate=9r/s;\nproxy_set_header Host $host;\n"
	for i := range 7 {
		site += server(fmt.Sprintf("s%d.example", i), includeGate, includeProxy, location("/", passToApp), location("/api", "limit_req zone=z;", passToApp), location("/ping", "return 200;"))
	}
	h.serve(site)
	advice := h.init().Stderr
	for _, once := range []string{"limit_req_status 429;", "answers with return"} {
		equal(t, once+" in\n"+advice, strings.Count(advice, once), 1)
	}
	equal(t, "lines of advice in\n"+advice, strings.Count(advice, "\n"), 8)
	equal(t, "a snippet is named in\n"+advice, strings.Contains(advice, h.snippets), false)
}

// People have copied the released files, and a package replaces only its own.
func TestReleasedSnippetsKeepWorkingAloneAndBesideTodays(t *testing.T) {
	for name, released := range map[string][]string{"all": {"http", "gate", "proxy"}, "http": {"http"}, "gate and proxy": {"gate", "proxy"}} {
		t.Run(name, func(t *testing.T) {
			h := newNginxHost(t)
			h.Host.Run("cp", "-r", h.snippets, h.Path("snippets"))
			h.snippets = h.Path("snippets")
			for _, kind := range released {
				h.Host.Run("cp", format1.folder+"nginx/edgeban-"+kind+".conf", h.snippets)
			}
			h.Host.Serve(appAddr, application("shop"))
			h.serve("")
			h.writeSite(withSnippets + "set_real_ip_from " + balancerAddr + ";\n" + server("shop.example", includeGate, includeProxy, location("/", passToApp)))
			fitted := h.Host.Execute("", "env", "PATH="+h.wrapNginx()+":/usr/bin:/bin", "../systemd/package/fit-snippets.sh", h.snippets)
			equal(t, "an upgrade speaks of the copy: "+fitted.Stderr, strings.Contains(fitted.Stderr, "commented out"), name == "http")
			h.restartNginx()
			h.Configure(shippedRoutes(t))
			h.Configure(lab.Files{"edgeban.conf": gateListener})
			h.init()
			h.start()
			h.Run("ban", abuserAddr)
			balancer := h.network.Client(balancerAddr)
			equal(t, "a login", logIn(balancer, "/login", "right", "X-Real-IP: "+bystanderAddr).Status, 303)
			contains(t, balancer.Get(site4, "X-Real-IP: "+abuserAddr).Body, `"code":"BANNED"`)
		})
	}
}

func TestALoginWithNoApplicationOfItsOwnIsNotLeftToAnothers(t *testing.T) {
	h := newNginxHost(t)
	guarded := location("= /login", includeRoute, "proxy_set_header Host $host;")
	h.serve(withSnippets + server("a.example", guarded, location("/", passToApp)) + server("b.example", guarded, location("/api/", "proxy_pass http://127.0.0.1:8001;")))
	h.init()
	routes := "[route a]\nmatch = /login\nupstream = http://" + appAddr + "\n"
	h.Configure(lab.Files{"edgeban.conf": proxyListener, "limit.d/login.conf": routes})
	h.warns("the server b.example, passwords and all, to " + appAddr + ", which is another server's application")

	routes += "[route b]\nmatch = b.example/login\nupstream = https://127.0.0.1:8001\n"
	h.Configure(lab.Files{"limit.d/login.conf": routes})
	h.warns("the proxy verifies the certificate of https://127.0.0.1:8001")
	certificate, _ := lab.Certificate(t, "127.0.0.1")
	h.Configure(lab.Files{"limit.d/login.conf": routes + "upstream_ca_file = " + certificate})
	h.warns()
}
