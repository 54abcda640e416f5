package test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

// A flood writes a bystander's traffic to a log, and 40 times a second the strikes of a new abuser.
type flood struct {
	stop func()
	// offset is that of the host's clock.
	offset atomic.Int64

	mu      sync.Mutex
	abusers []string
}

func startFlood(t *testing.T, log, first string) *flood {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	f := &flood{}
	var writer sync.WaitGroup
	writer.Go(func() {
		for addr := netip.MustParseAddr(first); ctx.Err() == nil; time.Sleep(25 * time.Millisecond) {
			file, err := os.OpenFile(log, os.O_APPEND|os.O_WRONLY, 0)
			if err != nil {
				continue // the test has taken it away
			}
			now := time.Now().Add(time.Duration(f.offset.Load()))
			_, err = file.WriteString(lab.AccessLinesAt(now, 100, bystanderAddr, 200) + lab.AccessLinesAt(now, 30, addr.String(), 429))
			if errors.Join(err, file.Close()) == nil {
				f.mu.Lock()
				f.abusers = append(f.abusers, addr.String())
				addr = addr.Next()
				f.mu.Unlock()
			}
		}
	})
	f.stop = func() { cancel(); writer.Wait() }
	t.Cleanup(f.stop)
	return f
}

func (f *flood) written() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.abusers)
}

// awaitMore returns an abuser who comes after the call.
func (f *flood) awaitMore(t *testing.T, n int) string {
	before := len(f.written())
	lab.Eventually(t, "the flood goes on", func() bool { return len(f.written()) > before+n })
	return f.written()[before+n]
}

func missing(from, wanted []string) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(addr string) bool { _, found := slices.BinarySearch(from, addr); return found })
}

func awaitInKernel(t *testing.T, host *lab.Host, addrs ...string) {
	t.Helper()
	lab.Eventually(t, "the kernel of "+host.Addr+" holds every ban", func() bool {
		return len(missing(slices.Sorted(strings.FieldsSeq(host.Run("nft", "list ruleset"))), addrs)) == 0
	})
}

func TestAHundredKillsLoseNoBan(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(nil)
	f := startFlood(t, d.Path("access.log"), "198.18.0.1")
	random := rand.New(rand.NewPCG(5, 6))
	byHand := netip.MustParseAddr("198.19.0.0")
	var owed []string
	for round := range 100 {
		if round%20 == 0 {
			owed = append(owed, d.Banned()...)
			time.Sleep(time.Second)
		}
		var operator sync.WaitGroup
		operator.Go(func() {
			for range 50 {
				byHand = byHand.Next()
				outcome, err := control.Ban.Call(t.Context(), d.Path("control.sock"), control.BanRequest{Clients: []string{byHand.String()}, For: time.Hour})
				if err != nil || len(outcome.Failures) > 0 {
					return
				}
				owed = append(owed, byHand.String())
			}
		})
		time.Sleep(time.Duration(random.Int64N(int64(80 * time.Millisecond))))
		d.Kill()
		operator.Wait()
		if round%4 == 1 { // and once more while it starts
			starting := edge.Start(d.Command("run")...)
			time.Sleep(time.Duration(random.Int64N(int64(60 * time.Millisecond))))
			starting.Kill()
		}
		d.Start()
		equal(t, fmt.Sprint("bans lost in round ", round), len(missing(d.Banned(), owed)), 0)
		equal(t, "damage", strings.Contains(d.Output(), "problem=store"), false)
	}
	f.stop()
	equal(t, "there were confirmed bans", len(owed) > 100, true)
	awaitInKernel(t, edge, append(owed, f.written()...)...)
}

func TestBanningGoesOnWithAFullDisk(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Install(nil)
	lab.Must(t, os.Mkdir(d.Path("state"), 0o755))
	lab.Must(t, unix.Mount("tmpfs", d.Path("state"), "tmpfs", 0, "size=16m"))
	t.Cleanup(func() { lab.Must(t, unix.Unmount(d.Path("state"), unix.MNT_DETACH)) })
	f := startFlood(t, d.Start().Path("access.log"), "198.18.0.1")
	equal(t, "the disk is full", errors.Is(os.WriteFile(d.Path("state/filler"), make([]byte, 17<<20), 0o600), unix.ENOSPC), true)
	contains(t, d.AwaitProblem(health.Store), "banning goes on", "no space left")
	network.Client(f.awaitMore(t, 1)).AwaitDrop(web4)
	fails(t, d.Try("ban", abuserAddr), 1, "would not survive a restart")
	network.Client(abuserAddr).AwaitDrop(web4)
	d.Kill()
	d.Start().AwaitProblem(health.Store)
	network.Client(f.awaitMore(t, 1)).AwaitDrop(web4)

	lab.Must(t, os.Remove(d.Path("state/filler")))
	lab.Eventually(t, "it writes again", func() bool { return d.Problem(health.Store) == "" })
	f.stop()
	d.AwaitBanned(f.written()...)
	d.Stop()
	lab.Write(t, d.Path("access.log"), "")
	d.Start().AwaitBanned(f.written()...)
}

func TestTheKernelAndTheJailsFollowAClockThatIsStepped(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Install(nil)
	d.SetClock(0)
	f := startFlood(t, d.Start().Path("access.log"), "198.18.0.1")
	short := network.Client(abuserAddr)
	long := network.Client(thirdAddr)
	d.Run("ban", abuserAddr, "--for", "30m")
	d.Run("ban", thirdAddr, "--for", "3h")
	step := func(offset time.Duration, want string) {
		d.SetClock(offset)
		f.offset.Store(int64(offset))
		lab.Eventually(t, "the step is reported", func() bool { return strings.Contains(d.Problem(health.Clock), want) })
		network.Client(f.awaitMore(t, 1)).AwaitDrop(web4)
		long.AwaitDrop(web4)
	}
	step(time.Hour, "by 1h0m0s")
	short.AwaitPass(web4)
	const returner = "203.0.113.12"
	d.Log(lab.AccessLinesAt(time.Now().Add(time.Hour), 20, returner, 429))
	lab.Eventually(t, "the strikes are counted", func() bool { return strings.Contains(d.Run("explain", returner), "20 of 30") })

	d.Run("unban", "203.0.113.14")
	step(0, "by -1h0m0s")
	d.Log(lab.AccessLines(30, "203.0.113.14", 429))
	network.Client("203.0.113.14").AwaitDrop(web4)
	d.Log(lab.AccessLines(30, returner, 429))
	network.Client(returner).AwaitDrop(web4)
	d.Run("ban", "203.0.113.13", "--for", "1s")
	network.Client("203.0.113.13").AwaitPass(web4)
	d.Run("unban", thirdAddr)
	long.AwaitPass(web4)
	equal(t, "the bystander was ever banned", strings.Contains(d.Output(), "client="+bystanderAddr), false)
	equal(t, "the bystander is dropped", network.Client(bystanderAddr).Dropped(web4), false)
}

func TestBansComeBackFromAFirewallThatIsFlushedAndReloadedInALoop(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Edgeban(nil)
	bystander := network.Client(bystanderAddr)
	d.Run("ban", thirdAddr)
	lab.Write(t, d.Path("saved.nft"), "flush ruleset\n"+edge.Run("nft", "list ruleset"))
	d.Run("unban", thirdAddr)
	f := startFlood(t, d.Path("access.log"), "198.18.0.1")
	random := rand.New(rand.NewPCG(7, 8))
	for round := range 41 {
		edge.Execute("", [][]string{{"nft", "-f", d.Path("saved.nft")}, {"nft", "flush ruleset"}, {"nft", "flush table inet edgeban"}, {"nft", "delete table inet edgeban"}}[round%4]...)
		time.Sleep(time.Duration(random.Int64N(int64(200 * time.Millisecond))))
		bystander.AwaitPass(web4)
	}
	f.stop()
	awaitInKernel(t, edge, f.written()...)
	network.Client(f.written()[0]).AwaitDrop(web4)
	network.Client(thirdAddr).AwaitPass(web4)
	d.AwaitProblem(health.Repaired)
}

func TestFloodsOnTwoHostsConvergeWhileRedisRestartsHangsAndVanishes(t *testing.T) {
	network, redis := newRedis(t)
	hosts := newFleet(network, 2, redis.Settings()).awaitConnected()
	floods := []*flood{startFlood(t, hosts[0].Path("access.log"), "198.18.0.1"), startFlood(t, hosts[1].Path("access.log"), "198.19.0.1")}
	for _, fault := range [][2]func(){
		{func() { redis.Kill() }, func() { redis.Start() }}, {func() { redis.Pause() }, func() { redis.Resume() }}, {hosts[0].Host.Unplug, hosts[0].Host.Replug},
	} {
		fault[0]()
		hosts[0].AwaitProblem(health.Alone)
		awaitInKernel(t, hosts[0].Host, floods[0].awaitMore(t, 5))
		fault[1]()
		hosts.awaitConnected()
	}
	floods[0].stop()
	floods[1].stop()
	all := append(floods[0].written(), floods[1].written()...)
	hosts.awaitBanned(all...)
	awaitInKernel(t, hosts[1].Host, all...)
}

func TestReloadsInALoopLoseNoStrikeAndNoRequest(t *testing.T) {
	network, edge := newEdge(t)
	edge.Serve(appAddr, mirror)
	d := edge.Edgeban(proxying("[zone few]\nrate = 1r/h\nburst = 49\n[route default]\nzones = few"))
	f := startFlood(t, d.Path("access.log"), "198.18.0.1")
	visitor := network.Client(thirdAddr)
	answers := ""
	for round := range 60 {
		d.Configure(lab.Files{"edgeban.local": fmt.Sprint("[clients]\nallow = 203.0.114.", round), "jail.local": []string{"", "[nginx-404]\nenabled = true\nlogpath = DIR/access.log", "[wrong"}[round%3]})
		d.Signal(unix.SIGHUP)
		answers += fleet{d}.statuses(visitor, 1, "/") + " "
		equal(t, "the reload is refused", d.Try("reload").Status == 1, round%3 == 2)
	}
	f.stop()
	equal(t, "the answers", answers, strings.Repeat("200 ", 50)+strings.Repeat("429 ", 10))
	d.AwaitMetric(`edgeban_strikes_total{jail="nginx-429"}`, 30*len(f.written()))
	awaitInKernel(t, edge, f.written()...)
}

func TestALogFolderIsRemovedAndMadeAgain(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Install(lab.Files{"jail.local": "[nginx-429]\nlogpath = DIR/logs/site.log"})
	lab.Write(t, d.Path("logs/site.log"), "")
	f := startFlood(t, d.Start().Path("logs/site.log"), "198.18.0.1")
	for round := range 5 {
		awaitInKernel(t, edge, f.awaitMore(t, 10))
		lab.Must(t, os.RemoveAll(d.Path("logs")))
		if round == 0 {
			d.AwaitProblem(health.LogMissing)
		}
		lab.Write(t, d.Path("logs/site.log"), "")
	}
	f.awaitMore(t, 10)
	f.stop()
	d.AwaitBanned(f.written()...)
	equal(t, "the problem", d.Problem(health.LogMissing), "")
}
