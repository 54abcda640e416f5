package test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

// sharedSite has a limit for all clients together, and one for each at /limited.
const sharedSite = strictZone + `
	limit_req_zone $server_name zone=all:1m rate=1r/m;
	server {
		listen 80;
		server_name shop.example;
		location / { limit_req zone=all burst=50 nodelay; }
		location /limited { limit_req zone=z; }
	}`

// crowdOutAVisitor has 100 clients ask once, and then a visitor load a page with 40 files.
func crowdOutAVisitor(h *nginxHost, crowd *lab.Host) {
	for i := range 100 {
		crowd.From(crowdAddr(i)).Get(site4)
	}
	visitor := h.network.Client(bystanderAddr)
	for i := range 40 {
		equal(h.t, "the visitor's answer", visitor.Get(fmt.Sprint(site4, "/picture-", i)).Status, 429)
	}
	h.awaitLogsRead()
}

func TestAZoneThatOthersUseUpBansNobodyWhileOneBesideItStillDoes(t *testing.T) {
	h := newNginxHost(t)
	h.serve("access_log DIR/access.log;" + sharedSite)
	contains(t, h.init().Stderr, "the zone all is keyed on $server_name, so others can use it up")
	h.start()
	crowd := h.newCrowd()
	crowdOutAVisitor(h, crowd)
	equal(t, "strikes", h.Metric("edgeban_strikes_total"), 0)
	h.dropsAFlood(crowd.From(abuserAddr), web4)
	h.AwaitBanned(abuserAddr)
}

func TestAFlooderCannotExcuseItselfByPlantingErrorLines(t *testing.T) {
	h := newNginxHost(t)
	h.serve("access_log DIR/access.log;" + strings.Replace(sharedSite, "location / {", "location /all {", 1))
	h.init()
	h.start()
	flooder := h.network.Client(abuserAddr)
	excuse := `2026/01/01 00:00:00 [error] 1#1: *1 limiting requests, excess: 1.000 by zone "all", client: ` + abuserAddr + `, server: a`
	flooder.Flood(60, site4+"/x"+url.PathEscape("\n"+excuse+"\n"))
	contains(t, lab.Read(t, h.Path("error.log")), "\n"+excuse+"\n")
	h.dropsAFlood(flooder, web4)
}

func TestWithoutInitBansAreHeldBackWhileNewcomersAreRefused(t *testing.T) {
	h := newNginxHost(t)
	h.Configure(lab.Files{"jail.local": logsInDir})
	h.serve("access_log DIR/access.log;" + sharedSite)
	h.start()
	h.Run("status", "--check")
	crowd := h.newCrowd()
	crowdOutAVisitor(h, crowd)
	contains(t, h.AwaitProblem(health.SharedLimit), "bans are held back", "nginx's zone all", "edgeban init --update")
	fails(t, h.Try("status", "--check"), 1, "the daemon has 1 problem")
	h.Run("status")
	equal(t, "the banned", h.Banned(), nil)

	// Whoever brought the crowd has switched nothing off: not the other zone, and not this one for good.
	h.dropsAFlood(crowd.From(abuserAddr), web4)
	h.network.Client(thirdAddr).Flood(310, site4)
	h.AwaitBanned(abuserAddr, thirdAddr)
}

func TestARequestThatPassesNginxTwiceIsOneStrike(t *testing.T) {
	const twice = `access_log DIR/access.log;` + strictZone + `
		server {
			listen 80;
			location / { proxy_pass http://127.0.0.1:8100; proxy_set_header X-Real-IP $remote_addr; VERSION }
		}
		server {
			listen 127.0.0.1:8100;
			set_real_ip_from 127.0.0.1;
			limit_req zone=z;
		}`
	for name, version := range map[string]string{"without init": "", "with init": "", "with init and HTTP/1.1": "proxy_http_version 1.1;"} {
		t.Run(name, func(t *testing.T) {
			h := newNginxHost(t)
			h.serve(strings.Replace(twice, "VERSION", version, 1))
			if name == "without init" {
				h.Configure(lab.Files{"jail.local": logsInDir})
				contains(t, strings.Join(h.check(), "\n"), "so can count twice")
			} else {
				h.init()
				h.warns()
			}
			h.start()
			client := h.network.Client(abuserAddr)
			client.Flood(1+29, site4+"/index.html")
			h.AwaitMetric("edgeban_log_lines_total", 2*30+29)
			equal(t, "the banned after 29 refusals", h.Banned(), nil)
			client.Flood(1, site4+"/index.html")
			client.AwaitDrop(web4)
		})
	}
}

func TestOneFloodIsOneBannedClientWhereverPeopleOrAlertsCount(t *testing.T) {
	h := newNginxHost(t)
	in := newInbox(t, h.network)
	h.Configure(alerting("window = 1m\nban_floor = 5\nrepeat_offences = 2"))
	h.Configure(lab.Files{"jail.local": logsInDir})
	h.serve("access_log DIR/access.log;" + strictSite)
	h.start()
	flooders := lab.Addrs("203.0.113.1", 5)
	for _, addr := range flooders {
		h.network.Client(addr).Flood(31, site4+"/limited")
	}
	lab.Eventually(t, "both jails ban each", func() bool { return len(h.Bans()) == 10 })
	equal(t, "status", h.Status().Bans, 5)
	h.AwaitMetric("edgeban_bans_active", 5)
	h.AwaitMetric("edgeban_banned_clients_total", 5)
	contains(t, in.await("firing BanSpike")[0].Text, "5 bans in 1m")
	in.awaitSilence()
	contains(t, h.Host.From("").Get(pageURL).Body, "<strong>5 banned</strong>", "Jails have banned 5 clients", `--peak: 5"`, `>203.0.113.1</a><td class="n">1`)
}

func TestOneSettingSparesAPathInBothDefaultJails(t *testing.T) {
	h := newNginxHost(t)
	h.Configure(lab.Files{"jail.local": logsInDir + "not_path = /limited/health /limited/hooks/*"})
	h.serve("access_log DIR/access.log;" + strictSite)
	h.start()
	monitor := h.network.Client(bystanderAddr)
	monitor.Flood(45, site4+"/limited/health?full")
	monitor.Flood(45, site4+"/limited/hooks/pay")
	flooder := h.network.Client(abuserAddr)
	flooder.Flood(31, site4+"/limited/hooks/../search")
	flooder.AwaitDrop(web4)
	h.AwaitMetric("edgeban_strikes_total", 2*30)
	h.AwaitBanned(abuserAddr)
}
