package bench

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/nftables"
	goredis "github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/test/lab"
)

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// watchKernel sends the time at which the host's kernel commits each batch of new elements.
func watchKernel(b *testing.B, host *lab.Host) <-chan time.Time {
	b.Helper()
	monitor := nftables.NewMonitor(nftables.WithMonitorObject(nftables.MonitorObjectElements), nftables.WithMonitorAction(nftables.MonitorActionNew))
	var events chan *nftables.MonitorEvents
	lab.Must(b, host.Do(func() (err error) {
		events, err = new(nftables.Conn).AddGenerationalMonitor(monitor)
		return err
	}))
	b.Cleanup(func() { _ = monitor.Close() })
	commits := make(chan time.Time, 10_000)
	go func() {
		for event := range events {
			if len(event.Changes) > 0 {
				commits <- time.Now()
			}
		}
	}()
	return commits
}

func await(b *testing.B, commits <-chan time.Time) time.Time {
	b.Helper()
	select {
	case at := <-commits:
		return at
	case <-time.After(lab.Patience):
		b.Fatal("no ban reached the kernel")
		return time.Time{}
	}
}

// bareKernel returns a function that adds one timed element on a lasting connection.
func bareKernel(b *testing.B, host *lab.Host) func(addr string) {
	b.Helper()
	var conn *nftables.Conn
	lab.Must(b, host.Do(func() (err error) { conn, err = nftables.New(nftables.AsLasting()); return err }))
	b.Cleanup(func() { _ = conn.CloseLasting() })
	set := &nftables.Set{Table: conn.AddTable(&nftables.Table{Name: "t", Family: nftables.TableFamilyINet}), Name: "s", KeyType: nftables.TypeIPAddr, HasTimeout: true}
	lab.Must(b, conn.AddSet(set, nil))
	lab.Must(b, conn.Flush())
	return func(addr string) {
		lab.Must(b, conn.SetAddElements(set, []nftables.SetElement{{Key: netip.MustParseAddr(addr).AsSlice(), Timeout: time.Hour}}))
		lab.Must(b, conn.Flush())
	}
}

func BenchmarkBanToDropOnAnotherHost(b *testing.B) {
	network := lab.NewNetwork(b)
	redis := network.Host("198.51.100.50").Redis("6379")
	first, second := network.Host("192.0.2.1").Edgeban(redis.Settings()), network.Host("192.0.2.2").Edgeban(redis.Settings())
	first.AwaitConnected().Run("ban", "203.0.113.1")
	second.AwaitConnected().AwaitBanned("203.0.113.1")
	bare := network.Host("192.0.2.3")
	update, dropped := bareKernel(b, bare), watchKernel(b, second.Host)
	client := goredis.NewClient(&goredis.Options{Addr: redis.Addr, Dialer: func(ctx context.Context, network, to string) (net.Conn, error) {
		return bare.Dial(ctx, network, "", to)
	}})
	defer client.Close()

	var spread, floor series
	for b.Loop() {
		for range 200 {
			addr := clientAddr(len(spread))
			time.Sleep(5 * time.Millisecond)
			began := time.Now()
			lab.Must(b, client.Ping(b.Context()).Err())
			update(addr)
			floor = append(floor, milliseconds(time.Since(began)))

			time.Sleep(5 * time.Millisecond)
			began = time.Now()
			_, err := control.Ban.Call(b.Context(), first.Path("control.sock"), control.Order{Clients: []string{addr}, For: time.Hour})
			lab.Must(b, err)
			spread = append(spread, milliseconds(await(b, dropped).Sub(began)))
		}
	}
	b.ReportMetric(spread.median(), "median-ms")
	b.ReportMetric(spread.quantile(0.99), "p99-ms")
	b.ReportMetric(floor.median(), "floor-median-ms")
	b.ReportMetric(floor.quantile(0.99), "floor-p99-ms")
	b.ReportMetric(spread.quantile(0.99)/floor.median(), "p99-times-median-floor")
}

func clientAddrs(n int) []string {
	addrs := make([]string, n)
	for i := range addrs {
		addrs[i] = clientAddr(i)
	}
	return addrs
}

// nftLoad is the seconds that nft -f takes to install the bans on a new host.
func nftLoad(b *testing.B, network *lab.Network, addrs []string) float64 {
	b.Helper()
	script := lab.Dir(b) + "/bans.nft"
	lab.Write(b, script, "table inet t { set s { type ipv4_addr; flags timeout; elements = { "+strings.Join(addrs, " timeout 1h, ")+" timeout 1h } }; }\n")
	host := network.Host("192.0.2.200")
	defer host.Unplug()
	began := time.Now()
	host.Run("nft", "-f", script)
	return time.Since(began).Seconds()
}

func BenchmarkANewHostTakes100000Bans(b *testing.B) {
	network, addrs := lab.NewNetwork(b), clientAddrs(100_000)
	redis := network.Host("198.51.100.50").Redis("6379")
	first := network.Host("192.0.2.1").Edgeban(redis.Settings()).AwaitConnected()
	first.Host.Execute(strings.Join(addrs, "\n"), first.Command("ban", "-")...)
	lab.Eventually(b, "Redis holds the bans", func() bool { return redis.CLI("zcard", "{edgeban}:records") == "100001" })
	first.Stop()
	memory, _ := strconv.Atoi(redis.CLI("memory", "usage", "{edgeban}:records", "samples", "0"))

	var own, nft series
	for b.Loop() {
		nft = append(nft, nftLoad(b, network, addrs))
		d := network.Host(fmt.Sprint("192.0.2.", 10+len(own))).Install(redis.Settings())
		began := time.Now()
		d.Start()
		lab.Eventually(b, "the host has joined", func() bool { return strings.Contains(d.Output(), "in step with Redis") })
		own = append(own, time.Since(began).Seconds())
		d.Kill()
		if held := strings.Count(d.Host.Run("nft", "list", "ruleset"), " timeout "); held < len(addrs) {
			b.Fatalf("the kernel holds %d bans", held)
		}
	}
	b.ReportMetric(own.median(), "s")
	b.ReportMetric(nft.median(), "nft-s")
	b.ReportMetric(own.median()/nft.median(), "times-nft")
	b.ReportMetric(float64(memory)/float64(len(addrs)), "redis-B/ban")
}
