package bench

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/test/lab"
)

func BenchmarkBanToDropOnAnotherHost(b *testing.B) {
	network := lab.NewNetwork(b)
	redis := network.Host("198.51.100.50").Redis("6379")
	first := network.Host("192.0.2.1").Edgeban(redis.Settings())
	second := network.Host("192.0.2.2").Edgeban(redis.Settings())
	first.AwaitConnected().Run("ban", "203.0.113.1")
	second.AwaitConnected().AwaitBanned("203.0.113.1")
	bare := network.Host("192.0.2.3")
	update := bareKernel(b, bare)
	dropped := watchKernel(b, second.Host)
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
			_, err := control.Ban.Call(b.Context(), first.Path("control.sock"), control.BanRequest{Clients: []string{addr}, For: time.Hour})
			lab.Must(b, err)
			spread = append(spread, milliseconds(await(b, dropped).Sub(began)))
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(spread.median(), "median-ms")
	b.ReportMetric(spread.quantile(0.99), "p99-ms")
	b.ReportMetric(floor.median(), "floor-median-ms")
	b.ReportMetric(floor.quantile(0.99), "floor-p99-ms")
	b.ReportMetric(spread.quantile(0.99)/floor.median(), "p99-times-median-floor")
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
		wall, _ := nftLoad(b, addrs)
		nft = append(nft, wall)
		d := network.Host(fmt.Sprint("192.0.2.", 10+len(own))).Install(redis.Settings())
		began := time.Now()
		d.Start()
		lab.Eventually(b, "the host has joined", func() bool { return strings.Contains(d.Output(), "in step with Redis") })
		own = append(own, time.Since(began).Seconds())
		d.Kill()
		mustHold(b, d.Host, len(addrs))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(own.median(), "s")
	b.ReportMetric(nft.median(), "nft-s")
	b.ReportMetric(own.median()/nft.median(), "times-nft")
	b.ReportMetric(float64(memory)/float64(len(addrs)), "redis-B/ban")
}
