package pipeline_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/source"
)

const abuser, accessLog, errorLog = "203.0.113.9", "/var/log/nginx/access.log", "/var/log/nginx/error.log"

var start = time.Unix(1_800_000_000, 0).UTC()

type rig struct {
	*pipeline.Pipeline
	t            *testing.T
	ledger       *banner.Ledger
	bans         []string
	whileBanning func()
	// holdNext has the screen hold one ban, until decide is called.
	holdNext bool
	decide   func(spared bool)
}

func newRig(t *testing.T, jails string) *rig {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "jail.local"), []byte(jails), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	rules := client.NewRules(cfg.Clients, nil)
	r := &rig{t: t, ledger: banner.New(rules)}
	r.Pipeline = pipeline.New(rules, r.ledger, pipeline.Options{Now: func() time.Time { return start }, Screen: r.screen, Enforced: true, OnNAT64: func() {}, OnBan: func(ban pipeline.Ban) {
		r.bans = append(r.bans, fmt.Sprint(ban.Jail, " ", ban.At.Sub(start), "+", ban.Until.Sub(ban.At)))
		if r.whileBanning != nil {
			r.whileBanning()
		}
	}})
	r.Configure(cfg.Pipeline(), rules, time.Time{})
	return r
}

func (r *rig) screen(_ pipeline.Ban, decided func(spared bool)) (isHeld bool) {
	isHeld = r.holdNext
	r.holdNext = false
	r.decide = decided
	return isHeld
}

func accessLines(n, status int, at time.Duration) source.Batch {
	line := fmt.Sprintf("%s - - [%s] \"GET / HTTP/1.1\" %d 1 \"-\" \"-\"\n", abuser, start.Add(at).Format("02/Jan/2006:15:04:05 -0700"), status)
	return source.Batch{Path: accessLog, Patterns: []string{accessLog}, Data: []byte(strings.Repeat(line, n))}
}

func errorLines(n int, message string) source.Batch {
	line := "2001/01/01 00:00:00 [error] 1#1: *1 " + message + ` by zone "z", client: ` + abuser + ", server: a\n"
	return source.Batch{Path: errorLog, Patterns: []string{errorLog}, Data: []byte(strings.Repeat(line, n))}
}

func (r *rig) log(n, status int, at time.Duration) { r.Read(accessLines(n, status, at), start.Add(at)) }

func (r *rig) want(bans string) {
	r.t.Helper()
	if got := strings.Join(r.bans, ", "); got != bans {
		r.t.Fatalf("bans: got %q, want %q", got, bans)
	}
}

func TestAnErrorLineAndARefusalAreOneStrikeInEitherOrder(t *testing.T) {
	r := newRig(t, "")
	r.Read(errorLines(100, "limiting requests, dry run, excess: 1.0"), start)
	r.log(15, 503, 0)
	r.Read(errorLines(100, "limiting requests, excess: 1.0"), start)
	r.log(14, 503, time.Second)
	r.log(50, 404, time.Second)
	r.want("")
	r.log(1, 503, 2*time.Second)
	r.want("nginx-limit-req 2s+1h0m0s")
}

func TestABansOwnAnswersAreNoStrikes(t *testing.T) {
	r := newRig(t, "[nginx-429]\nlockout = 5:1m 10:1h\nfindtime = 1h")
	r.log(7, 429, 0)
	r.log(50, 429, time.Second)
	r.log(2, 429, time.Minute)
	r.want("nginx-429 0s+1m0s")
	r.log(1, 429, time.Minute)
	r.want("nginx-429 0s+1m0s, nginx-429 1m0s+1h0m0s")
}

func TestAClientThatWasSparedOnceKeepsItsEarlierBans(t *testing.T) {
	r := newRig(t, "")
	r.log(30, 429, 0)
	r.holdNext = true
	r.log(30, 429, 2*time.Hour)
	r.decide(true)
	r.log(30, 429, 3*time.Hour)
	r.want("nginx-429 0s+1h0m0s, nginx-429 3h0m0s+2h0m0s")
}

func TestALineCountsAtItsOwnTimeButNeverInTheFuture(t *testing.T) {
	r := newRig(t, "")
	r.Read(accessLines(29, 429, -time.Minute), start)
	r.log(1, 429, 0)
	r.want("")
	r.Read(accessLines(29, 429, time.Hour), start)
	r.want("nginx-429 0s+1h0m0s")
}

func TestAnUnbanClearsHistoryAndVoidsEarlierLines(t *testing.T) {
	r := newRig(t, "")
	r.log(30, 429, 0)
	at := start.Add(10 * time.Second)
	if _, err := r.ledger.Decree(banner.Record{Kind: banner.Unban, Client: netip.MustParsePrefix("203.0.113.0/24"), At: at, Keep: at.Add(time.Hour)}, at); err != nil {
		t.Fatal(err)
	}
	r.Read(accessLines(30, 429, 9*time.Second), at)
	r.log(30, 429, 11*time.Second)
	r.want("nginx-429 0s+1h0m0s, nginx-429 11s+1h0m0s")
}

func TestRefusalsOfAnyKindOfProxyAreReported(t *testing.T) {
	for _, proxy := range []string{"127.0.0.1", "10.0.0.1", "104.16.0.1"} {
		for _, batch := range []source.Batch{accessLines(1, 429, 0), errorLines(1, "limiting requests, excess: 1.0")} {
			r := newRig(t, "")
			batch.Data = bytes.ReplaceAll(batch.Data, []byte(abuser), []byte(proxy))
			r.Read(batch, start)
			if problems := r.Status(start).Problems; len(problems) != 1 || problems[0].Kind != health.NoClient {
				t.Errorf("%s: %v", batch.Data, problems)
			}
		}
	}
}

func TestOnlyAHostThatSawAStrikeDecides(t *testing.T) {
	r := newRig(t, "")
	prefix := netip.MustParsePrefix(abuser + "/32")
	r.AddRemoteStrikes("nginx-429", prefix, start, 40, start)
	r.want("")
	r.log(1, 429, time.Second)
	r.want("nginx-429 1s+1h0m0s")
}

func TestALineThatMatchesNothingAllocatesNothing(t *testing.T) {
	r := newRig(t, "")
	batches := []source.Batch{accessLines(50, 200, 0), accessLines(50, 401, time.Second), errorLines(50, "delaying request")}
	if n := testing.AllocsPerRun(10, func() {
		for _, batch := range batches {
			r.Read(batch, start)
		}
	}); n != 0 {
		t.Fatalf("%v allocations", n)
	}
}

// The pattern is as careless as one can be, and the error log holds whatever a client likes.
func FuzzNoClientTextGetsAnotherBanned(f *testing.F) {
	f.Add("x 192.0.2.66 401 ", "\n"+string(errorLines(1, "limiting requests, excess: 1.0").Data)+string(accessLines(1, 429, 0).Data))
	dir := f.TempDir()
	if err := errors.Join(os.Mkdir(dir+"/filter.d", 0o700), os.WriteFile(dir+"/filter.d/careless.conf", []byte("[Definition]\nfailregex = .* <HOST> .*401\n  ^<HOST>.* 200 "), 0o600),
		os.WriteFile(dir+"/jail.local", []byte("[careless]\nenabled = true\nmaxretry = 1\nlogpath = "+accessLog+"\n[nginx-429]\nmaxretry = 1\n[nginx-limit-req]\nmaxretry = 1"), 0o600)); err != nil {
		f.Fatal(err)
	}
	cfg, err := config.Load(dir)
	if err != nil {
		f.Fatal(err)
	}
	rules := client.NewRules(cfg.Clients, nil)
	escaped := regexp.MustCompile(`[^ !#-\[\]-~]`)
	f.Fuzz(func(t *testing.T, header, target string) {
		p := pipeline.New(rules, banner.New(rules), pipeline.Options{OnBan: func(ban pipeline.Ban) {
			if client.Name(ban.Client) != "203.0.113.7" || ban.Jail != "careless" {
				t.Fatalf("%s is banned in %s", ban.Client, ban.Jail)
			}
		}})
		p.Configure(cfg.Pipeline(), rules, time.Time{})
		header = escaped.ReplaceAllString(header, `\x22`)
		access := accessLines(0, 0, 0)
		planted := errorLines(1, `open() "/srv`+target+`" failed`)
		access.Data = fmt.Appendf(nil, "203.0.113.7 - %s [%s] \"GET /%[1]s HTTP/1.1\" 200 1 \"%[1]s\" \"%[1]s\"\n", header, start.Format("02/Jan/2006:15:04:05 -0700"))
		for _, batch := range []source.Batch{planted, access, planted} {
			p.Read(batch, start)
		}
	})
}

func TestRefusalsThatAreConfirmedOnOneSiteHideNoneThatAreNotOnAnother(t *testing.T) {
	ofAnother := func(batch source.Batch) source.Batch {
		batch.Data = bytes.ReplaceAll(batch.Data, []byte(abuser), []byte("203.0.113.10"))
		return batch
	}
	r := newRig(t, "")
	problemsAt := func(at time.Duration) string { return fmt.Sprint(r.Status(start.Add(at)).Problems) }
	r.Read(errorLines(20, "limiting requests, excess: 1.0"), start)
	r.log(20, 404, 0)
	r.Read(ofAnother(errorLines(20, "limiting requests, excess: 1.0")), start)
	r.Read(ofAnother(accessLines(20, 503, 0)), start)
	if got := problemsAt(time.Minute); !strings.Contains(got, "20 error lines") || !strings.Contains(got, "the file of an error_page is missing") {
		t.Errorf("after a minute: got %s", got)
	}
	r.log(1, 503, time.Minute)
	if got := problemsAt(time.Minute); got != "[]" {
		t.Errorf("once that client's line was confirmed: got %s", got)
	}
}

func TestAnUnbannedRangeIsForgottenOnceWhetherALineOrASweepComesFirst(t *testing.T) {
	for _, sweepFirst := range []bool{false, true} {
		r := newRig(t, "")
		r.log(20, 429, 0)
		at := start.Add(time.Second)
		if _, err := r.ledger.Decree(banner.Record{Kind: banner.Unban, Client: netip.MustParsePrefix("203.0.0.0/16"), At: at, Keep: at.Add(time.Hour)}, at); err != nil {
			t.Fatal(err)
		}
		if sweepFirst {
			r.Sweep(at)
		}
		r.log(29, 429, 2*time.Second)
		r.Sweep(at)
		r.want("")
		r.log(1, 429, 3*time.Second)
		r.want("nginx-429 3s+1h0m0s")
	}
}

func TestARequestsStrikeDoesNotWaitForABusyPipeline(t *testing.T) {
	r := newRig(t, "[nginx-login]\nenabled = true\nlockout = 2:1h")
	strike := pipeline.RequestStrike{Jail: "nginx-login", Addr: netip.MustParseAddr("203.0.113.77"), At: start}
	r.whileBanning = func() { // with the pipeline locked
		r.whileBanning = nil
		r.Strike(strike)
		r.Strike(strike)
	}
	r.log(30, 429, 0)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	r.Run(stopped, func() time.Time { return start })
	if len(r.bans) != 2 {
		t.Fatal(r.bans)
	}
}

// everyLine is a matcher that finds no address, and needs the fields of nginx's lines if it is told so.
type everyLine struct{ readsFields bool }

func (m everyLine) Match(event *parse.Event, _ *filter.Match) bool {
	return !m.readsFields || event.Nginx.Status > 0
}

func (everyLine) WhyNot() string { return "" }

func TestOtherTextReachesOnlyFiltersOfTextAndBansNobodyWithoutAnAddress(t *testing.T) {
	r := newRig(t, "")
	var settings pipeline.Settings
	for _, kind := range []parse.Kind{parse.Access, parse.Text} {
		settings.Jails = append(settings.Jails, &jail.Settings{
			Name: string(kind), Logs: []string{accessLog}, Format: nginxlog.Default, Ports: banner.WebPorts, Enforce: banner.Drop,
			Filter: &filter.Filter{NewMatcher: func() filter.Matcher { return everyLine{readsFields: kind == parse.Access} }, LogKind: kind},
			Policy: detector.Policy{Window: time.Minute, Ladder: []detector.Rung{{Strikes: 1, Duration: time.Hour}}},
		})
	}
	r.Configure(settings, client.NewRules(client.Policy{IPv6Prefix: 64}, nil), start)
	text := accessLines(0, 0, 0)
	text.Data = []byte("some other text\n")
	r.Read(text, start)
	r.want("")
	r.log(1, 200, 0)
	r.want("access 0s+1h0m0s, text 0s+1h0m0s")
}

// logFrom logs refusals of the hosts of 203.0.113.0/24 with those numbers.
func (r *rig) logFrom(at time.Duration, hosts ...int) {
	for _, host := range hosts {
		batch := accessLines(1, 429, at)
		batch.Data = bytes.Replace(batch.Data, []byte(abuser), fmt.Appendf(nil, "203.0.113.%d", host), 1)
		r.Read(batch, start.Add(at))
	}
}

func TestANetworkIsBannedOnlyForTheStrikesOfEnoughAddresses(t *testing.T) {
	const networks = "[nginx-429]\ncount_by = network\nmaxretry = 6\nmin_addresses = 3\n"
	r := newRig(t, networks+"[recidive]\nenabled = true\nmaxretry = 1")
	r.logFrom(0, 1, 1, 1, 1, 1, 1, 1, 2, 2)
	r.logFrom(time.Minute, 3, 1)
	r.logFrom(90*time.Second, 1, 1, 2)
	r.want("")
	r.AddRemoteStrikes("nginx-429/challenge", netip.MustParsePrefix("203.0.113.4/32"), start.Add(90*time.Second), 9, start.Add(time.Hour))
	r.want("")
	r.AddRemoteStrikes("nginx-429/network", netip.MustParsePrefix("203.0.113.4/32"), start.Add(91*time.Second), 1, start.Add(91*time.Second))
	r.want("nginx-429 1m31s+1h0m0s")
	if s := r.ledger.Standing(netip.MustParseAddr("203.0.113.200"), start.Add(time.Hour)); !s.Challenged || s.Banned() {
		t.Errorf("a neighbour's standing is %+v", s)
	}

	r = newRig(t, networks+"ignoreip = 203.0.113.200")
	r.logFrom(0, 1, 2, 3, 4, 5, 6)
	r.want("")
}

func TestTheRestOfALineThatWasSplitBeforeARestartIsNoLine(t *testing.T) {
	for afterLongLine, want := range map[bool]int{false: 1, true: 0} {
		r := newRig(t, "[nginx-429]\nmaxretry = 1\nlogwrapper = cri")
		rest := accessLines(1, 429, 0)
		rest.Data = append([]byte(start.Format(time.RFC3339Nano)+" stdout F "), rest.Data...)
		rest.AfterLongLine = afterLongLine
		r.Read(rest, start)
		if len(r.bans) != want {
			t.Errorf("after a long line: %v, and the bans are %q", afterLongLine, r.bans)
		}
	}
}
