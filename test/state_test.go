package test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

func TestManySetsOfPortsCanBeStartedFrom(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(nil)
	addrs := lab.Addrs("198.18.0.1", 200)
	for i, addr := range addrs {
		_, err := control.Ban.Call(t.Context(), d.Path("control.sock"), control.BanRequest{Clients: []string{addr}, For: time.Hour, Ports: fmt.Sprint(1000 + i)})
		lab.Must(t, err)
	}
	everyOther := func(first int) (ports string) {
		for i := range 64 {
			ports += fmt.Sprint(first+2*i, " ")
		}
		return ports
	}
	for i := range 12 {
		d.Run("ban", abuserAddr, "--port", everyOther(2000+200*i))
	}
	fails(t, d.Try("ban", abuserAddr, "--port", everyOther(9000)), 1, "more than 1000 ports")
	d.Stop()
	equal(t, "the bans", len(d.Start().Bans()), len(addrs)+12)
	equal(t, "the sets", strings.Count(edge.Run("nft", "list ruleset"), "set banned4"), len(addrs)+12)
	d.AwaitMetric("edgeban_firewall_errors_total", 0)
}

func TestBansThatADamagedStateLostAreTakenFromTheKernel(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Edgeban(nil)
	d.Run("ban", "203.0.113.0/24", "--for", "2h")
	d.Run("allow", bystanderAddr, "--for", "1h")
	d.Run("ban", "2001:db8:5::/48", "--for", "forever", "--port", "all")
	d.Run("ban", "198.51.100.7", "--port", "22,8000-8100")
	before := d.Bans()
	d.Stop()
	lab.Write(t, d.Path("state/state.db"), strings.Repeat("noise", 9000))

	contains(t, d.Start().AwaitProblem(health.Store), "4 bans and exemptions that only the kernel still held")
	d.Stop()
	after := d.Start().Bans()
	equal(t, "the bans", len(after), len(before))
	for i, ban := range before {
		equal(t, "a ban", fmt.Sprint(after[i].Client, after[i].Ports, after[i].Until == nil), fmt.Sprint(ban.Client, ban.Ports, ban.Until == nil))
		if ban.Until != nil && after[i].Until.Sub(*ban.Until).Abs() > 2*time.Second {
			t.Errorf("%s ends at %v, not %v", ban.Client, after[i].Until, ban.Until)
		}
	}
	abuser := network.Client(abuserAddr)
	abuser.AwaitDrop(web4)
	network.Client(bystanderAddr).AwaitPass(web4)
	d.Run("unban", "203.0.113.0/24")
	abuser.AwaitPass(web4)
}

func TestOneDamagedPageLeavesTheOtherBansAsTheyWere(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(nil)
	edge.Execute(manyClients(3000), d.Command("ban", "-", "--reason", "mine")...)
	d.Stop()
	state := []byte(lab.Read(t, d.Path("state/state.db")))
	// Outdated copies of the page may lie about too.
	packed := []byte{0x0a, 198, 18, 5, 221, 32}
	for at := bytes.Index(state, packed); at >= 0; at = bytes.Index(state, packed) {
		clear(state[at-at%os.Getpagesize():][:os.Getpagesize()])
	}
	lab.Write(t, d.Path("state/state.db"), string(state))
	d.Start().AwaitProblem(health.Store)
	kept := len(d.Bans("--jail", "manual"))
	recovered := len(d.Bans("--jail", "recovered"))
	if kept+recovered != 3000 || recovered > 100 {
		t.Fatalf("%d bans were kept, and %d recovered", kept, recovered)
	}
}

func TestAStateThatIsRemovedIsStoredAnew(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(nil)
	d.Run("ban", abuserAddr)
	lab.Must(t, os.RemoveAll(d.Path("state")))
	d.Run("ban", thirdAddr)
	contains(t, d.AwaitProblem(health.Store), "stored anew")
	fails(t, d.Try("run"), 1, "already running", "state_dir")
	d.Kill()
	d.Start().AwaitBanned(abuserAddr, thirdAddr)
	equal(t, "the history", strings.Count(d.Run("history", "--json"), "\n"), 2)
}

func TestAnOrderThatIsCutShortLeavesBansAndHistoryInStep(t *testing.T) {
	const n = 300_000
	for signal, words := range map[syscall.Signal]string{syscall.SIGKILL: "a part of it may be done", syscall.SIGTERM: "run the same command again"} {
		t.Run(signal.String(), func(t *testing.T) {
			_, edge := newEdge(t)
			d := edge.Edgeban(nil)
			result := make(chan lab.Result, 1)
			go func() { result <- edge.Execute(manyClients(n), d.Command("ban", "-")...) }()
			lab.Eventually(t, "the order is under way", func() bool { return strings.Count(d.Output(), "took a batch") > 3 })
			d.Signal(signal)
			fails(t, <-result, 1, words)
			lab.Eventually(t, "the daemon has ended", func() bool { return !d.Running() })

			bans := d.Start().Status().Bans
			events, err := control.History.Call(t.Context(), d.Path("control.sock"), control.HistoryRequest{Most: n})
			lab.Must(t, err)
			if bans == 0 || bans == n || len(events) != bans {
				t.Fatalf("%d bans, and %d in the history", bans, len(events))
			}
		})
	}
}

func TestAStateThatIsOverwrittenIsStoredAnew(t *testing.T) {
	for _, script := range []string{": > state.db", "cp backup.db state.db", "mv backup.db state.db"} {
		t.Run(script, func(t *testing.T) {
			_, edge := newEdge(t)
			d := edge.Edgeban(nil)
			edge.Run("cp", d.Path("state/state.db"), d.Path("state/backup.db"))
			d.Run("ban", abuserAddr)
			d.Run("mode", "attack", "--for", "1h")
			edge.Run("sh", "-c", "cd "+d.Path("state")+" && "+script)
			d.Run("history")
			d.Run("ban", thirdAddr)
			contains(t, d.AwaitProblem(health.Store), "stored anew")
			d.Stop()
			d.Start().AwaitBanned(abuserAddr, thirdAddr)
			equal(t, "the mode and the problem", string(d.Status().Mode)+d.Problem(health.Store), "attack")
		})
	}
}
