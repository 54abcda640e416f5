package test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

const (
	inboxAddr = "198.51.100.60"
	// quietRounds is long enough for every host to have sent what it was going to.
	quietRounds = 3 * time.Second
)

type message struct{ Status, Name, Route, Summary, Node, Text string }

// An inbox is a webhook.
type inbox struct {
	t        *testing.T
	host     *lab.Host
	failing  atomic.Bool
	mu       sync.Mutex
	messages []message
}

func newInbox(t *testing.T, network *lab.Network) *inbox {
	in := &inbox{t: t, host: network.Host(inboxAddr)}
	in.host.Serve(":80", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m message
		switch {
		case r.URL.Path == "/hangs":
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		case json.NewDecoder(r.Body).Decode(&m) != nil || in.failing.Load():
			w.WriteHeader(http.StatusBadGateway)
		default:
			in.mu.Lock()
			defer in.mu.Unlock()
			in.messages = append(in.messages, m)
		}
	}))
	return in
}

func alerting(settings string) lab.Files {
	return lab.Files{"edgeban.d/30-alerts.conf": "[alerts]\nwebhook_url = http://" + inboxAddr + "/s3cret\nwindow = 5s\n", "edgeban.d/31-alerts.conf": "[alerts]\n" + settings}
}

func (in *inbox) all() []message {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.messages)
}

// await takes exactly these messages, in any order.
func (in *inbox) await(want ...string) (taken []message) {
	in.t.Helper()
	lab.Eventually(in.t, strings.Join(want, ", ")+" arrives", func() bool { return len(in.all()) >= len(want) })
	in.mu.Lock()
	defer in.mu.Unlock()
	var got []string
	taken, in.messages = in.messages, nil
	for _, m := range taken {
		got = append(got, m.Status+" "+strings.TrimPrefix(m.Name, "Edgeban"))
	}
	equal(in.t, "the messages", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	return taken
}

func (in *inbox) awaitSilence() {
	in.t.Helper()
	time.Sleep(quietRounds)
	in.await()
}

func TestAFloodOnThreeHostsIsOneAlertAndOneResolution(t *testing.T) {
	network, redis := newRedis(t)
	in := newInbox(t, network)
	hosts := newFleet(network, 3, redis.Settings(), alerting("window = 10s")).awaitConnected()
	for _, d := range hosts {
		d.Host.Nginx(d.Dir, lab.NginxOptions{HTTP: "access_log DIR/access.log; server { listen 80; return 429; }"})
	}
	for i, addr := range lab.Addrs("203.0.113.1", 12) {
		hosts[i%3].Log(lab.AccessLines(30, addr, 429))
		time.Sleep(time.Second)
	}
	equal(t, "the steady bans", len(hosts[0].Bans()), 12)
	hosts[0].Run(append([]string{"ban"}, lab.Addrs("203.0.113.100", 100)...)...)
	in.awaitSilence()

	addrs := lab.Addrs("198.18.0.1", 200)
	botnet := network.Host("198.51.100.70")
	botnet.Claim("198.18.0.0/24", hosts[0].Host, hosts[1].Host, hosts[2].Host)
	var flood sync.WaitGroup
	for _, addr := range addrs {
		flood.Go(func() {
			for _, d := range hosts {
				botnet.From(addr).Flood(12, "http://"+d.Host.Addr)
			}
		})
	}
	contains(t, in.await("firing BanSpike")[0].Text, "EdgebanBanSpike", "bans in 10s")
	flood.Wait()
	hosts[2].AwaitMetric("edgeban_bans_active", 312)
	in.await("resolved BanSpike")
	in.awaitSilence()
}

func TestAnotherHostTakesOverAlerts(t *testing.T) {
	network, redis := newRedis(t)
	in := newInbox(t, network)
	hosts := newFleet(network, 3, redis.Settings(), alerting("")).awaitConnected()
	for _, d := range hosts[1:] {
		lab.Must(t, os.Remove(d.Path("error.log")))
	}
	first := in.await("firing LogUnreadable")[0]
	contains(t, first.Summary, "edge-192.0.2.2")
	equal(t, "the sender", first.Node, "edge-192.0.2.1")
	hosts[0].Stop()
	in.awaitSilence()
	for _, d := range hosts[1:] {
		lab.Write(t, d.Path("error.log"), "")
	}
	leader := in.await("resolved LogUnreadable")[0].Node

	hosts[0].Start().AwaitConnected()
	hosts[slices.IndexFunc(hosts, func(d *lab.Daemon) bool { return "edge-"+d.Host.Addr == leader })].Kill()
	contains(t, in.await("firing RedisLost")[0].Summary, leader)
	in.awaitSilence()
}

func TestLosingRedisIsOneAlert(t *testing.T) {
	network, redis := newRedis(t)
	in := newInbox(t, network)
	newFleet(network, 3, redis.Settings(), alerting("window = 15s")).awaitConnected()
	in.awaitSilence()
	redis.Kill()
	in.await("firing RedisLost")
	in.awaitSilence()
	redis.Start()
	in.await("resolved RedisLost")
	in.awaitSilence()
}

func TestAlertsAreRetriedOverARestartAndHoldNoBanUp(t *testing.T) {
	network, edge := newEdge(t)
	in := newInbox(t, network)
	in.failing.Store(true)
	d := edge.Edgeban(alerting("ban_floor = 1"))
	d.Log(lab.AccessLines(30, abuserAddr, 429))
	contains(t, d.AwaitProblem(health.Alert), "the webhook at "+inboxAddr, "502")
	failed := d.Try("alert", "test")
	fails(t, failed, 1, "not reached")
	if all := d.Output() + failed.Stderr + d.Run("status", "--json") + d.Run("check"); strings.Contains(all, "s3cret") {
		t.Fatalf("the address shows in:\n%s", all)
	}
	d.Stop()
	in.failing.Store(false)
	d.Start()
	lab.Eventually(t, "both messages arrive", func() bool { return len(in.all()) == 2 })
	equal(t, "the first", in.await("firing BanSpike", "resolved BanSpike")[0].Status, "firing")

	d.Configure(lab.Files{"edgeban.local": "[alerts]\nslack_url = http://" + inboxAddr + "/hangs"})
	d.Run("reload")
	d.Log(lab.AccessLines(30, thirdAddr, 429) + lab.AccessLines(30, "203.0.113.12", 429) + lab.AccessLines(30, "203.0.113.13", 429) +
		lab.AccessLines(30, "203.0.113.14", 429) + lab.AccessLines(30, "203.0.113.15", 429) + lab.AccessLines(30, "203.0.113.16", 429))
	in.await("firing BanSpike")
	d.Log(lab.AccessLines(30, bystanderAddr, 429))
	network.Client(bystanderAddr).AwaitDrop(web4)
	contains(t, d.AwaitProblem(health.Alert), "the slack at")
}

func TestEachKindOfTroubleIsAnAlert(t *testing.T) {
	network, edge := newEdge(t)
	in := newInbox(t, network)
	edge.Serve(appAddr, lab.LoginApp)
	d := edge.Install(alerting("window = 30s\nlogin_floor = 8\nrefused_floor = 10\nrepeat_offences = 2\ndisable = edgebanbanspike\nban_floor = 1"))
	d.Configure(proxying("[zone few]\nrate = 1r/m\n[route api]\nmatch = /api\nzones = few\n[route login]\nmatch = /login\nlockout = 100:1m"))
	d.Configure(lab.Files{"jail.local": "[nginx-429]\nbantime = 1"})
	d.SetClock(0)
	d.Start()
	visitor := network.Client(bystanderAddr)
	visitor.Flood(12, proxyURL+"/api")
	equal(t, "the route", in.await("firing RouteRefusing")[0].Route, "api")

	for range 4 {
		visitor.Send(http.MethodPost, proxyURL+"/login", "password=wrong", formType)
		d.Log(strings.Replace(lab.AccessLines(1, thirdAddr, 401), "GET /", "POST /login", 1))
	}
	contains(t, in.await("firing FailedLoginSpike")[0].Summary, "8 failed logins")

	for range 2 {
		d.Log(lab.AccessLines(30, abuserAddr, 429))
		time.Sleep(2100 * time.Millisecond)
	}
	contains(t, in.await("firing RepeatOffender")[0].Summary, abuserAddr)
	d.AwaitMetric("edgeban_repeat_bans_total", 1)

	d.SetClock(-10 * time.Second)
	d.Run("ban", thirdAddr)
	d.SetClock(0)
	d.Log(lab.AccessLines(1, thirdAddr, 200) + strings.Repeat("<!channel> nonsense\n", 200))
	for _, m := range in.await("firing BansLeaking", "firing LogUnparsed") {
		equal(t, "client text in "+m.Text, strings.Contains(m.Text, "channel"), false)
	}
}

func TestAFirewallThatCannotBeWrittenIsAnAlert(t *testing.T) {
	network, edge := newEdge(t)
	in, d := newInbox(t, network), edge.Edgeban(alerting(""))
	// A table with an owner is closed to every other process.
	squatter := edge.Start("sh", "-c", `(echo 'delete table inet edgeban; add table inet edgeban { flags owner; }'; sleep 60) | nft -i`)
	in.await("firing FirewallFailing")
	equal(t, "the health check", edge.From("").Get("http://127.0.0.1:9429/healthz").Status, 503)
	squatter.Kill()
	in.await("resolved FirewallFailing")
	d.Run("ban", abuserAddr)
}

func TestSlackAndAlertmanagerTakeAlerts(t *testing.T) {
	network, edge := newEdge(t)
	in, d := newInbox(t, network), edge.Edgeban(nil)
	fails(t, d.Try("alert", "test"), 1, "[alerts]")
	lab.Write(t, d.Path("am.yml"), "route: {receiver: nobody}\nreceivers: [{name: nobody}]")
	manager := in.host.Start("prometheus-alertmanager", "--config.file="+d.Path("am.yml"), "--storage.path="+d.Path("am"), "--cluster.listen-address=")
	lab.Eventually(t, "Alertmanager listens", func() bool { return strings.Contains(manager.Output(), "Listening on") })
	active := func() string { return edge.From("").Get("http://" + inboxAddr + ":9093/api/v2/alerts").Body }
	d.Configure(lab.Files{"slack.url": "\uFEFFhttp://" + inboxAddr + "/slack\r\n", "edgeban.local": "[Alerts]\nwindow = 5s\nslack_url_file = DIR/etc/slack.url\nalertmanager_url = http://" + inboxAddr + ":9093/"})
	d.Run("reload")
	d.Run("alert", "test")
	contains(t, in.all()[0].Text, "EdgebanTest: root on edge-")
	contains(t, active(), `"alertname":"EdgebanTest"`)

	lab.Must(t, os.Remove(d.Path("error.log")))
	other := network.Host("192.0.2.2").Edgeban(lab.Files{"edgeban.local": "[alerts]\nwindow = 5s\nalertmanager_url = http://" + inboxAddr + ":9093/"})
	lab.Must(t, os.Remove(other.Path("error.log")))
	lab.Eventually(t, "each host's alert is active", func() bool { return strings.Count(active(), "EdgebanLogUnreadable") == 2 })
	lab.Write(t, d.Path("error.log"), "")
	lab.Eventually(t, "one is over", func() bool { return strings.Count(active(), "EdgebanLogUnreadable") == 1 && len(in.all()) == 3 })
	contains(t, active(), `"node":"edge-192.0.2.2"`)
	contains(t, in.all()[2].Text, "Resolved after")
}

func TestAHostThatCannotReachTheReceiverHandsAlertsOver(t *testing.T) {
	network, redis := newRedis(t)
	in := newInbox(t, network)
	hosts := newFleet(network, 2, redis.Settings(), alerting("")).awaitConnected()
	hosts[0].Host.Run("ip", "route", "add", "unreachable", inboxAddr)
	lab.Must(t, os.Remove(hosts[1].Path("error.log")))
	equal(t, "the sender", in.await("firing LogUnreadable")[0].Node, "edge-192.0.2.2")
}

func TestSpikesEndAndBeginWhileRedisIsDown(t *testing.T) {
	network, redis := newRedis(t)
	in := newInbox(t, network)
	hosts := newFleet(network, 2, redis.Settings(), alerting("ban_floor = 1\ndisable = EdgebanRedisLost")).awaitConnected()
	hosts[1].Log(lab.AccessLines(30, abuserAddr, 429))
	in.await("firing BanSpike")
	time.Sleep(2 * time.Second) // for the other host to hear of it
	redis.Kill()
	in.await("resolved BanSpike")
	time.Sleep(time.Second) // for the other host to see that too
	for _, addr := range lab.Addrs("198.18.0.1", 20) {
		hosts[1].Log(lab.AccessLines(30, addr, 429))
	}
	in.await("firing BanSpike")
}
