package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/store"
	"github.com/edgeban/edgeban/test/lab"
)

func TestAttackModeTightensEveryHostAndEndsByItself(t *testing.T) {
	network, redis := newRedis(t)
	d := network.Host("192.0.2.2").Install(redis.Settings())
	d.Configure(proxying("[zone few]\nrate = 1r/h\nburst = 5\nshared = false\n[route default]\nzones = few"))
	d.Host.Serve(appAddr, mirror)
	d.SetClock(0)
	hosts := append(newFleet(network, 1, redis.Settings()), d.Start()).awaitConnected()
	contains(t, hosts[0].Run("mode", "attack", "--for", "30m"), "attack until")
	hosts.awaitOutput(t, "the mode is attack", "status")
	lab.Eventually(t, "the jails are tightened", func() bool { return strings.Contains(d.Run("explain", abuserAddr), "0 of 10 strikes") })
	d.Log(lab.AccessLines(10, abuserAddr, 429) + lab.AccessLines(9, bystanderAddr, 429))
	hosts.awaitBanned(abuserAddr)
	equal(t, "a third of the burst", hosts[1:].statuses(network.Client(thirdAddr), 3, "/"), "200 200 429")

	d.SetClock(31 * time.Minute)
	lab.Eventually(t, "the jails are as configured", func() bool { return strings.Contains(d.Run("explain", bystanderAddr), "of 30 strikes") })
	equal(t, "the whole burst", hosts[1:].statuses(network.Client("203.0.113.12"), 7, "/"), "200 200 200 200 200 200 429")
	contains(t, d.Run("mode"), "normal")
	fails(t, d.Try("mode", "attack", "--for", "2w"), 1, "a week")
}

func TestObserveModeSuspendsAllEnforcementOverARestart(t *testing.T) {
	network, _, hosts := newProxies(t, mirror, proxying("[zone few]\nrate = 1r/h\n[route default]\nzones = few"))
	abuser, d := network.Client(abuserAddr), hosts[0]
	d.Run("ban", abuserAddr)
	abuser.AwaitDrop(web4)
	hosts[1].Run("mode", "observe", "--for", "1h")
	abuser.AwaitPass(web4)
	d.Stop()
	d.Start().AwaitProblem(health.Suspended)
	equal(t, "dropped", abuser.Dropped(web4), false)
	equal(t, "the proxy", hosts.statuses(abuser, 4, "/"), "200 200 200 200")
	d.Log(lab.AccessLines(30, bystanderAddr, 429))
	hosts.awaitOutput(t, bystanderAddr, "list", "--observed")

	hosts[1].Run("mode", "normal")
	abuser.AwaitDrop(web4)
	hosts.awaitBanned(abuserAddr)
	d.Log(lab.AccessLines(30, bystanderAddr, 429))
	hosts.awaitBanned(abuserAddr, bystanderAddr)
}

func TestHistorySaysWhoDidWhatAndWhyUntilItsRetentionEnds(t *testing.T) {
	_, redis, hosts := newProxies(t, mirror, proxying(keyedAPI), lab.Files{"edgeban.local": "[daemon]\nhistory_retention = 7d"})
	d, other := hosts[0], hosts[1]
	other.Log(lab.AccessLines(30, abuserAddr, 429))
	d.AwaitBanned(abuserAddr)
	d.Host.Run(append([]string{"env", "SUDO_USER=ops"}, d.Command("unban", abuserAddr, "--reason", "a customer\x1b[2J")...)...)
	d.Run("allow", bystanderAddr, "--for", "1d", "--reason", "monitor")
	key := addKey(t, d, "free").Key
	d.Run("key", "revoke", "acme", "--reason", "leaked")
	d.Run("mode", "attack")
	redis.Kill()
	d.Kill()
	d.SetClock(0)
	d.Start()
	history := func(args ...string) (lines []string) {
		for _, e := range lab.Decode[store.Event](t, d.Run(append([]string{"history", "--json"}, args...)...)) {
			lines = append(lines, fmt.Sprintf("%s %s by %s on %s: %s", e.Action, e.Client+e.Subject, e.User+e.Jail, e.Node, e.Reason))
		}
		return lines
	}
	want := []string{
		"ban 203.0.113.9 by nginx-429 on edge-192.0.2.2: 30 strikes in 1m",
		`unban 203.0.113.9 by ops (sudo) on edge-192.0.2.1: a customer\x1b[2J`,
		"allow 203.0.113.10 by root on edge-192.0.2.1: monitor",
		"key acme in tier free by root on edge-192.0.2.1: added",
		"key acme revoked by root on edge-192.0.2.1: leaked",
		"mode attack by root on edge-192.0.2.1: ",
	}
	equal(t, "the history", history(), want)
	equal(t, "that of one client", history(abuserAddr), want[:2])
	equal(t, "the last", history("--limit", "1"), want[5:])
	equal(t, "the key shows", strings.Contains(d.Run("history"), key), false)
	d.SetClock(8 * 24 * time.Hour)
	equal(t, "the history after its retention", history(), nil)
}
