package bench

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/nftables"

	"github.com/edgeban/edgeban/test/lab"
)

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
	case <-time.After(lab.Timeout):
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

// nftLoad is the wall and CPU seconds that nft -f takes to install the bans on a new host.
func nftLoad(b *testing.B, addrs []string) (wall, cpu float64) {
	b.Helper()
	script, host := lab.Dir(b)+"/bans.nft", newEdge(b)
	lab.Write(b, script, "table inet t { set s { type ipv4_addr; flags timeout; elements = { "+strings.Join(addrs, " timeout 1h, ")+" timeout 1h } }; }\n")
	began := time.Now()
	result := host.Execute("", "nft", "-f", script)
	if result.Status != 0 {
		b.Fatal(result.Stderr)
	}
	return time.Since(began).Seconds(), result.CPU.Seconds()
}

// held counts the clients of the benchmarks in the kernel. A listing can miss some while the set still grows.
func held(host *lab.Host) int { return strings.Count(host.Run("nft", "list", "ruleset"), " 198.") }

func mustHold(b *testing.B, host *lab.Host, n int) {
	b.Helper()
	lab.Eventually(b, "the kernel holds the bans", func() bool { return held(host) >= n })
}
