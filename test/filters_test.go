package test

import (
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/filters"
	"github.com/edgeban/edgeban/test/lab"
)

var update = flag.Bool("update", false, "write filters/samples from what nginx logs")

const filteredSite = `
	access_log DIR/access.log;
	log_not_found off;
	limit_req_zone $uri zone=each:1m rate=1r/m;
	server {
		listen 80;
		location /limited { limit_req zone=each; limit_req_status 429; }
		location /default-status { limit_req zone=each; }
		location /private { auth_basic "staff"; auth_basic_user_file DIR/passwords; }
		location /waf { modsecurity on; modsecurity_rules '
			SecRuleEngine On
			SecRule ARGS:q "@contains attack" "id:1,phase:1,deny,log,status:403"
			SecRule ARGS:q "@contains odd" "id:2,phase:1,pass,log"'; }
		location /dry-run { limit_req zone=each; limit_req_dry_run on; }
		location / {
			if ($arg_status = 400) { return 400; }
			if ($arg_status = 401) { return 401; }
			if ($arg_status = 403) { return 403; }
			if ($arg_status = 404) { return 404; }
			if ($arg_status = 429) { return 429; }
			return 200 "ok";
		}
	}`

// A filterCase is requests whose lines a filter must match, and near misses. A request is its
// first line, and any headers after a |. One that begins with + is sent twice, and the second counts.
type filterCase struct {
	log         string
	match, miss []string
}

var filterCases = map[string]filterCase{
	"nginx-429": {"access.log",
		[]string{"+GET /limited", "POST /api?status=429"},
		[]string{"+GET /default-status", `GET /429|User-Agent: " 429 1 "|Referer: x 429 `}},
	"nginx-limit-req": {"error.log",
		[]string{"+GET /limited-again", "+GET /default-status-again"},
		[]string{"+GET /dry-run"}},
	"nginx-login": {"access.log",
		[]string{"POST /login?status=401", "POST //%4cogin/?status=403", "POST /api/v2/auth/otp/verify?status=401", "POST /wp-login.php?status=403"},
		[]string{"POST /login", "GET /login?status=401", "POST /api/orders?status=401", "POST /login-help?status=403"}},
	"nginx-http-auth": {"error.log",
		[]string{"GET /private|Authorization: Basic c2FtOndyb25n", "GET /private|Authorization: Basic eCIsIGNsaWVudDp5"},
		[]string{"+GET /limited-once-more"}},
	"nginx-bad-request": {"access.log",
		[]string{"\x16\x03\x01\x02", "SSH-2.0-OpenSSH_9.2", "CONNECT example.com:443"},
		[]string{"POST /form?status=400", "GET /"}},
	"nginx-probes": {"access.log",
		[]string{
			"GET /app/.env?status=404", "GET /phpMyAdmin/?status=404", "GET /?file=..%2f..%2fetc/passwd&status=403", "GET /?id=1+UNION/**/SELECT+1&status=404",
			"GET /?id=1'+or+'1'='1&status=404", "GET /?q=%3Cscript%3E&status=400", "GET /?status=404|User-Agent: sqlmap/1.8",
		},
		[]string{"GET /wp-admin/", "GET /search?q=union+select", "GET /.well-known/x?status=404", "GET /environment?status=404", "GET /.env?status=404|Referer: https://other.example/"}},
	"nginx-404": {"access.log",
		[]string{"GET /backup.zip?status=404", "GET /old/?status=404"},
		[]string{"GET /img/Logo.PNG?status=404", "GET /favicon.ico?status=404", "GET /old/"}},
	"nginx-modsecurity": {"error.log", []string{"GET /waf?q=attack"}, []string{"+GET /dry-run-again"}},
	"nginx-trap":        {"access.log", []string{"GET /all-pages/", "GET /all-pages/2?status=404"}, []string{"GET /all-pages-of-2026", "GET /?from=/all-pages/"}},
	"nginx-scraper":     {"access.log", []string{"GET /products/lamp"}, []string{"GET /app.js", "POST /cart", "GET /gone?status=404"}},
	"nginx-enumeration": {"access.log", []string{"GET /orders/7001", "GET /invoice?id=12"}, []string{"GET /list?page=2", "GET /video/7.ts"}},
}

// linesFor returns what nginx adds to a log for the requests.
func linesFor(t *testing.T, from *lab.Host, log string, requests []string) (lines string) {
	t.Helper()
	send := func(request string) {
		first, headers, _ := strings.Cut(request+"|", "|")
		conn, err := from.Dial(t.Context(), "tcp", "", web4)
		lab.Must(t, err)
		defer conn.Close()
		_, err = io.WriteString(conn, first+" HTTP/1.1\r\nHost: shop.example\r\nConnection: close\r\n"+strings.ReplaceAll(headers, "|", "\r\n")+"\r\n")
		lab.Must(t, err)
		_, _ = io.Copy(io.Discard, conn) // nginx has logged once it closes, whichever way it does
	}
	for _, request := range requests {
		request, twice := strings.CutPrefix(request, "+")
		if twice {
			send(request)
		}
		before := lab.Read(t, log)
		send(request)
		lab.Eventually(t, "nginx logs "+request, func() bool { return lab.Read(t, log) != before })
		lines += strings.TrimPrefix(lab.Read(t, log), before)
	}
	return lines
}

func TestBuiltInFiltersMatchTheirSamplesAndWhatNginxLogsToday(t *testing.T) {
	network, edge := newEdge(t)
	nginx := edge.Nginx(lab.Dir(t), lab.NginxOptions{Main: "load_module /usr/lib/nginx/modules/ngx_http_modsecurity_module.so;", HTTP: filteredSite})
	visitor := network.Host(abuserAddr)
	lab.Write(t, path.Join(nginx.Dir, "passwords"), "sam:{PLAIN}right\n")
	files, err := fs.Glob(filters.FS, "filter.d/*.conf")
	lab.Must(t, err)
	files = slices.DeleteFunc(files, func(file string) bool { return file == "filter.d/sshd.conf" }) // which is tried on a real sshd
	equal(t, "filters with cases", len(filterCases), len(files))
	for name, c := range filterCases {
		for kind, requests := range map[string][]string{"match": c.match, "miss": c.miss} {
			lines := linesFor(t, visitor, path.Join(nginx.Dir, c.log), requests)
			sample := "../filters/samples/" + name + "." + kind
			if *update {
				lab.Must(t, os.WriteFile(sample, []byte(strings.ReplaceAll(lines, nginx.Dir, "/srv/www")), 0o644))
			}
			lines += lab.Read(t, sample)
			result := lab.Execute(t, lines, lab.Binary(), "test-filter", "-c", t.TempDir(), name, "-")
			want := map[string]int{"match": 2 * len(requests)}[kind]
			equal(t, "matches of "+name+" in\n"+result.Stdout, strings.Count(result.Stdout, ": MATCH "+abuserAddr), want)
			contains(t, result.Stderr, " 0 not understood")
		}
	}
}

func TestOnlyDistinctPathsAndRunsOfIDsCount(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	visit := func(addr string, status, n int, path func(i int) string) {
		for i := range n {
			log.WriteString(strings.Replace(lab.AccessLines(1, addr, status), "GET / ", "GET "+path(i)+" ", 1))
		}
	}
	visit("203.0.113.1", 404, 30, func(i int) string { return fmt.Sprint("/guess-", i*7) })
	visit("203.0.113.2", 404, 500, func(i int) string { return fmt.Sprint("/broken-link?", i*7) })
	visit("203.0.113.3", 404, 500, func(i int) string { return fmt.Sprint("/gallery/", i, ".jpg") })
	visit("203.0.113.4", 200, 600, func(i int) string { return fmt.Sprint("/products/", i*7) })
	visit("203.0.113.5", 200, 102, func(i int) string { return fmt.Sprint([]string{"/orders/", "/users/"}[i%2], 7000+i) })
	visit("203.0.113.6", 200, 900, func(i int) string { return fmt.Sprint("/orders/", 7000+i%2) })
	result := lab.Execute(t, log.String(), lab.Binary(), "replay", "--json", "-c", t.TempDir(), "--jail", "nginx-404,nginx-scraper,nginx-enumeration", "-")
	equal(t, "bans", fmt.Sprint(lab.Decode[struct{ Client, Jail string }](t, result.Stdout)), "[{203.0.113.1 nginx-404} {203.0.113.4 nginx-scraper} {203.0.113.5 nginx-enumeration}]")
}

func TestFiltersNameHostsZonesAndVariablesAndExclude(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	lab.Write(t, dir+"/filter.d/fields.conf", "[Definition]\nhost = *.Shop.example\nnot_user_agent = Uptime Robot*\n$upstream_status = 502 504\nnot_status = 2xx")
	lab.Write(t, dir+"/filter.d/zone.conf", "[Definition]\nmessage = limiting\nzone = login")
	lab.Write(t, dir+"/jail.local", `[DEFAULT]`+"\n"+`logformat = '$remote_addr $status "$http_host" "$http_user_agent" "$upstream_status" "$request"'`)
	lines := `192.0.2.1 500 "www.shop.example:443" "curl" "502" "-"
192.0.2.2 500 "www.other.example" "curl" "502" "-"
192.0.2.3 500 "www.shop.example" "uptime robot/2" "502" "-"
192.0.2.4 200 "www.shop.example" "curl" "502" "-"
192.0.2.5 500 "www.shop.example" "curl" "-" "-"`
	contains(t, lab.Execute(t, lines, lab.Binary(), "test-filter", "-c", dir, "fields", "-").Stdout,
		"1: MATCH", "2: no: host is", "which is excluded", "4: no: status is 200", "5: no: $upstream_status is")
	lines = `2026/01/01 00:00:00 [error] 1#1: *1 limiting requests, excess: 1.0 by zone "login", client: 192.0.2.1, server: a` + "\n"
	contains(t, lab.Execute(t, lines+strings.Replace(lines, "login", "api", 1), lab.Binary(), "test-filter", "-c", dir, "zone", "-").Stdout, "1: MATCH", `2: no: zone is "api"`)
}

func TestSyncProgramsAndGalleriesAreNotBanned(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	visit := func(addr string, status, n int, request, referer string) {
		for i := range n {
			line := strings.Replace(lab.AccessLines(1, addr, status), "GET / ", fmt.Sprintf(request, i*7)+" ", 1)
			log.WriteString(strings.Replace(line, `"-"`, `"`+strings.ReplaceAll(referer, "N", fmt.Sprint(i/40))+`"`, 1))
		}
	}
	visit("203.0.113.1", 404, 40, "PROPFIND /files/code/.git/objects/%d", "-")
	visit("203.0.113.2", 404, 40, "DELETE /files/old-%d", "-")
	visit("203.0.113.3", 404, 40, "GET /remote.php/dav/files/sam/site/.git/%d", "-")
	visit("203.0.113.4", 404, 40, "HEAD /v2/shop/web/blobs/sha256:%d", "-")
	visit("203.0.113.5", 200, 700, "GET /api/assets/%d/thumbnail?size=250", "-")
	visit("203.0.113.6", 200, 700, "GET /photos/%d", "https://shop.example/albums/summer")
	visit("198.18.0.1", 404, 5, "GET /app-%d/.git/config", "-")
	visit("198.18.0.2", 200, 600, "GET /products/%d", "https://shop.example/list?page=N")
	visit("198.18.0.3", 200, 600, "GET /products/%d", "https://search.example/")
	result := lab.Execute(t, log.String(), lab.Binary(), "replay", "--json", "-c", t.TempDir(), "--jail", "nginx-probes,nginx-404,nginx-scraper,nginx-enumeration", "-")
	equal(t, "bans", fmt.Sprint(lab.Decode[struct{ Client, Jail string }](t, result.Stdout)), "[{198.18.0.1 nginx-probes} {198.18.0.2 nginx-scraper} {198.18.0.3 nginx-scraper}]")
}
