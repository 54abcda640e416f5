package release

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

const (
	metricsAddr = "127.0.0.1:9429"
	gateAddr    = "127.0.0.1:8430"
	proxyURL    = "http://127.0.0.1:8429"
	// ignoredAddr is in ignoreip, so it can be refused any number of times without a ban.
	ignoredAddr = "203.0.113.99"
)

// busyConfig turns on all that has fields or metrics of its own. The log of [unread] does not exist, which is a problem to show.
var busyConfig = lab.Files{
	"edgeban.conf": `
[listen]
gate = 127.0.0.1:8430
proxy = 127.0.0.1:8429
[alerts]
webhook_url = http://127.0.0.1:8001/webhook
slack_url = http://127.0.0.1:8001/slack
alertmanager_url = http://127.0.0.1:8001
window = 5s
refused_floor = 1
`,
	"jail.local": `
[DEFAULT]
ignoreip = ` + ignoredAddr + `
[brief]
enabled = true
filter = teapot
logpath = DIR/access.log
maxretry = 2
bantime = 3s
[unread]
enabled = true
filter = teapot
logpath = DIR/missing.log
[watching]
enabled = true
filter = nginx-429
logpath = DIR/access.log
maxretry = 30
enforce = observe
[forgotten]
logpath = DIR/access.log
`,
	"filter.d/teapot.conf": "[Definition]\nstatus = 418\n",
	"secret":               "the-secret-of-the-site",
	"limit.d/all.conf": `
[DEFAULT]
upstream = http://127.0.0.1:8000
docs = https://example.com/limits
[tier gold]
rate = 10r/s
quota = 1000/d
[zone strict]
rate = 1r/m
[zone trial]
rate = 1r/m
dry_run = true
[route trial]
match = /trial
zones = trial
[route limited]
match = /limited
zones = strict
[route login]
match = POST /login
lockout = 1:1h
[route puzzle]
match = /puzzle
bot_user_agent = .
bot_challenge = true
[route captcha]
match = /captcha
bot_user_agent = .
bot_challenge = true
challenge = turnstile
challenge_site_key = public
challenge_secret_file = DIR/etc/secret
challenge_verify_url = http://127.0.0.1:8000/verify
`,
}

// A daemon is the lab's, but runs the binary of the release while that is recorded.
type daemon struct {
	*lab.Daemon
	t *testing.T
}

func startDaemon(t *testing.T, host *lab.Host) daemon {
	d := daemon{host.Install(busyConfig), t}
	d.Configure(host.Redis("6379").Settings())
	host.Serve("127.0.0.1:8000", lab.LoginApp)
	d.Process = host.Start(d.command("run")...)
	lab.Eventually(t, "edgeban runs, in step with Redis", func() bool {
		if !d.Running() {
			t.Fatal("edgeban did not start")
		}
		return strings.Contains(d.Output(), "msg=running") && d.Metric("edgeban_cluster_connected") == 1
	})
	return d
}

// command hides the machine's nginx from check.
func (d daemon) command(args ...string) []string {
	return slices.Concat([]string{"env", "PATH=" + os.DevNull, binary()}, args, []string{"-c", d.Path("etc")})
}

func (d daemon) run(args ...string) string {
	d.t.Helper()
	return d.Host.Run(d.command(args...)...)
}

// One daemon serves all three checks, since many metrics only show after the traffic that the fields need.
func TestJSONFieldsMetricsAndRoutesRemain(t *testing.T) {
	t.Parallel()
	host := lab.NewNetwork(t).Host("192.0.2.1")
	fields := &fieldList{t: t, found: list{}, alerts: map[string]int{}}
	host.Serve("127.0.0.1:8001", http.HandlerFunc(fields.receiveAlert))
	d := startDaemon(t, host)

	fields.raiseAlert(d)
	fields.addRefusals(d)
	fields.addBans(d)
	fields.addOtherCommands(d)
	fields.awaitResolvedAlert()
	fields.compare()
	metricsOf(d).compare(t, "metrics.txt")
	routesOf(d).compare(t, "routes.txt")
}
