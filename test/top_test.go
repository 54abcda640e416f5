package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/maxmind/mmdbwriter/mmdbtype"

	"github.com/edgeban/edgeban/internal/traffic"
	"github.com/edgeban/edgeban/test/lab"
)

func topRows(t *testing.T, output string) (rows []string) {
	t.Helper()
	for _, row := range lab.Decode[traffic.Row](t, output) {
		rows = append(rows, strings.TrimSpace(fmt.Sprintln(row.Key, row.Requests, row.Refused, row.Note)))
	}
	return rows
}

func TestTopShowsWhatNginxHasLogged(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Install(lab.Files{"edgeban.conf": "[geo]\ncountry_file = DIR/geo.mmdb\nasn_file = DIR/geo.mmdb"})
	place := inCountry("XA")
	place["autonomous_system_number"] = mmdbtype.Uint32(64496)
	place["autonomous_system_organization"] = mmdbtype.String("Example Net")
	writeDatabase(t, d.Path("geo.mmdb"), map[string]mmdbtype.Map{"203.0.113.0/24": place})
	d.Start()
	edge.Nginx(d.Dir, lab.NginxOptions{HTTP: `log_format hosts '$host $remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"';
		access_log DIR/access.log hosts;` + limitedSite})
	network.Client(bystanderAddr).Flood(7, site4+"/limited?a", "Host: shop.example", "User-Agent: <b>\u202e\xff\t")
	network.Client("2001:db8:7::1").Flood(2, site6+"//%49ndex.html", "Host: blog.example", "User-Agent: curl")
	d.Log(lab.AccessLinesAt(time.Now().Add(-10*time.Minute), 30, "10.0.0.1", 200))
	d.Run("ban", bystanderAddr)
	lab.Eventually(t, "all is counted", func() bool { return strings.HasPrefix(d.Run("top", "--window", "1h"), "39 requests") })

	for by, want := range map[string][]string{
		"network": {"203.0.113.0/24 7 6", "2001:db8:7::/48 2 0"},
		"asn":     {"AS64496 Example Net 7 6", "- 2 0"},
		"country": {"XA 7 6", "- 2 0"},
		"host":    {"shop.example 7 6", "blog.example 2 0"},
		"path":    {"/limited 7 6", "/index.html 2 0"},
		"Agent":   {`<b>\u202e\xff 7 6`, "curl 2 0"},
		"status":  {"429 6 6", "404 3 0"},
	} {
		equal(t, "by "+by, topRows(t, d.Run("top", "--json", "--by", by)), want)
		equal(t, "the file's end by "+by, topRows(t, d.Run("top", "--json", "--by", by, "--window", "5m", d.Path("access.log"))), want)
	}
	equal(t, "clients", topRows(t, d.Run("top", "--json")), []string{bystanderAddr + " 7 6 banned", "2001:db8:7::/64 2 0"})
	equal(t, "the whole file", topRows(t, d.Run("top", "--json", "--limit", "1", d.Path("access.log"))), []string{"10.0.0.1 30 0 a private address"})
	contains(t, d.Try("top", "--window", "1h").Stderr, "remembers only 15m")
	fails(t, d.Try("top", "--by", "ip"), 2, "network")
	fails(t, lab.Execute(t, "", lab.Binary(), "top", "-c", t.TempDir(), "--by", "asn", "-"), 1, "set asn_file")

	// script gives it a terminal.
	terminal := edge.Start("env", "TERM=xterm", "script", "-qfc", strings.Join(d.Command("top", "--by", "path"), " "), "/dev/null")
	terminal.AwaitOutput("/limited")
	d.Log(strings.ReplaceAll(lab.AccessLines(1, thirdAddr, 200), "GET /", "GET /new%1b[2j"))
	terminal.AwaitOutput(`/new\x1b[2j`)

	d.Configure(lab.Files{"edgeban.local": "[daemon]\ncount_traffic = false"})
	d.Run("reload")
	fails(t, d.Try("top"), 1, "count_traffic")
}
