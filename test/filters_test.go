package test

import (
	"flag"
	"io"
	"io/fs"
	"os"
	"path"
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
		location /dry-run { limit_req zone=each; limit_req_dry_run on; }
		location / {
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
	nginx, visitor := edge.Nginx(lab.Dir(t), lab.NginxOptions{HTTP: filteredSite}), network.Host(abuserAddr)
	files, err := fs.Glob(filters.FS, "filter.d/*.conf")
	lab.Must(t, err)
	equal(t, "filters with cases", len(filterCases), len(files))
	for name, c := range filterCases {
		for kind, requests := range map[string][]string{"match": c.match, "miss": c.miss} {
			lines, sample := linesFor(t, visitor, path.Join(nginx.Dir, c.log), requests), "../filters/samples/"+name+"."+kind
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
