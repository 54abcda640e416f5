package bench

import (
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/test/lab"
)

// banAll returns the CPU seconds of the command and the daemon, once the bans are in the kernel and on disk.
func banAll(b *testing.B, d *lab.Daemon, addrs []string) float64 {
	b.Helper()
	before := d.CPU()
	result := d.Host.Execute(strings.Join(addrs, "\n"), d.Command("ban", "-")...)
	if result.Status != 0 {
		b.Fatal(result.Stderr)
	}
	return (result.CPU + d.CPU() - before).Seconds()
}

// restore returns the CPU seconds of a start after a reboot.
func restore(d *lab.Daemon) float64 {
	d.Kill()
	d.Host.Run("nft", "flush ruleset")
	return d.Start().CPU().Seconds()
}

func Benchmark100000Bans(b *testing.B) {
	addrs, r := clientAddrs(100_000), newResults(b)
	for b.Loop() {
		_, nft := nftLoad(b, addrs)
		r.add("nft-cpu-s", nft)
		d := newEdge(b).Edgeban(nil)
		r.add("install-cpu-s", banAll(b, d, addrs))
		mustHold(b, d.Host, len(addrs))
		r.add("restore-cpu-s", restore(d))
		d.Kill()
		mustHold(b, d.Host, len(addrs))

		const few = 200
		p, began := startFail2ban(b), time.Now()
		p.host.Run(slices.Concat([]string{"fail2ban-client", "-c", p.dir, "set", "refused", "banip"}, addrs[:few])...)
		r.add("fail2ban-bans/s", few/time.Since(began).Seconds())
		mustHold(b, p.host, few)
		p.processes[0].Kill()
	}
	r.report()
	r.ratio("install-times-nft", "install-cpu-s", "nft-cpu-s")
	r.ratio("restore-times-nft", "restore-cpu-s", "nft-cpu-s")
}

// perPacket is in microseconds. Sending on a veth also runs the receiver's firewall.
func perPacket(b *testing.B, from *lab.Host, to *lab.Host) float64 {
	const packets = 200_000
	conn, err := from.Dial(b.Context(), "udp", "", to.Addr+":443")
	lab.Must(b, err)
	defer conn.Close()
	began := time.Now()
	for range packets {
		_, err = conn.Write([]byte("packet"))
		lab.Must(b, err)
	}
	return float64(time.Since(began).Microseconds()) / packets
}

func BenchmarkAMillionBans(b *testing.B) {
	network := lab.NewNetwork(b)
	addrs := clientAddrs(1_000_000)
	r := newResults(b)
	full := network.Host(edgeAddr).Edgeban(nil)
	empty := network.Host("192.0.2.2").Edgeban(nil)
	bare := network.Host("192.0.2.3")
	r.add("install-cpu-s", banAll(b, full, addrs))
	r.add("restore-cpu-s", restore(full))
	for i := 0; i < len(addrs); i += len(addrs) / 10 {
		network.Client(addrs[i+9999]).AwaitDrop(edgeAddr + ":80")
	}
	full.AwaitMetric("edgeban_bans_active", len(addrs))
	for _, host := range []*lab.Host{full.Host, bare} {
		lab.Must(b, host.Do(func() error {
			sink, err := net.ListenPacket("udp", ":443")
			b.Cleanup(func() { _ = sink.Close() })
			return err
		}))
	}
	bystander := network.Host(visitorAddr)
	further := lab.Addrs("203.1.0.0", 10_000)
	for b.Loop() {
		for range 20 {
			for unit, d := range map[string]*lab.Daemon{"one-more-ms": full, "first-ms": empty} {
				time.Sleep(20 * time.Millisecond)
				began := time.Now()
				_, err := control.Ban.Call(b.Context(), d.Path("control.sock"), control.BanRequest{Clients: further[:1], For: time.Hour})
				lab.Must(b, err)
				r.add(unit, milliseconds(time.Since(began)))
			}
			further = further[1:]
		}
		r.add("packet-µs", perPacket(b, bystander, full.Host))
		r.add("no-firewall-packet-µs", perPacket(b, bystander, bare))
		before := full.CPU()
		full.Metric("edgeban_bans_active")
		r.add("scrape-cpu-ms", milliseconds(full.CPU()-before))
		r.add("MB", full.Memory())
	}
	r.report()
	r.ratio("times-first", "one-more-ms", "first-ms")
}
