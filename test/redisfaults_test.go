package test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

func clusterInfo(node *lab.Redis) string { return node.CLI("cluster", "info") }

func TestAHangingMasterOfARedisClusterIsLeftWithinSeconds(t *testing.T) {
	settings := []string{"cluster-enabled yes", "cluster-node-timeout 2000"}
	network, first := newRedis(t, settings...)
	nodes := []*lab.Redis{first}
	create := []string{"redis-cli", "--cluster", "create", first.Addr}
	for port := 6380; port < 6385; port++ {
		nodes = append(nodes, first.Host.Redis(fmt.Sprint(port), append(settings, "repl-diskless-sync-delay 0")...))
		create = append(create, nodes[len(nodes)-1].Addr)
	}
	first.CLI("config", "set", "repl-diskless-sync-delay", "0")
	first.Host.Run(append(create, "--cluster-replicas", "1", "--cluster-yes")...)
	for _, node := range nodes {
		lab.Eventually(t, "the cluster is up", func() bool {
			return strings.Contains(clusterInfo(node), "cluster_state:ok") && !strings.Contains(node.CLI("info", "replication"), "master_link_status:down")
		})
	}
	hosts := newFleet(network, 2, lab.ClusterSettings("url = redis://"+nodes[0].Addr+"?addr="+nodes[1].Addr),
		proxying("[zone z]\nrate = 1000r/s\nburst = 1000\n[route default]\nzones = z\non_error = closed")).awaitConnected()
	hosts[0].Host.Serve(appAddr, mirror)
	visitor := network.Client(bystanderAddr)
	status := func() int { return visitor.Get(hosts.url(0, "/")).Status }
	lab.Eventually(t, "it is served", func() bool { return status() == 200 })

	for _, node := range nodes[:3] {
		if node.CLI("dbsize") != "0" {
			node.Pause()
		}
	}
	equal(t, "while the master hangs", status(), 503)
	lab.Eventually(t, "it is served again", func() bool { return status() == 200 }) // which the library alone takes a minute for
	hosts[0].Run("ban", abuserAddr)
	hosts.awaitBanned(abuserAddr)
}

// A relay stands between hosts and a Redis, and tampers with the replies.
type relay struct {
	delay atomic.Int64
	// loseReplyTo is a part of the next command whose reply is to be lost with its connection.
	loseReplyTo atomic.Pointer[string]
}

func startRelay(t *testing.T, redis *lab.Redis, port string) *relay {
	r, listener := &relay{}, redis.Host.Listen(":"+port)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go r.carry(client, redis.Socket)
		}
	}()
	return r
}

func (r *relay) carry(client net.Conn, socket string) {
	defer client.Close()
	server, err := net.Dial("unix", socket)
	if err != nil {
		return
	}
	defer server.Close()
	var losing atomic.Bool
	go func() {
		defer server.Close()
		buffer := make([]byte, 1<<20)
		for n, err := client.Read(buffer); err == nil; n, err = client.Read(buffer) {
			if part := r.loseReplyTo.Load(); part != nil && bytes.Contains(buffer[:n], []byte(*part)) && r.loseReplyTo.CompareAndSwap(part, nil) {
				losing.Store(true)
			}
			_, _ = server.Write(buffer[:n]) // the other half sees the failure
		}
	}()
	buffer := make([]byte, 1<<20)
	for n, err := server.Read(buffer); err == nil && !losing.Load(); n, err = server.Read(buffer) {
		time.Sleep(time.Duration(r.delay.Load()))
		if _, err := io.Copy(client, bytes.NewReader(buffer[:n])); err != nil {
			return
		}
	}
}

func TestALostReplyFromARedisClusterCountsOnce(t *testing.T) {
	network, redis := newRedis(t, "cluster-enabled yes", "cluster-announce-ip "+redisAddr, "cluster-announce-port 7000")
	relay := startRelay(t, redis, "7000")
	redis.CLI("cluster", "addslotsrange", "0", "16383")
	lab.Eventually(t, "the cluster is up", func() bool { return strings.Contains(clusterInfo(redis), "cluster_state:ok") })
	hosts := newFleet(network, 1, lab.ClusterSettings("mode = cluster\nurl = redis://"+redisAddr+":7000"),
		proxying("[zone z]\nkey = query:k\nrate = 100r/h\nalgorithm = sliding-log\n[route default]\nzones = z\non_error = closed")).awaitConnected()
	hosts[0].Host.Serve(appAddr, mirror)
	visitor := network.Client(bystanderAddr)
	remaining := func() (left string) {
		lab.Eventually(t, "it is served", func() bool {
			reply := visitor.Get(hosts.url(0, "/?k=1"))
			left = reply.Header.Get("X-Ratelimit-Remaining")
			return reply.Status == 200
		})
		return left
	}
	var before, after int
	_, _ = fmt.Sscan(remaining(), &before)
	relay.loseReplyTo.Store(new("limit:z"))
	equal(t, "the request whose reply was lost", visitor.Get(hosts.url(0, "/?k=1")).Status, 503)
	_, _ = fmt.Sscan(remaining(), &after)
	equal(t, "what two requests cost", before-after, 2)
}

func TestOnErrorDecidesWhileRedisIsSlowUnderLoad(t *testing.T) {
	network, redis := newRedis(t)
	relay := startRelay(t, redis, "7000")
	hosts := newFleet(network, 1, lab.ClusterSettings("url = redis://"+redisAddr+":7000"),
		proxying("[zone z]\nrate = 100000r/s\nburst = 100000\n[route default]\nzones = z\non_error = closed")).awaitConnected()
	hosts[0].Host.Serve(appAddr, mirror)
	visitor := network.Client(bystanderAddr)
	lab.Eventually(t, "it is served", func() bool { return visitor.Get(hosts.url(0, "/")).Status == 200 })
	relay.delay.Store(int64(60 * time.Millisecond))
	if answers := burst(visitor, 400, lab.Timeout, hosts.url(0, "/")); answers["503"] == 0 {
		t.Fatalf("requests queued behind one another: %v", answers)
	}
	relay.delay.Store(0)
	lab.Eventually(t, "it is served again", func() bool { return visitor.Get(hosts.url(0, "/")).Status == 200 })
}

func TestARedisThatEvictsIsReportedWithItsPolicy(t *testing.T) {
	for name, c := range map[string]struct{ policy, user, want string }{
		"volatile":           {"volatile-lru", "+@all", "is volatile-lru"},
		"all keys":           {"allkeys-lru", "+@all", "is allkeys-lru"},
		"INFO not permitted": {"allkeys-random", "+@all -@dangerous", "seems to be allkeys-lru"},
	} {
		t.Run(name, func(t *testing.T) {
			network, redis := newRedis(t, "maxmemory 4mb", "maxmemory-policy "+c.policy, "user edge on >pw ~* &* "+c.user)
			d := newFleet(network, 1, lab.ClusterSettings("url = redis://edge:pw@"+redis.Addr)).awaitConnected()[0]
			equal(t, "while there is room", d.Problem(health.Eviction), "")
			lab.Eventually(t, "it is noticed", func() bool {
				redis.Host.Run("redis-benchmark", "-s", redis.Socket, "-q", "-n", "400", "-c", "1", "-r", "1000000", "set", "other:__rand_int__", strings.Repeat("x", 10_000), "ex", "600")
				time.Sleep(500 * time.Millisecond)
				return d.Problem(health.Eviction) != ""
			})
			contains(t, d.AwaitProblem(health.Eviction), c.want, "noeviction")
		})
	}
}

func TestAKeyThatIsACredentialChangesByRestarts(t *testing.T) {
	const old, next = lab.ClusterKey, "the-second-key-of-the-lab"
	network, redis := newRedis(t)
	var hosts fleet
	// As systemd does, each start gets a copy of the file.
	start := func(d *lab.Daemon, keys string) {
		lab.Write(t, d.Path("credentials/cluster.key"), keys)
		d.Prefix = []string{"env", "CREDENTIALS_DIRECTORY=" + d.Path("credentials")}
		d.Start().AwaitConnected()
	}
	for _, addr := range []string{"192.0.2.1", "192.0.2.2"} {
		hosts = append(hosts, network.Host(addr).Install(lab.Files{"edgeban.conf": "[redis]\nsecret_file = cluster.key\nurl = redis://" + redis.Addr}))
		start(hosts[len(hosts)-1], old)
	}
	contains(t, hosts[0].Try("reload").Stderr, "credentials", "restart")
	var banned []string
	for _, keys := range []string{old + "\n" + next, next + "\n" + old, next} {
		for _, d := range hosts {
			d.Stop()
			start(d, keys)
			banned = append(banned, fmt.Sprint("203.0.113.", len(banned)+1))
			d.Run("ban", banned[len(banned)-1])
			hosts.awaitBanned(banned...)
		}
	}
	for _, d := range hosts {
		d.AwaitMetric("edgeban_cluster_refused_total", 0)
	}
}
