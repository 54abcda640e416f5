package test

import (
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

// echoes reports whether a byte sent on conn comes back.
func echoes(t *testing.T, conn net.Conn, within time.Duration) bool {
	t.Helper()
	lab.Must(t, conn.SetDeadline(time.Now().Add(within)))
	_, err := conn.Write([]byte("?"))
	lab.Must(t, err)
	_, err = conn.Read(make([]byte, 1))
	if !os.IsTimeout(err) {
		lab.Must(t, err)
	}
	return err == nil
}

func TestADropCoversUDPOpenConnectionsAndDNAT(t *testing.T) {
	network, edge := newEdge(t)
	container := network.Host("172.17.0.2")
	abuserHost := network.Host(abuserAddr)
	container.Listen(":3000")
	edge.Run("sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
	equal(t, "loading the host's own rules", edge.Execute(`table ip docker {
		chain published { type nat hook prerouting priority dstnat; tcp dport 8080 dnat to 172.17.0.2:3000; }
		chain back { type nat hook postrouting priority srcnat; ip daddr 172.17.0.2 masquerade; }
	}`, "nft", "-f", "-").Stderr, "")
	othersRules := edge.Run("nft", "list", "table", "ip", "docker")

	listener := edge.Listen(":443")
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.Copy(conn, conn)
		}
	}()
	var quic net.PacketConn
	lab.Must(t, edge.Do(func() (err error) { quic, err = net.ListenPacket("udp", ":443"); return err }))
	defer quic.Close()
	go func() {
		for buffer := make([]byte, 1); ; {
			_, from, err := quic.ReadFrom(buffer)
			if err != nil {
				return
			}
			_, _ = quic.WriteTo(buffer, from)
		}
	}()
	conns := map[string]net.Conn{}
	for _, protocol := range []string{"tcp", "udp"} {
		conn, err := abuserHost.Dial(t.Context(), protocol, "", edge4+":443")
		lab.Must(t, err)
		defer conn.Close()
		conns[protocol] = conn
		equal(t, protocol+" answers before the ban", echoes(t, conn, lab.Timeout), true)
	}
	abuser := abuserHost.From(abuserAddr)
	abuser.AwaitPass(edge4 + ":8080")

	d := edge.Edgeban(nil)
	d.Run("ban", abuserAddr, "--port", "HTTPS, 8000-8100")
	for protocol, conn := range conns {
		equal(t, protocol+" answers after the ban", echoes(t, conn, 300*time.Millisecond), false)
	}
	abuser.AwaitDrop(edge4 + ":8080")
	abuser.AwaitPass(web4)
	equal(t, "another program's table", edge.Run("nft", "list", "table", "ip", "docker"), othersRules)
}

func TestAnIPv4BanCoversItsNAT64Form(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Edgeban(nil)
	d.Log(lab.AccessLines(30, "64:ff9b::"+abuserAddr, 429))
	d.AwaitBanned(abuserAddr)
	network.Client("64:ff9b::" + abuserAddr).AwaitDrop(web6)
	network.Client("64:ff9b::" + bystanderAddr).AwaitPass(web6)
	network.Client("2001:db8:7::" + abuserAddr).AwaitPass(web6)
}

func TestTheKernelFollowsTheLedger(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Edgeban(nil)
	abuser := network.Client(abuserAddr)
	pardoned := network.Client(bystanderAddr)
	d.Run("ban", abuserAddr, bystanderAddr, "2001:db8:5::/48")
	before := d.Bans()
	saved := edge.Run("nft", "list", "ruleset")

	d.Kill()
	edge.Run("nft", "flush", "ruleset") // as after a reboot
	abuser.AwaitPass(web4)
	equal(t, "bans after a kill", d.Start().Bans(), before)
	equal(t, "dropped once it is ready", abuser.Dropped(web4), true)

	d.Run("ban", bystanderAddr, "--for", "2h") // the longest ban is the one that is probed
	d.Run("unban", bystanderAddr)
	for i, sabotage := range []func() string{
		func() string {
			return "flush set inet edgeban " + regexp.MustCompile(`banned4_\w+`).FindString(edge.Run("nft", "list", "ruleset"))
		},
		func() string { return "flush ruleset" },
		func() string { return "flush table inet edgeban" },
		func() string { return "add table inet edgeban { flags dormant; }" },
		func() string { return "flush ruleset\n" + saved }, // a firewall restored from an old dump
	} {
		equal(t, "nft's complaint", edge.Execute(sabotage(), "nft", "-f", "-").Stderr, "")
		d.AwaitMetric("edgeban_firewall_repairs_total", i+1)
		abuser.AwaitDrop(web4)
		pardoned.AwaitPass(web4)
	}
	d.AwaitProblem(health.Repaired)

	d.Stop()
	equal(t, "dropped after a stop", abuser.Dropped(web4), true)
}

func TestALaterBanChangesTheKernelsTimeout(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Edgeban(nil)
	d.Run("ban", abuserAddr, "--for", "1m")
	d.Run("ban", abuserAddr, "--for", "3d")
	contains(t, edge.Run("nft", "list", "ruleset"), abuserAddr+" timeout 2d23h59m")
	d.Run("ban", abuserAddr, "--for", "forever")
	contains(t, edge.Run("nft", "list", "ruleset"), "{ "+abuserAddr+" }")
	d.Run("ban", abuserAddr, "--for", "1s")
	network.Client(abuserAddr).AwaitPass(web4)
}

func manyClients(n int) string {
	var list strings.Builder
	for i := range n {
		if i%5 == 0 {
			fmt.Fprintf(&list, "2001:db8:%x:%x::/64\n", 1+i>>16, i&0xffff)
		} else {
			fmt.Fprintf(&list, "198.%d.%d.%d\n", 18+i>>16, i>>8&0xff, i&0xff)
		}
	}
	return list.String()
}

// awaitElements waits, because listing a set while the kernel resizes it can miss elements.
func awaitElements(t testing.TB, host *lab.Host, want int) {
	t.Helper()
	element := regexp.MustCompile(`[0-9a-f.:]+ timeout \d`)
	lab.Eventually(t, fmt.Sprint("the kernel holds ", want, " bans"), func() bool {
		distinct := map[string]bool{}
		for _, found := range element.FindAllString(host.Run("nft", "list", "ruleset"), -1) {
			distinct[found] = true
		}
		return len(distinct) == want
	})
}

func TestAHundredThousandBansAreAllPresent(t *testing.T) {
	const n = 100_000
	_, edge := newEdge(t)
	d := edge.Edgeban(nil)
	equal(t, "complaints", edge.Execute(manyClients(n), d.Command("ban", "-")...).Stderr, "")
	awaitElements(t, edge, n)
	d.Kill()
	edge.Run("nft", "flush", "ruleset")
	equal(t, "bans after a kill", len(d.Start().Bans()), n)
	awaitElements(t, edge, n)
	d.Run("unban", "--all")
	awaitElements(t, edge, 0)
}
