package main

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/daemon"
)

// A console runs commands against a dry run of the daemon, which needs no privileges.
type console struct {
	t     *testing.T
	dir   string
	stdin string
}

func newConsole(t *testing.T) *console {
	c := &console{t: t, dir: t.TempDir()}
	c.write("edgeban.conf", fmt.Sprintf("[daemon]\nstate_dir = %s\n[listen]\ncontrol = %[1]s/c\nmetrics = off\n[clients]\nallow = 192.0.2.7\n", c.dir))
	c.write("jail.local", fmt.Sprintf("[DEFAULT]\nnginx_access_log = %s/access.log\nnginx_error_log = %[1]s/error.log\n", c.dir))
	c.write("limit.conf", "[tier free]\nrate = 1r/s\nquota = 100/d\n[tier gold]\n")
	return c
}

func (c *console) write(name, text string) {
	if err := os.WriteFile(filepath.Join(c.dir, name), []byte(text), 0o600); err != nil {
		c.t.Fatal(err)
	}
}

func (c *console) withDaemon() *console {
	cfg, err := config.Load(c.dir)
	if err != nil {
		c.t.Fatal(err)
	}
	stopped := make(chan error, 1)
	go func() {
		stopped <- daemon.Run(c.t.Context(), cfg, daemon.Options{DryRun: true, Log: slog.New(slog.DiscardHandler)})
	}()
	c.t.Cleanup(func() {
		if err := <-stopped; err != nil {
			c.t.Error(err)
		}
	})
	for deadline := time.Now().Add(30 * time.Second); !strings.HasPrefix(c.run("status"), "ok"); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatal("the daemon does not answer")
		}
	}
	return c
}

// run returns how the command ended, and then all that it printed, with single spaces.
func (c *console) run(line string) string {
	var output bytes.Buffer
	root := newRoot()
	root.SetArgs(append(strings.Fields(line), "-c", c.dir))
	root.SetIn(strings.NewReader(c.stdin))
	root.SetOut(&output)
	root.SetErr(&output)
	ending := "ok"
	if err := root.ExecuteContext(c.t.Context()); errors.As(err, new(failure)) {
		ending = "failed: " + err.Error()
	} else if err != nil {
		ending = "usage: " + err.Error()
	}
	return strings.Join(strings.Fields(ending+" "+output.String()), " ")
}

// expect takes a pattern for what run returns, in which * is any text.
func (c *console) expect(line, pattern string) {
	c.t.Helper()
	want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
	if got := c.run(line); !want.MatchString(got) {
		c.t.Errorf("%s:\n got %s\nwant %s", line, got, pattern)
	}
}

func TestWrongUsageIsFoundBeforeTheDaemonIsAsked(t *testing.T) {
	c := newConsole(t)
	for line, want := range map[string]string{
		"ban 203.0.113.999":                "usage: * is no address or prefix*",
		"ban 203.0.113.9 --for soon":       "usage: --for: *",
		"ban 203.0.113.9 --port 70000":     "usage: --port: *",
		"unban":                            "usage: give either addresses or --all",
		"unban 203.0.113.9 --all":          "usage: give either addresses or --all",
		"history --limit 0":                "usage: --limit must be at least 1",
		"history example.com":              "usage: * is no address or prefix*",
		"mode panic":                       "usage: invalid argument*",
		"key":                              "usage: say what to do: add, import, set, revoke, list",
		"init --route login":               "usage: --route takes a path*",
		"init --route /login --update":     "usage: --route writes nothing, so run --update by itself",
		"ban 203.0.113.9 --for 1h --force": "failed: the daemon is not running*",
	} {
		c.expect(line, want)
	}
}

func TestBansAreMadeExplainedAndLifted(t *testing.T) {
	c := newConsole(t).withDaemon()
	c.expect("ban 203.0.113.9 2001:db8::1 --for 2h --reason carding", "ok banned 203.0.113.9 on ports 80,443 until * banned 2001:db8::/64 on ports 80,443 until *")
	c.expect("ban 203.0.113.9 --for 1h", "ok banned 203.0.113.9 * this shortens the ban of 203.0.113.9*")
	c.expect("ban 192.0.2.7 127.0.0.2", "failed: 127.0.0.2 is never banned: it is loopback 192.0.2.7 is never banned: it is on the allowlist*")
	c.expect("ban 198.0.0.0/8", "failed: 198.0.0.0/8 is wider than /16*")
	c.expect("explain 2001:db8::2 --json", `ok {"client":"2001:db8::/64","banned":true,*"reason":"carding"*`)

	c.expect("ban 198.51.100.0/24", "ok banned *")
	c.expect("unban 198.51.100.1", "failed: 198.51.100.1 is still banned as a part of 198.51.100.0/24*")
	c.expect("allow 198.51.100.1 --for 1h", "ok exempted 198.51.100.1 until *")
	c.expect("explain 198.51.100.1 --json", `ok {"client":"198.51.100.1","banned":false,*`)
	c.expect("list --jail nginx-430", `failed: no jail named "nginx-430" runs: choose from manual, nginx-429*`)
	c.expect("unban 203.0.113.90", "ok 203.0.113.90 was not banned; its strikes and offences are cleared *")
	c.expect("unban --all", "ok unbanned *")
	c.expect("list --json", "ok")
	c.expect("history 203.0.113.9", "ok TIME * ban 203.0.113.9 2h * carding * ban 203.0.113.9 1h * unban 0.0.0.0/0 *")
}

func TestAListIsTakenWholeOrNotAtAll(t *testing.T) {
	c := newConsole(t).withDaemon()
	c.stdin = "203.0.113.1\n203.0.113.256\n"
	c.expect("ban -", "failed: line 2 of standard input: * nothing was changed")
	c.expect("list --json", "ok")

	c.stdin = "\uFEFF# as Windows saves it\r\n\r\n203.0.113.1, 203.0.113.2 ; two\r\n"
	for i := range 10 * maxShown {
		c.stdin += fmt.Sprintf("198.51.100.%d\r\n", i)
	}
	c.expect("ban -", "ok banned 198.51.100.0 * ... and 182 more *")
	c.expect("status --json", `ok *"bans":202,*`)
}

func TestKeysTiersAndTheModeAreChanged(t *testing.T) {
	c := newConsole(t).withDaemon()
	c.expect("key add acme --tier silver", "failed: there is no such tier: * choose from: free, gold")
	c.expect("key add acme --tier Free", "ok eb_* That is the key of acme*")
	c.stdin = "name;key;tier\nshop;0123456789abcdef;gold\nacme;fedcba9876543210;gold\n"
	c.expect("key import -", "failed: key number 2: there is a key named acme: * nothing was changed")
	c.expect("key revoke acme", "ok revoked acme*")
	c.expect("key import -", "ok imported 2 keys*")
	c.expect("key list", "ok NAME * acme free revoked * acme gold in use * shop gold in use *")

	c.expect("tier set free --burst 5 --quota 9/mo", "ok overrode free*")
	c.expect("tier list", "ok NAME RATE BURST QUOTA FROM free 1r/s 5 9/mo an override gold none 0 none limit.d")
	c.expect("tier reset free", "ok reset free*")
	c.expect("tier list", "ok * free 1r/s 0 100/d limit.d gold *")

	c.expect("mode observe --for 2w", "failed: a mode * lasts from a second to a week")
	c.expect("mode observe --for 10m", "ok the mode is observe until *")
	c.expect("status --check", "failed: the daemon has * nothing is enforced for another *")
	c.expect("mode normal", "ok the mode is normal*")
}

func TestARefusedReloadKeepsTheOldConfiguration(t *testing.T) {
	c := newConsole(t).withDaemon()
	c.write("limit.conf", "[tier free]\nrate = fast\n")
	c.expect("reload", "failed: *limit.conf:2: rate: * the old configuration keeps running")
	c.expect("tier list", "ok * free 1r/s * gold *")
	c.expect("status", "ok * problem: the last reload was refused*")
	c.write("limit.conf", "[tier free]\nrate = 5r/m\n")
	c.expect("reload", "ok *")
	c.expect("tier list", "ok NAME RATE BURST QUOTA FROM free 5r/m 0 none limit.d")
}
