package test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

const redisAddr, thirdAddr = "198.51.100.50", "203.0.113.11"

// A fleet is daemons on 192.0.2.1, .2 and so on.
type fleet []*lab.Daemon

func newRedis(t *testing.T, settings ...string) (*lab.Network, *lab.Redis) {
	t.Helper()
	t.Parallel()
	network := lab.NewNetwork(t)
	return network, network.Host(redisAddr).Redis("6379", settings...)
}

func newFleet(network *lab.Network, size int, all ...lab.Files) (hosts fleet) {
	for i := range size {
		d := network.Host("192.0.2." + strconv.Itoa(i+1)).Install(nil)
		for _, files := range all {
			d.Configure(files)
		}
		hosts = append(hosts, d.Start())
	}
	return hosts
}

func (f fleet) awaitConnected() fleet {
	for _, d := range f {
		d.AwaitConnected()
	}
	return f
}

func (f fleet) awaitBanned(clients ...string) {
	for _, d := range f {
		d.AwaitBanned(clients...)
	}
}

// awaitSameBans waits for hosts that decided the same ban to agree on whose it is.
func (f fleet) awaitSameBans(t *testing.T) {
	t.Helper()
	for _, d := range f[1:] {
		lab.Eventually(t, "the hosts list the same", func() bool { return d.Run("list", "--json") == f[0].Run("list", "--json") })
	}
}

func TestBansUnbansAndExemptionsReachEveryHost(t *testing.T) {
	network, redis := newRedis(t)
	hosts := newFleet(network, 3, redis.Settings()).awaitConnected()
	abuser := network.Client(abuserAddr)
	hosts[0].Log(lab.AccessLines(30, abuserAddr, 429))
	hosts.awaitBanned(abuserAddr)
	hosts.awaitSameBans(t)
	abuser.AwaitDrop("192.0.2.3:80")
	equal(t, "the issuer", hosts[2].Bans()[0].Node, "edge-192.0.2.1")
	contains(t, hosts[2].Run("explain", abuserAddr), "on edge-192.0.2.1")
	hosts[2].AwaitMetric(`edgeban_bans_total{jail="nginx-429",origin="cluster"}`, 1)

	hosts[1].Run("unban", abuserAddr)
	hosts.awaitBanned()
	abuser.AwaitPass(web4)
	hosts[2].Run("allow", bystanderAddr, "--for", "1h")
	lab.Eventually(t, "the exemption travels", func() bool { return len(hosts[0].Bans("--exemptions")) == 1 })

	hosts[2].Stop()
	hosts[0].Run("ban", thirdAddr)
	append(fleet{hosts[2].Start()}, network.Host("192.0.2.4").Edgeban(redis.Settings())).awaitBanned(thirdAddr)
	status := hosts[2].AwaitConnected().Status()
	equal(t, "hosts", len(status.Cluster.Hosts), 4)
	equal(t, "problems", fmt.Sprint(status.Problems), "[]")
	contains(t, hosts[0].Run("status"), "LAST CONTACT", "edge-192.0.2.4")
	hosts[0].AwaitMetric("edgeban_cluster_resyncs_total", 1)
}

func TestStrikesOnThreeHostsAreOneOffence(t *testing.T) {
	network, redis := newRedis(t)
	hosts := newFleet(network, 3, redis.Settings(), lab.Files{"jail.local": "[nginx-429]\nbantime = 5s"}).awaitConnected()
	for i, d := range hosts {
		d.Log(lab.AccessLines(10, abuserAddr, 429) + lab.AccessLines([]int{10, 10, 9}[i], bystanderAddr, 429))
	}
	hosts.awaitBanned(abuserAddr)
	hosts.awaitSameBans(t)
	for _, d := range hosts {
		d.AwaitMetric(`edgeban_bans_total{jail="nginx-429"`, 1)
		contains(t, d.Run("explain", bystanderAddr), "29 of 30 strikes")
	}

	hosts.awaitBanned()
	time.Sleep(time.Second) // stamps are in whole seconds, and must fall after the ban
	newcomer := network.Host("192.0.2.4").Install(redis.Settings())
	newcomer.Configure(lab.Files{"jail.local": "[nginx-429]\nbantime = 5s"})
	newcomer.Start().AwaitConnected().Log(lab.AccessLines(30, abuserAddr, 429))
	hosts[0].AwaitBanned(abuserAddr)
	ban := hosts[0].Bans()[0]
	equal(t, "the second ban", fmt.Sprint(ban.Offences, ban.Until.Sub(ban.At)), "2 10s")
}

func TestAFloodOfStrikesTravelsInFewCalls(t *testing.T) {
	network, redis := newRedis(t)
	hosts := newFleet(network, 2, redis.Settings()).awaitConnected()
	began := time.Now()
	for i := range 2000 {
		hosts[0].Log(lab.AccessLines(5, fmt.Sprintf("198.18.%d.%d", i>>8, i&0xff), 429))
		time.Sleep(500 * time.Microsecond)
	}
	hosts[1].AwaitMetric(`edgeban_cluster_strikes_total{outcome="received"}`, 10_000)
	calls, _ := strconv.Atoi(regexp.MustCompile(`cmdstat_publish:calls=(\d+)`).FindStringSubmatch(redis.CLI("info", "commandstats"))[1])
	if most := 1 + 20*time.Since(began).Seconds(); float64(calls) > most {
		t.Fatalf("%d calls, where %.0f are allowed", calls, most)
	}
}

func TestEachHostKeepsItsOwnNeverBanRules(t *testing.T) {
	network, redis := newRedis(t)
	hosts := newFleet(network, 2, redis.Settings()).awaitConnected()
	hosts[1].Configure(lab.Files{"edgeban.conf": "[clients]\nallow = " + bystanderAddr})
	hosts[1].Run("reload")
	hosts[0].Run("ban", bystanderAddr, "192.0.2.2", abuserAddr)
	hosts[1].AwaitBanned(abuserAddr)
	network.Client(bystanderAddr).AwaitPass("192.0.2.2:80")

	fails(t, hosts[0].Try("ban", redisAddr), 1, "Redis server")
	hosts[0].Run("ban", "198.51.100.0/24", "--port", "all")
	hosts[1].Run("unban", "--all")
	hosts.awaitBanned()
}

func TestAPartitionHealsWithABanAndAnUnbanOnEachSide(t *testing.T) {
	network, redis := newRedis(t)
	hosts := newFleet(network, 3, redis.Settings()).awaitConnected()
	hosts[0].Run("ban", "203.0.113.1", "203.0.113.2")
	hosts.awaitBanned("203.0.113.1", "203.0.113.2")

	cut := hosts[2]
	cut.Host.Unplug()
	cut.Run("unban", "203.0.113.1")
	cut.Log(lab.AccessLines(30, "203.0.113.3", 429))
	hosts[0].Run("unban", "203.0.113.2")
	hosts[1].Run("ban", "203.0.113.4")
	contains(t, cut.AwaitProblem(health.Alone), "keeps banning")
	cut.Log(lab.AccessLines(15, "203.0.113.5", 429))
	hosts[0].Log(lab.AccessLines(15, "203.0.113.6", 429))
	cut.AwaitBanned("203.0.113.2", "203.0.113.3")
	hosts[0].Log(lab.AccessLines(15, "203.0.113.5", 429))

	cut.Host.Replug()
	hosts.awaitBanned("203.0.113.3", "203.0.113.4", "203.0.113.5")
	hosts.awaitSameBans(t)
	equal(t, "the problem", cut.AwaitConnected().Problem(health.Alone), "")
}

func TestHostsFillAnEmptiedRedisAgain(t *testing.T) {
	network, redis := newRedis(t)
	hosts := newFleet(network, 3, redis.Settings()).awaitConnected()
	hosts[0].Run("ban", abuserAddr, bystanderAddr)
	hosts.awaitBanned(bystanderAddr, abuserAddr)
	hosts[2].Stop()
	hosts[0].Run("unban", bystanderAddr)
	hosts[:2].awaitBanned(abuserAddr)

	for _, empty := range []func(){
		func() { redis.CLI("flushall") },
		func() { redis.CLI("del", "{edgeban}:records") },
		func() { redis.Kill(); redis.Start(); hosts[2].Start() }, // which missed the unban
	} {
		empty()
		lab.Eventually(t, "Redis holds the ban and the unban", func() bool {
			stored := redis.CLI("zrange", "{edgeban}:records", "0", "-1")
			return strings.Contains(stored, `"ban","client":"`+abuserAddr) && strings.Contains(stored, `"unban"`)
		})
	}
	append(hosts, network.Host("192.0.2.4").Edgeban(redis.Settings())).awaitBanned(abuserAddr)
}

func TestAHostKeepsBanningWhateverAilsRedis(t *testing.T) {
	for name, fault := range map[string]struct{ begin, end func(*lab.Redis) }{
		"down":    {func(r *lab.Redis) { r.Kill() }, func(r *lab.Redis) { r.Start() }},
		"hanging": {func(r *lab.Redis) { r.Pause() }, func(r *lab.Redis) { r.Resume() }},
		"slow":    {func(r *lab.Redis) { r.CLI("client", "pause", "60000", "write") }, func(r *lab.Redis) { r.CLI("client", "unpause") }},
		"full":    {func(r *lab.Redis) { r.CLI("config", "set", "maxmemory", "1") }, func(r *lab.Redis) { r.CLI("config", "set", "maxmemory", "0") }},
	} {
		t.Run(name, func(t *testing.T) {
			network, redis := newRedis(t)
			hosts := newFleet(network, 1, redis.Settings()).awaitConnected()
			fault.begin(redis)
			hosts = append(hosts, network.Host("192.0.2.2").Edgeban(redis.Settings()))
			for i, addr := range []string{abuserAddr, thirdAddr} {
				hosts[i].Log(lab.AccessLines(30, addr, 429))
				hosts[i].AwaitBanned(addr)
				hosts[i].AwaitProblem(health.Alone)
				hosts[i].AwaitMetric("edgeban_cluster_connected", 0)
			}
			fault.end(redis)
			hosts.awaitConnected().awaitBanned(abuserAddr, thirdAddr)
		})
	}
}

func TestStrikesQueueWithinABound(t *testing.T) {
	network, redis := newRedis(t)
	redis.Kill()
	d := newFleet(network, 1, redis.Settings())[0]
	var flood strings.Builder
	for i := range 60_000 {
		flood.WriteString(lab.AccessLines(1, fmt.Sprintf("198.18.%d.%d", i>>8, i&0xff), 429))
	}
	d.Log(flood.String())
	d.AwaitMetric(`edgeban_cluster_strikes_total{outcome="dropped"}`, 10_000)
	d.AwaitMetric("edgeban_cluster_queued", 50_000)
	d.AwaitProblem(health.TableFull)
}

func TestAWrongClockAndASharedNameAreReported(t *testing.T) {
	network, redis := newRedis(t)
	right := newFleet(network, 1, redis.Settings())[0].AwaitConnected()
	ahead := network.Host("192.0.2.2").Install(redis.Settings())
	ahead.SetClock(90 * time.Second)
	contains(t, ahead.Start().AwaitProblem(health.Clock), "+90 s")
	lab.Eventually(t, "the other host warns too", func() bool { return strings.Contains(right.Problem(health.Clock), "edge-192.0.2.2") })
	ahead.AwaitConnected().Run("ban", abuserAddr)
	right.AwaitBanned(abuserAddr)
	right.Run("unban", abuserAddr)
	ahead.AwaitBanned()

	namesake := network.Host("192.0.2.3").Install(redis.Settings())
	namesake.Configure(lab.Files{"edgeban.local": "[daemon]\nnode = edge-192.0.2.1"})
	namesake.Start().Run("ban", thirdAddr)
	right.AwaitBanned(thirdAddr)
	right.AwaitProblem(health.DuplicateName)
}
