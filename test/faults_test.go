package test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

// onlyNetAdmin leaves root with the one capability that the unit grants.
var onlyNetAdmin = []string{"setpriv", "--bounding-set=-all,+net_admin", "--inh-caps=-all"}

func TestAWrongReloadChangesNothingAndAGoodOneKeepsCounts(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(nil)
	d.Log(lab.AccessLines(20, abuserAddr, 429))
	d.AwaitMetric(`edgeban_strikes_total{jail="nginx-429"}`, 20)

	d.Configure(lab.Files{"jail.local": "[nginx-429]\nmaxretyr = 25\nbantime = soon"})
	fails(t, d.Try("reload"), 1, "jail.local:2", `did you mean "maxretry"`, "jail.local:3", "keeps running")
	d.AwaitProblem(health.Reload)

	d.Configure(lab.Files{"jail.local": "[nginx-429]\nmaxretry = 25"})
	d.Signal(syscall.SIGHUP)
	lab.Eventually(t, "the reload is done", func() bool { return strings.Contains(d.Output(), "msg=reloaded") })
	d.Log(lab.AccessLines(5, abuserAddr, 429))
	d.AwaitBanned(abuserAddr)
	equal(t, "the problem", d.Problem(health.Reload), "")
}

func TestWhatKeepsTheDaemonFromWorkingIsExplained(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Install(nil)
	fails(t, d.Try("status"), 1, "not running")
	fails(t, edge.Execute("", append([]string{"setpriv", "--bounding-set=-all", "--inh-caps=-all"}, d.Command("run")...)...), 1, "CAP_NET_ADMIN", "--dry-run")

	d.Log(lab.AccessLines(30, bystanderAddr, 429))
	lab.Must(t, os.Chmod(d.Path("access.log"), 0o200))
	d.Prefix = onlyNetAdmin
	contains(t, d.Start().AwaitProblem(health.LogUnreadable), "access.log", "group")
	fails(t, d.Try("run"), 1, "already running", "state_dir")
	socket, err := os.Stat(d.Path("control.sock"))
	lab.Must(t, err)
	equal(t, "the socket's mode", socket.Mode().Perm(), fs.FileMode(0o660))

	d.Log(lab.AccessLines(30, abuserAddr, 429))
	lab.Must(t, os.Chmod(d.Path("access.log"), 0o644))
	d.AwaitBanned(abuserAddr)
}

func TestALogInAnotherFormatIsReportedWithAFix(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(nil)
	d.Log(strings.Repeat(`[01/Jan/2026:00:00:00 +0000] - 429 429 - GET https a.example "/" [Client 203.0.113.9] [Length 1] [Gzip -] [Sent-to app] "`+"\x1b]0;x\a"+`" "-"`+"\n", 20))
	contains(t, d.AwaitProblem(health.LogUnparsed), "logformat = nginx-proxy-manager", `\x1b]0;x\a`)
	d.AwaitMetric("edgeban_log_unparsed_total", 20)
	if all := d.Output() + d.Run("status") + d.Run("check"); strings.ContainsAny(all, "\x1b\a") || strings.Count(d.Output(), "not understood") != 1 {
		t.Fatalf("want one escaped warning, got:\n%q", all)
	}
}

func TestOddLinesChangeNothing(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(nil)
	strike := lab.AccessLines(1, abuserAddr, 429)
	d.Log("\uFEFF" + strings.Repeat(strings.NewReplacer("\n", "\r\n\r\n", "curl", "\xff\xfe").Replace(strike), 29))
	for _, length := range []int{65 << 10, 3 << 20} {
		d.Log(strings.Repeat(strings.TrimSpace(lab.AccessLines(1, bystanderAddr, 429))+" ", length/len(strike)+1) + "\n")
	}
	d.Log(strike[:40])
	d.AwaitMetric("edgeban_log_lines_total", 31)
	d.Log(strike[40:])
	d.AwaitBanned(abuserAddr)
	d.AwaitMetric("edgeban_log_unparsed_total", 2)
	contains(t, d.AwaitProblem(health.LogUnparsed), "2 lines", "longer than 64 KiB")
	d.AwaitMetric(`edgeban_strikes_total{jail="nginx-429"}`, 30)
}

func TestADamagedStateIsSetAside(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Install(nil)
	noise := strings.Repeat("noise", 9000)
	lab.Write(t, d.Path("state/state.db"), noise)
	contains(t, d.Start().AwaitProblem(health.Store), "set aside")
	aside, err := filepath.Glob(d.Path("state/*damaged*"))
	lab.Must(t, err)
	equal(t, "the damaged file", lab.Read(t, aside[0]), noise)
	d.Run("ban", abuserAddr)
}

func TestAListOfAddressesIsTakenWholeOrNotAtAll(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(nil)
	fails(t, edge.Execute("203.0.113.1\n203.0.113.256\n", d.Command("ban", "-")...), 1, "line 2", "nothing was changed")
	d.AwaitBanned()
	edge.Execute("\uFEFF203.0.113.1\r\n\r\n# a comment\r\n203.0.113.2, ::FFFF:203.0.113.3 2001:DB8:1::5 ; why\r\n", d.Command("ban", "-")...)
	d.AwaitBanned("203.0.113.1", "203.0.113.2", "203.0.113.3", "2001:db8:1::/64")
}

func TestWrongUsageExitsWithTwo(t *testing.T) {
	t.Parallel()
	for _, args := range []string{"bna", "ban", "ban example.com", "ban 203.0.113.1 --for soon", "ban 203.0.113.1 --port 99999",
		"unban", "unban --all 203.0.113.1", "explain x", "replay", "list --nope", "test-filter nginx-429"} {
		fails(t, lab.Execute(t, "", append([]string{lab.Binary()}, strings.Fields(args)...)...), 2, "--help")
	}
}

func TestAChangeThatNeedsARestartStaysAProblem(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(nil)
	d.Configure(lab.Files{"edgeban.local": "[listen]\ngate = 127.0.0.1:9430"})
	for range 2 {
		contains(t, d.Try("reload").Stderr, "[listen] takes effect only after a restart")
	}
	contains(t, d.AwaitProblem(health.Reload), "[listen]", "restart")
	d.Stop()
	equal(t, "the problem", d.Start().Problem(health.Reload), "")
}

func TestAnUnbanInsideAWiderBanDoesNotSayUnbanned(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(nil)
	d.Run("ban", "203.0.113.0/24")
	result := d.Try("unban", abuserAddr)
	fails(t, result, 1, "still banned as a part of 203.0.113.0/24")
	equal(t, "the output", result.Stdout, "")
	contains(t, d.Run("unban", abuserAddr, "203.0.113.0/24"), "unbanned "+abuserAddr)
}
