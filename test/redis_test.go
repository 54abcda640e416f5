package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

func TestForgedAlteredAndReplayedMessagesAreRefused(t *testing.T) {
	const channel, records = "{edgeban}:events:0", "{edgeban}:records"
	network, redis := newRedis(t)
	hosts := newFleet(network, 2, redis.Settings()).awaitConnected()
	writer := goredis.NewClient(&goredis.Options{Addr: redis.Socket})
	defer writer.Close()
	overheard := writer.Subscribe(t.Context(), channel)
	defer overheard.Close()
	_, err := overheard.Receive(t.Context())
	lab.Must(t, err)
	hosts[0].Log(lab.AccessLines(20, bystanderAddr, 429))
	event, err := overheard.ReceiveTimeout(t.Context(), lab.Timeout)
	lab.Must(t, err)
	strikes := event.(*goredis.Message).Payload
	body := strikes[strings.IndexByte(strikes, '{'):]
	contains(t, body, bystanderAddr) // but not always all 20 strikes, which may take two messages
	hosts[1].AwaitMetric(`edgeban_cluster_strikes_total{outcome="received"}`, 20)

	for reason, payload := range map[string]string{
		"replayed": strikes, "bad_signature": strings.Replace(strikes, bystanderAddr, thirdAddr, 1), "unsigned": "0 1 - " + body, "newer_version": "0 2 \x00\xff",
	} {
		lab.Must(t, writer.Publish(t.Context(), channel, payload).Err())
		hosts[1].AwaitMetric(`edgeban_cluster_refused_total{reason="`+reason+`"}`, 1)
	}
	contains(t, hosts[1].Run("explain", bystanderAddr), "20 of 30 strikes")
	contains(t, hosts[1].Run("explain", thirdAddr), " 0 of 30 strikes")
	hosts[1].AwaitProblem(health.Refused)

	hosts[0].Run("ban", abuserAddr)
	hosts.awaitBanned(abuserAddr)
	stored := redis.CLI("zrange", records, "0", "0")
	redis.CLI("zadd", records, "9999999999", strings.Replace(stored, abuserAddr, bystanderAddr, 1))
	hosts[1].Stop()
	hosts[1].Start().AwaitConnected().AwaitMetric(`edgeban_cluster_refused_total{reason="bad_signature"}`, 1)
	lab.Must(t, writer.Publish(t.Context(), channel, strikes).Err()) // to a process that never saw it
	hosts[1].AwaitMetric(`edgeban_cluster_refused_total{reason="replayed"}`, 1)
	hosts.awaitBanned(abuserAddr)
}

func TestKeysRotateWithoutARestart(t *testing.T) {
	const old, next = lab.ClusterKey, "the-second-key-of-the-lab"
	network, redis := newRedis(t)
	hosts := newFleet(network, 2, redis.Settings()).awaitConnected()
	var banned []string
	for _, keys := range []string{old + "\n" + next, "\uFEFF" + next + "\r\n\r\n" + old + "\r\n", next} {
		for _, d := range hosts {
			d.Configure(lab.Files{"cluster.key": keys})
			resyncs := d.Metric("edgeban_cluster_resyncs_total")
			d.Run("reload")
			lab.Eventually(t, "the records are signed anew", func() bool { return d.Metric("edgeban_cluster_resyncs_total") > resyncs })
			banned = append(banned, fmt.Sprint("203.0.113.", len(banned)+1))
			d.Run("ban", banned[len(banned)-1])
			hosts.awaitBanned(banned...)
		}
	}
	newcomer := network.Host("192.0.2.3").Install(redis.Settings())
	newcomer.Configure(lab.Files{"cluster.key": next})
	newcomer.Start().AwaitBanned(banned...)
	newcomer.AwaitMetric("edgeban_cluster_refused_total", 0)
}

func TestPrefixesKeepClustersApart(t *testing.T) {
	network, redis := newRedis(t)
	hosts := newFleet(network, 2, lab.Files{"edgeban.conf": "[redis]\nprefix = shop\nurl = redis://" + redis.Addr}).awaitConnected()
	other := network.Host("192.0.2.3").Edgeban(redis.Settings()).AwaitConnected()
	contains(t, hosts[0].Run("check"), "no secret_file")
	other.Run("ban", thirdAddr)
	hosts[0].Run("ban", abuserAddr)
	hosts.awaitBanned(abuserAddr)
	other.AwaitBanned(thirdAddr)
}

func TestTLSAndAnACLUserWithThePasswordInNoOutput(t *testing.T) {
	const password = "s3cret/p@ss#word"
	cert, key := lab.Certificate(t, redisAddr)
	network, _ := newRedis(t, "tls-port 6380", "tls-cert-file "+cert, "tls-key-file "+key, "tls-ca-cert-file "+cert, "user default off",
		"user edgeban on >"+password+" ~{edgeban}:* &{edgeban}:* +@all -@dangerous")
	settings := lab.ClusterSettings(fmt.Sprintf("url = rediss://edgeban@%s:6380\nca_file = %s\ncert_file = %[2]s\nkey_file = %s\npassword_file = redis-password", redisAddr, cert, key))
	var hosts fleet
	for i, given := range []string{password + "\n", "s3cret-but-wrong"} {
		d := network.Host(fmt.Sprint("192.0.2.", i+1)).Install(settings)
		d.Configure(lab.Files{"credentials/redis-password": given})
		d.Prefix = []string{"env", "CREDENTIALS_DIRECTORY=" + d.Path("etc/credentials")}
		hosts = append(hosts, d.Start())
	}
	contains(t, hosts[1].AwaitProblem(health.Alone), "password")
	hosts[1].Configure(lab.Files{"credentials/redis-password": password})
	hosts[1].Run("reload")
	hosts[0].Run("ban", abuserAddr)
	hosts.awaitBanned(abuserAddr)

	output := hosts[1].Run("status") + hosts[1].Run("status", "--json")
	for _, wrong := range []string{"url = redis://u:" + password + "@h", "url = u:s3cret@h:1", "prefix = a\n url = redis://:s3cret@h", "password_file = s3cret", "password = s3cret"} {
		hosts[1].Configure(lab.Files{"edgeban.local": "[redis]\n" + wrong})
		result := hosts[1].Try("reload")
		fails(t, result, 1, "edgeban.local:2")
		output += result.Stderr
	}
	output += hosts[0].Output() + hosts[1].Output()
	if strings.Contains(output, "s3cret") || strings.Contains(output, lab.ClusterKey) {
		t.Fatalf("a secret shows in:\n%s", output)
	}
}

func TestASentinelFailover(t *testing.T) {
	network, master := newRedis(t, "repl-diskless-sync-delay 0")
	replica := network.Host("198.51.100.51").Redis("6379", "replicaof "+redisAddr+" 6379")
	lab.Eventually(t, "the replica is in step", func() bool { return strings.Contains(replica.CLI("info", "replication"), "master_link_status:up") })
	sentinel := network.Host("198.51.100.52").Redis("26379", "sentinel monitor main "+redisAddr+" 6379 1", "sentinel down-after-milliseconds main 2000")
	lab.Eventually(t, "Sentinel knows the replica", func() bool {
		return strings.Contains(sentinel.CLI("sentinel", "replicas", "main"), "master-link-status\nok")
	})
	hosts := newFleet(network, 3, lab.ClusterSettings("url = redis://"+sentinel.Addr+"?master_name=main")).awaitConnected()
	hosts[0].Run("ban", bystanderAddr)
	hosts.awaitBanned(bystanderAddr)

	master.Host.Unplug()
	hosts[1].Run("ban", abuserAddr)
	hosts[2].Run("unban", bystanderAddr)
	hosts.awaitBanned(abuserAddr)
	contains(t, replica.CLI("info", "replication"), "role:master")
	fails(t, hosts[0].Try("ban", replica.Host.Addr), 1, "Redis server")
}

// newRedisCluster returns the settings for a Redis Cluster of three nodes.
func newRedisCluster(t *testing.T) (*lab.Network, lab.Files) {
	t.Helper()
	network, first := newRedis(t, "cluster-enabled yes")
	nodes := []*lab.Redis{first, first.Host.Redis("6380", "cluster-enabled yes"), first.Host.Redis("6381", "cluster-enabled yes")}
	first.Host.Run("redis-cli", "--cluster", "create", nodes[0].Addr, nodes[1].Addr, nodes[2].Addr, "--cluster-yes")
	for _, node := range nodes {
		lab.Eventually(t, "the cluster is up", func() bool { return strings.Contains(node.CLI("cluster", "info"), "cluster_state:ok") })
	}
	return network, lab.ClusterSettings("url = redis://" + nodes[0].Addr + "?addr=" + nodes[1].Addr)
}

func TestARedisClusterOfThreeNodes(t *testing.T) {
	network, settings := newRedisCluster(t)
	hosts := newFleet(network, 3, settings).awaitConnected()
	for _, d := range hosts {
		d.Log(lab.AccessLines(10, abuserAddr, 429))
	}
	hosts[0].Run("ban", thirdAddr, bystanderAddr)
	hosts.awaitBanned(abuserAddr, bystanderAddr, thirdAddr)
	hosts[1].Run("unban", bystanderAddr)
	append(hosts, network.Host("192.0.2.4").Edgeban(settings)).awaitBanned(abuserAddr, thirdAddr)
	time.Sleep(2500 * time.Millisecond) // two heartbeats, which would find a gap
	hosts[2].AwaitMetric("edgeban_cluster_resyncs_total", 1)
}
