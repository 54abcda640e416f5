package test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

const (
	strictZone = "limit_req_zone $binary_remote_addr zone=z:1m rate=1r/m; limit_req_status 429;\n"
	strictSite = strictZone + "server { listen 80; location /limited { limit_req zone=z; } }\n"
	// logsInDir stands for a host where init was never run, and the logs are where edgeban expects them.
	logsInDir = "[DEFAULT]\nnginx_access_log = DIR/access.log\nnginx_error_log = DIR/error.log\nwitness = DIR/access.log\n"
)

func (h *nginxHost) dropsAFlood(flooder *lab.Client, at string, headers ...string) {
	h.t.Helper()
	flooder.Flood(45, "http://"+at+"/limited", headers...)
	flooder.AwaitDrop(at)
}

func namedServer(name, log string) string {
	return "server { listen 80; server_name " + name + ".example; access_log DIR/" + log + "; limit_req zone=z; }\n"
}

func TestASiteThatIsAddedLaterIsCoveredOrNamed(t *testing.T) {
	h := newNginxHost(t)
	site := strictZone + namedServer("a", "a.access.log") + namedServer("b", "b.access.log")
	h.serve(site)
	h.init()
	h.start()
	site += namedServer("c", "c.access.log")
	h.serve(site)
	h.warns()
	h.dropsAFlood(h.network.Client(abuserAddr), web4, "Host: c.example")

	h.serve(site + namedServer("d", "other.txt"))
	h.warns("no jail covers the server d.example, since none reads " + h.Path("other.txt") + ": run edgeban init --update")
	fails(t, h.tryInit(), 1, "exists, so nothing was written: edgeban init --update rewrites it")
	h.Configure(lab.Files{"jail.d/50-mine.conf": "[nginx-429]\nbantime = 2h"})
	contains(t, h.init("--update").Stdout, "+ ", "other.txt")
	equal(t, "the operator's own file", lab.Read(t, h.Path("etc/jail.d/50-mine.conf")), "[nginx-429]\nbantime = 2h")
	contains(t, h.init("--update").Stdout, "is up to date")
	h.warns()
	h.Run("reload")
	h.dropsAFlood(h.network.Client(thirdAddr), web4, "Host: d.example")
}

func TestAnUpdateKeepsWhatTheOperatorAddedToInitsFile(t *testing.T) {
	h := newNginxHost(t)
	h.serve("access_log DIR/access.log;" + strictSite)
	h.init()
	path := h.Path("etc/jail.d/00-nginx.conf")
	written := lab.Read(t, path)
	lab.Write(t, path, strings.ReplaceAll(written, "\n", "\r\n"))
	equal(t, "a copy is kept of a file that was only saved", strings.Contains(h.init("--update").Stdout, "kept"), false)
	lab.Append(t, path, "ignoreip = "+bystanderAddr+"\n")
	contains(t, h.init("--update").Stdout, "kept", "- ignoreip = "+bystanderAddr)
	copies, _ := filepath.Glob(path + ".*.old")
	contains(t, lab.Read(t, copies[0]), "ignoreip")
	equal(t, "the file", lab.Read(t, path), written)
	h.warns()
	lab.Write(t, path, "# mine")
	fails(t, h.tryInit("--update"), 1, "init did not write it")
}

func TestABanBitesOnThePortThatWasFlooded(t *testing.T) {
	const port = edge4 + ":8443"
	h := newNginxHost(t)
	h.Configure(lab.Files{"jail.local": logsInDir})
	h.serve("access_log DIR/access.log;" + strings.Replace(strictSite, "listen 80", "listen 8443", 1))
	h.warns("on port 8443, where no ban takes effect")
	h.start()
	early := h.network.Client(thirdAddr)
	lab.Eventually(t, "a refusal that is served to a banned client shows", func() bool {
		early.Flood(45, "http://"+port+"/limited")
		return h.Problem(health.BanLeak) != ""
	})
	contains(t, h.Problem(health.BanLeak), "The ban is on ports 80,443", "edgeban init --update")

	h.init()
	h.warns()
	h.Run("reload")
	h.dropsAFlood(h.network.Client(abuserAddr), port)
	h.Run("unban", thirdAddr)
	time.Sleep(time.Second) // an unban voids the lines of its own second
	h.dropsAFlood(early, port)
	h.Run("ban", bystanderAddr)
	h.network.Client(bystanderAddr).AwaitDrop(port)
}

func TestALimitThatRefusesWithAnotherStatusBans(t *testing.T) {
	h := newNginxHost(t)
	h.Configure(lab.Files{"jail.local": logsInDir})
	h.serve("access_log DIR/access.log;" + strings.Replace(strictSite, "429", "403", 1))
	h.warns("this refuses with 403, which is not in refusal_status")
	h.start()
	h.network.Client(thirdAddr).Flood(45, site4+"/limited")
	contains(t, h.AwaitProblem(health.NoWitness), "shows status 403", "refusal_status = 403")
	h.init()
	h.warns()
	h.Run("reload")
	h.dropsAFlood(h.network.Client(abuserAddr), web4)
}

func TestTwoFormatsInOneFileAreBothRead(t *testing.T) {
	h := newNginxHost(t)
	h.serve(`log_format main '[$time_local] $remote_addr "$request" $status "$http_user_agent"'; access_log DIR/access.log main;` +
		strictSite + namedServer("b", "access.log"))
	h.init()
	h.warns()
	h.start()
	h.dropsAFlood(h.network.Client(abuserAddr), web4)
	h.dropsAFlood(h.network.Client(thirdAddr), web4, "Host: b.example")
	h.AwaitMetric("edgeban_log_unparsed_total", 0)
	h.AwaitMetric(`edgeban_bans_total{jail="nginx-429"`, 2)
}

func TestAFormatWithoutThePathStopsOnlyTheJailsThatNeedIt(t *testing.T) {
	h := newNginxHost(t)
	h.serve(`map $request_uri $clean_uri { "~^(?<path>[^?]*)" $path; }
		log_format clean '$remote_addr [$time_local] "$request_method $clean_uri $server_protocol" $status'; access_log DIR/access.log clean;` + strictSite)
	h.init()
	h.warns("[nginx-login] does not run: the logformat of " + h.Path("access.log") + " has no $request")
	h.start()
	h.dropsAFlood(h.network.Client(abuserAddr), web4)
	contains(t, h.AwaitProblem(health.JailSkipped), "[nginx-login] is enabled but does not run")
}

func TestALongBufferIsPointedOut(t *testing.T) {
	h := newNginxHost(t)
	h.serve("access_log DIR/access.log combined buffer=512k flush=1m;" + strictSite)
	contains(t, h.init().Stderr, "lines wait in the buffer for up to 1m", "buffer=512k flush=1s;")
	h.warns("lines wait in the buffer for up to 1m")
	h.start()
	h.network.Client(abuserAddr).Flood(45, site4+"/limited")
	contains(t, h.AwaitProblem(health.LogLate), "nginx keeps lines in its buffer for up to 1m", "flush=1s")
	equal(t, "the witness is blamed", h.Problem(health.NoWitness), "")
	h.nginx.Stop()
	h.AwaitBanned(abuserAddr)
}

func TestAFailedLoginIsReadAsTheClientSentIt(t *testing.T) {
	const site = strictZone + `access_log DIR/access.log own;
		server {
			listen 80;
			location /limited { limit_req zone=z; }
			error_page 401 /index.html;
			location /login { auth_basic staff; auth_basic_user_file DIR/index.html; }
		}`
	h := newNginxHost(t)
	h.serve(`log_format own '$remote_addr [$time_local] $request_method "$request_uri" $status';` + site)
	h.init()
	h.warns("$request_method in the format own shows GET for a failed POST")
	h.serve(`log_format own '$remote_addr [$time_local] $request_method "$uri" $status';` + strings.Replace(site, "error_page", "#", 1))
	h.init("--update")
	h.warns("$uri is where try_files, rewrite or error_page led")

	h.serve(`log_format own '$remote_addr [$time_local] $request_method "$uri" "$request" $status';` + site)
	h.init("--update")
	h.warns()
	h.start()
	h.network.Client(abuserAddr).Send(http.MethodPost, site4+"/login", "")
	h.AwaitMetric(`edgeban_strikes_total{jail="nginx-login"}`, 1)
	contains(t, lab.Read(t, h.Path("access.log")), `GET "/index.html" "POST /login`)
}

func TestAFilterThatCanNeverMatchIsReported(t *testing.T) {
	h := newNginxHost(t)
	h.serve("access_log DIR/access.log;" + strictSite)
	h.Configure(lab.Files{
		"jail.local":         logsInDir + "[shop]\nenabled = true\nlogpath = %(nginx_access_log)s\n[zone]\nenabled = true\nlogpath = %(nginx_error_log)s",
		"filter.d/shop.conf": "[Definition]\nstatus = 404\nhost = shop.example",
		"filter.d/zone.conf": "[Definition]\nzone = logins",
	})
	h.start()
	h.network.Client(abuserAddr).Get(site4+"/missing", "Host: shop.example")
	contains(t, h.AwaitProblem(health.JailSkipped), "[shop] can match nothing in", "$host")
	h.warns("[shop] tests the host, but no line of", "[zone] looks for the zone logins, and nginx has none of that name")
	h.init()
	h.warns("[shop] does not run: the logformat of "+h.Path("access.log")+" has no $host", "[zone] looks for the zone logins")
}

func TestCheckSaysHowToOpenLogsThatTheDaemonsUserCannotRead(t *testing.T) {
	lab.NeedUsers(t)
	const nginxUser, adm = 61235, 4
	h := newNginxHost(t)
	lab.Write(t, h.Path("logs/access.log"), "")
	h.errorLog = "DIR/logs/error.log"
	h.serve("access_log DIR/logs/access.log;" + strictSite)
	h.init()
	setRights := func(group int, folder os.FileMode) {
		for _, name := range []string{"logs/access.log", "logs/error.log"} {
			lab.Must(t, os.Chown(h.Path(name), nginxUser, group))
			lab.Must(t, os.Chmod(h.Path(name), 0o640))
		}
		lab.Must(t, os.Chmod(h.Path("logs"), folder))
	}
	setRights(0, 0o711) // as on RHEL
	h.warns("cannot read the logs in " + h.Path("logs"))
	contains(t, h.check()[0], "setfacl -R -m g:adm:rX", "setsebool -P httpd_can_network_connect 1")
	setRights(adm, 0o755) // as on Debian
	h.warns()
}

func TestCheckRunsNginxItselfWhereItCan(t *testing.T) {
	h := newNginxHost(t)
	h.serve("access_log DIR/access.log;" + strictSite)
	h.init()
	h.writeSite("access_log DIR/moved.log;" + strictSite)
	withNginx := h.wrapNginx()
	lenient := h.checkWithPath(withNginx)
	contains(t, lenient.Stdout, "no jail covers the server on :80, since none reads "+h.Path("moved.log"), "1 warning")
	equal(t, "the status without --strict", lenient.Status, 0)
	fails(t, h.checkWithPath(withNginx, "--strict"), 1, "--strict allows no warning")
	fails(t, h.checkWithPath(h.Dir), 0, "nginx's configuration was not compared")
	h.writeSite("acess_log off;")
	contains(t, h.checkWithPath(withNginx).Stdout, "was not compared: ", `unknown directive "acess_log"`)
}

func TestAnErrorPageWithoutItsFileIsPointedOut(t *testing.T) {
	h := newNginxHost(t)
	h.serve("access_log DIR/access.log;" + strictZone + server("a.example", "error_page 429 /busy.html;",
		location("= /busy.html", "root DIR/pages;"), location("/limited", "limit_req zone=z;")))
	h.init()
	withNginx := h.wrapNginx()
	contains(t, h.checkWithPath(withNginx, "--strict").Stdout, "nginx answers 404 while "+h.Path("pages/busy.html")+" is missing", "1 warning")
	lab.Write(t, h.Path("pages/busy.html"), "busy")
	contains(t, h.checkWithPath(withNginx, "--strict").Stdout, "0 warnings")
	h.start()
	h.dropsAFlood(h.network.Client(abuserAddr), web4)
}

func TestAProxyInFrontIsNoticedByTheHeadersThatNginxReads(t *testing.T) {
	const realIP = "set_real_ip_from 10.0.0.0/8;"
	h := newNginxHost(t)
	for site, header := range map[string]string{
		"limit_req_zone $http_x_forwarded_for zone=x:1m rate=5r/s;" + server("a.example", "limit_req zone=x;"):                                "X-Forwarded-For",
		strictZone + server("a.example", "limit_req zone=z;", location("/", passToApp, "proxy_set_header X-Real-IP $http_cf_connecting_ip;")): "Cf-Connecting-Ip",
	} {
		h.serve("access_log DIR/access.log;" + site)
		h.init("--update")
		h.warns("real_ip_header " + header + ";")
		h.serve("access_log DIR/access.log;" + realIP + site)
		equal(t, "the warning stays with realip", strings.Contains(strings.Join(h.check(), ""), "a proxy seems to stand in front"), false)
	}
}

func TestAServerWithoutALimitIsNamedUnlessItOnlyRedirects(t *testing.T) {
	h := newNginxHost(t)
	site := "access_log DIR/access.log;" + strictSite + server("old.example", location("/", "return 301 https://a.example;"), location("/.well-known/", "root DIR;"))
	h.serve(site)
	h.init()
	h.warns()
	h.serve(site + server("open.example", location("/", passToApp)))
	h.warns("nginx limits nothing in this server")
}
