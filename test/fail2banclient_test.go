package test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/test/lab"
)

const twoJails = `[DEFAULT]
banaction = nftables
maxretry = 3
bantime = 1h
[sshd]
enabled = false
[web]
enabled = true
filter =
port = http
logpath = DIR/app.log
failregex = ^\s*web refused <ADDR>$
[ftp]
enabled = true
filter =
port = ftp
bantime = -1
logpath = DIR/app.log
failregex = ^\s*ftp refused <ADDR>$
`

func TestFail2banClientAnswersAsTheRealOne(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Install(nil)
	lab.Must(t, os.Remove(d.Path("etc/jail.d/00-lab.conf")))
	lab.Must(t, os.CopyFS(d.Path("etc"), os.DirFS(fail2banDir)))
	d.Configure(lab.Files{
		"jail.d/zz.local": twoJails,
		"fail2ban.local":  "[Definition]\nlogtarget = STDERR\nsocket = DIR/sock\npidfile = DIR/pid\ndbfile = DIR/db\nallowipv6 = yes\n",
	})
	lab.Write(t, d.Path("app.log"), "")
	lab.Must(t, os.Symlink(lab.Binary(), d.Path("fail2ban-client")))
	other := network.Host("192.0.2.2")
	other.Start("fail2ban-server", "-f", "-c", d.Path("etc"), "start").AwaitOutput("Server ready")
	d.Start()
	ask := func(host *lab.Host, client, question string) lab.Result {
		result := host.Execute("", append([]string{client, "-c", d.Path("etc")}, strings.Fields(question)...)...)
		return lab.Result{Stdout: result.Stdout, Status: result.Status}
	}
	compare := func(questions ...string) {
		t.Helper()
		for _, question := range questions {
			equal(t, question, ask(edge, d.Path("fail2ban-client"), question), ask(other, "/usr/bin/fail2ban-client", question))
		}
	}
	compare("ping", "status web", "banned", "get web banip")

	stamp := time.Now().Format(time.Stamp)
	lab.Append(t, d.Path("app.log"), strings.Repeat(stamp+" web refused "+abuserAddr+"\n", 3)+stamp+" web refused "+bystanderAddr+"\n")
	d.AwaitBanned(abuserAddr)
	lab.Eventually(t, "fail2ban bans", func() bool {
		return strings.Contains(ask(other, "/usr/bin/fail2ban-client", "status web").Stdout, abuserAddr)
	})
	compare("status", "status web", "status nope", "get web bantime", "get ftp bantime", "get web findtime", "get web maxretry",
		"set ftp banip "+abuserAddr+" "+thirdAddr, "set ftp banip "+thirdAddr, "set nope banip "+thirdAddr, "get ftp banip", "get ftp banip ,", "status ftp",
		"banned", "banned "+abuserAddr+" "+bystanderAddr, "get web banned "+abuserAddr, "get web banned "+abuserAddr+" "+thirdAddr,
		"set web unbanip "+abuserAddr, "set web unbanip "+abuserAddr, "banned "+abuserAddr, "reload", "reload web")
	equal(t, "the ban by the other jail stays", network.Client(abuserAddr).Dropped(edge4+":21"), true)

	// With the database of a fail2ban that runs, as with that of one which is stopped.
	second := network.Host("192.0.2.3").Edgeban(nil)
	contains(t, second.Try("import", "fail2ban", "--database", d.Path("db")).Stderr, "the bans of [ftp] were left out")
	second.Configure(lab.Files{"jail.local": "[ftp]\nenabled = false\naction = nftables[blocktype=RETURN]\n"})
	second.Run("reload")
	contains(t, second.Run("import", "fail2ban", "--database", d.Path("db")), "took over 0 of")
	second.Configure(lab.Files{"jail.local": "[ftp]\nenabled = false\nport = ftp\n"})
	second.Run("reload")
	contains(t, second.Run("import", "fail2ban", "--database", d.Path("db")), "took over 2 of")
	equal(t, "a ban without end, of a jail that is off here", second.Bans()[0].Until == nil && second.Bans()[0].Jail == "manual", true)
	fails(t, second.Try("import", "fail2ban", "--database", d.Path("app.log")), 1, "as a database of fail2ban")

	compare("unban "+thirdAddr, "unban "+thirdAddr, "set web banip "+abuserAddr, "unban --all", "banned")
	fails(t, d.Try("fail2ban-client", "start", "web"), 255, "does not take that command", "get JAIL banip")
	fails(t, d.Try("fail2ban-client", "-t"), 255, "run edgeban check", "get JAIL banip")
	d.Stop()
	fails(t, d.Try("fail2ban-client", "ping"), 255, "not running")
}

func TestABanByHandInAJailIsAnOffenceForAsLongAsTheJailsOwn(t *testing.T) {
	const later = 3 * time.Hour
	_, edge := newEdge(t)
	d := edge.Install(nil)
	d.SetClock(0)
	d.Start().Run("fail2ban-client", "set", "nginx-429", "banip", abuserAddr)
	d.Stop()
	d.SetClock(later)
	d.Start().Log(lab.AccessLinesAt(time.Now().Add(later), 30, abuserAddr, 429))
	d.AwaitBanned(abuserAddr)
	ban := d.Bans()[0]
	equal(t, "the next ban", ban.Until.Sub(ban.At), 2*time.Hour)
}
