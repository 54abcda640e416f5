package test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

func TestNoConfigurationFollowsAStockNginx(t *testing.T) {
	network, edge := newEdge(t)
	edge.Nginx(lab.Dir(t), lab.NginxOptions{ErrorLog: "/var/log/nginx/error.log", HTTP: "access_log /var/log/nginx/access.log;" + limitedSite})
	edge.Listen(":22")
	d := &lab.Daemon{Host: edge, Dir: lab.Dir(t)}
	d.Configure(lab.Files{".keep": ""})
	d.Start()
	abuser := network.Client(abuserAddr)
	bystander := network.Client(bystanderAddr)

	bystander.Flood(1+29, site4+"/limited")
	abuser.Flood(1+30, site4+"/limited")
	abuser.AwaitDrop(web4)
	abuser.AwaitPass(edge4 + ":22")
	equal(t, "the bystander's page", bystander.Get(site4).Body, "welcome")
	d.AwaitBanned(abuserAddr)
	ban := d.Bans("--jail", "nginx-429")[0]
	equal(t, "length", ban.Until.Sub(ban.At), time.Hour)
	contains(t, d.Run("explain", abuserAddr), "is banned", "nginx-429", `"GET /limited HTTP/1.1" 429`)
	contains(t, d.Run("explain", bystanderAddr), "is not banned", "29 of 30 strikes")
	d.AwaitMetric(`edgeban_bans_total{jail="nginx-429"`, 1)
	equal(t, "problems", len(d.Status().Problems), 0)

	d.Run("unban", abuserAddr)
	abuser.AwaitPass(web4)
}

func TestAddressesOfOneIPv6PrefixAreOneClient(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Edgeban(nil)
	edge.Nginx(d.Dir, lab.NginxOptions{HTTP: "access_log DIR/access.log;" + limitedSite})
	addrs := []string{"2001:db8:1:2::a", "2001:db8:1:2::b", "2001:db8:1:2:ffff::c", "2001:db8:1:2::d"}
	rotating := network.Host(addrs...)
	for _, addr := range addrs[:3] {
		rotating.From(addr).Flood(1+10, site6+"/limited")
	}
	rotating.From(addrs[3]).AwaitDrop(web6)
	equal(t, "the next prefix's page", network.Client("2001:db8:1:3::a").Get(site6).Body, "welcome")
	d.AwaitBanned("2001:db8:1:2::/64")
}

func TestErrorLinesCountOnlyWithAWitness(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Install(nil)
	d.Prefix = []string{"env", "TZ=Pacific/Auckland"} // not the zone of the error log's stamps
	d.Start()
	edge.Nginx(d.Dir, lab.NginxOptions{HTTP: "access_log DIR/access.log combined buffer=64k flush=1s;" + limitedSite})
	framer := network.Client("203.0.113.66")
	abuser := network.Client(abuserAddr)

	planted := "\n" + time.Now().Format("2006/01/02 15:04:05") + ` [error] 1#1: *1 limiting requests, excess: 9.0 by zone "strict", client: ` +
		bystanderAddr + ", server: x\n" + lab.AccessLines(1, bystanderAddr, 429)
	framer.Flood(40, site4+"/"+url.PathEscape(planted))
	contains(t, lab.Read(t, d.Path("error.log")), "\n"+bystanderAddr+" - - [", "client: "+bystanderAddr)
	abuser.Flood(1+30, site4+"/default-status")

	abuser.AwaitDrop(web4)
	d.AwaitBanned(abuserAddr)
	equal(t, "jail", d.Bans()[0].Jail, "nginx-limit-req")
}

func TestABanEndsWithTheDaemonKilled(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Edgeban(lab.Files{"jail.local": "[nginx-429]\nbantime = 6s"})
	abuser := network.Client(abuserAddr)
	d.Log(lab.AccessLines(30, abuserAddr, 429))
	d.AwaitBanned(abuserAddr)
	until := *d.Bans()[0].Until
	abuser.AwaitDrop(web4)
	d.Kill()
	abuser.AwaitPass(web4)
	if early := time.Until(until); early > 50*time.Millisecond {
		t.Fatalf("the ban ended %v early", early)
	}
}

func TestARepeaterIsBannedTwiceAsLongEvenAfterARestart(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(lab.Files{"jail.local": "[nginx-429]\nbantime = 4s"})
	d.Log(lab.AccessLines(30, abuserAddr, 429))
	d.AwaitBanned(abuserAddr)
	d.Stop()
	d.Start().AwaitBanned()
	d.Log(lab.AccessLines(30, abuserAddr, 429))
	d.AwaitBanned(abuserAddr)
	ban := d.Bans()[0]
	equal(t, "length", ban.Until.Sub(ban.At), 8*time.Second)
}

func TestProtectedAddressesAreNeverBanned(t *testing.T) {
	network, edge := newEdge(t)
	edge.Run("ip", "route", "add", "198.18.0.0/15", "via", "203.0.113.1", "dev", "eth0", "onlink")
	d := edge.Edgeban(lab.Files{"edgeban.conf": "[clients]\nallow = 203.0.113.7\ntrusted_proxies = 203.0.113.8"})
	for _, addr := range []string{"127.0.0.1", "::1", edge4, "203.0.113.1", "203.0.113.7", "203.0.113.8", "10.1.2.3", "100.64.0.9", "104.16.0.1", "fe80::1"} {
		d.Log(lab.AccessLines(30, addr, 429))
		fails(t, d.Try("ban", addr, "--force"), 1, "never banned")
	}
	d.Log(lab.AccessLines(30, abuserAddr, 429))
	d.AwaitBanned(abuserAddr)
	contains(t, d.AwaitProblem(health.NoClient), "realip")

	d.Run("allow", "203.0.113.20", "--for", "1h", "--reason", "load test")
	d.Run("ban", "203.0.113.0/24")
	network.Client(bystanderAddr).AwaitDrop(web4)
	for _, addr := range []string{"203.0.113.1", "203.0.113.7", "203.0.113.8", "203.0.113.20"} {
		network.Client(addr).AwaitPass(web4)
	}
	contains(t, d.Run("explain", "203.0.113.20"), "is not banned", "load test", "by root")
	fails(t, d.Try("unban", bystanderAddr), 1, "still banned as a part of 203.0.113.0/24")
	fails(t, d.Try("ban", "203.0.0.0/15"), 1, "--force")
	fails(t, edge.Execute("", append([]string{"env", "SSH_CONNECTION=198.51.100.5 1 2 22", "sh", "-c", `env -i "$@"; exit`, "as-sudo-does"}, d.Command("ban", "198.51.100.0/24", "--port", "all")...)...), 1, "logged in from")
}

func TestAnAllowlistEntryLiftsADropAtReload(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Edgeban(nil)
	abuser := network.Client(abuserAddr)
	d.Run("ban", abuserAddr)
	abuser.AwaitDrop(web4)
	d.Configure(lab.Files{"edgeban.conf": "[clients]\nallow = " + abuserAddr})
	d.Run("reload")
	abuser.AwaitPass(web4)
	d.AwaitBanned()
}

func TestObservedAndDryRunBansDoNotBite(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Edgeban(nil)
	d.Log(strings.ReplaceAll(lab.AccessLines(5, abuserAddr, 401), "GET /", "POST //Login/"))
	lab.Eventually(t, "the ban is observed", func() bool { return len(d.Bans("--observed")) == 1 })
	d.AwaitBanned()
	d.Stop()

	d.Prefix = []string{"setpriv", "--bounding-set=-all", "--inh-caps=-all"}
	d.Start("--dry-run").Log(lab.AccessLines(30, abuserAddr, 429))
	lab.Eventually(t, "the dry run speaks", func() bool { return strings.Contains(d.Output(), `"would ban" client=`+abuserAddr) })
	network.Client(abuserAddr).AwaitPass(web4)
	d.Stop()
	d.Prefix = nil
	equal(t, "bans after the dry run", len(d.Start().Bans()), 1) // it reads those lines itself
}

func TestALeakIsReported(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(nil)
	d.Run("ban", abuserAddr)
	later := time.Now().Add(7 * time.Second).Format("02/Jan/2006:15:04:05 -0700")
	d.Log(lab.AccessLines(1, abuserAddr, 200) + fmt.Sprintf("%s - - [%s] \"GET /\x1b[2J HTTP/1.1\" 200 1 \"-\" \"-\"\n", abuserAddr, later))
	contains(t, d.AwaitProblem(health.BanLeak), `GET /\x1b[2J`)
	d.AwaitMetric("edgeban_ban_leaks_total", 1)
}
