package test

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

// userJail bans for one line "NAME ADDRESS USER".
func userJail(name, settings string) string {
	return "[" + name + "]\nenabled = true\nlogpath = DIR/app.log\nmaxretry = 1\nfailregex = ^" + name + " <ADDR> <F-USER>.*</F-USER>$\n" + settings + "\n"
}

func startWithAppLog(t *testing.T, d *lab.Daemon) (log func(lines ...string)) {
	t.Helper()
	lab.Write(t, d.Path("app.log"), "")
	d.Start()
	return func(lines ...string) { lab.Append(t, d.Path("app.log"), strings.Join(lines, "\n")+"\n") }
}

func awaitFile(t *testing.T, path, want string) {
	t.Helper()
	var text []byte
	defer func() { equal(t, path, string(text), want) }()
	lab.Eventually(t, path+" is as wanted", func() bool {
		text, _ = os.ReadFile(path) // there may be none yet
		return string(text) == want
	})
}

const (
	runActions = "[daemon]\nrun_actions = true\n"
	noteAction = "[Definition]\nactionban = echo + <ip> >> <file>\nactionunban = echo - <ip> >> <file>\n[Init]\nfile = DIR/notes\n"
)

func TestACommandGetsALogsTextOnlyAsTextAndCannotChangeTheFirewall(t *testing.T) {
	for _, asService := range []bool{false, true} {
		t.Run(fmt.Sprint("as a service: ", asService), func(t *testing.T) {
			_, edge := newEdge(t)
			d := edge.Install(lab.Files{
				"edgeban.conf": runActions, "jail.local": userJail("app", "action = nftables\n  tell[token=s3cr3t]"),
				"action.d/tell.conf": "[Definition]\nactionban = cd DIR; printf '%%s\\n' <F-USER> '<F-USER>' \"<matches>\" \"$(echo <F-USER>)\" > told\n" +
					"  echo <token> >&2; nft delete table inet edgeban",
			})
			if asService {
				lab.NeedUsers(t)
				d.AsService()
			}
			name := `a'; touch owned; ' "; touch owned; " $(touch owned) ` + "`touch owned` * <ip>"
			startWithAppLog(t, d)("app " + abuserAddr + " " + name)
			awaitFile(t, d.Path("told"), name+"\n"+name+"\napp "+abuserAddr+" "+name+"\n"+name+"\n")
			contains(t, d.AwaitProblem(health.Action), "the action tell of [app] failed in its actionban for "+abuserAddr, "not permitted")
			_, err := os.Stat(d.Path("owned"))
			equal(t, "no text was run", os.IsNotExist(err), true)
			equal(t, "the token is in the log", strings.Contains(d.Output(), "s3cr3t"), false)
			equal(t, "failed commands", d.Metric(`edgeban_action_commands_total{jail="app",outcome="failed"}`), 1.0)
		})
	}
}

func TestCommandsRunOnlyOnceAskedForAndOneThatHangsHoldsNothingUp(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Install(lab.Files{
		"jail.local":         userJail("app", "action = nftables\n  hang\n  note") + userJail("trial", "enforce = observe\naction = note"),
		"action.d/note.conf": noteAction, "action.d/hang.conf": "[Definition]\nactionban = sleep 600 & sleep 600\n[Init]\ntimeout = 1\n",
	})
	contains(t, d.Run("check"), "the action note is not run: set run_actions = true")
	log := startWithAppLog(t, d)
	log("app " + thirdAddr + " ann")
	d.AwaitBanned(thirdAddr)

	d.Configure(lab.Files{"edgeban.conf": runActions})
	d.Run("reload")
	log("trial "+bystanderAddr+" ann", "app "+abuserAddr+" ann")
	network.Client(abuserAddr).AwaitDrop(web4)
	awaitFile(t, d.Path("notes"), "+ "+abuserAddr+"\n")
	contains(t, d.AwaitProblem(health.Action), "hang", "ended after 1s")

	d.Run("mode", "observe")
	awaitFile(t, d.Path("notes"), "+ "+abuserAddr+"\n- "+abuserAddr+"\n")
	d.Run("mode", "normal")
	awaitFile(t, d.Path("notes"), "+ "+abuserAddr+"\n- "+abuserAddr+"\n+ "+abuserAddr+"\n")
	d.Run("unban", "--all")
	awaitFile(t, d.Path("notes"), strings.Repeat("+ "+abuserAddr+"\n- "+abuserAddr+"\n", 2))
}

func TestTheHostThatBansRunsTheCommandsEvenIfItWasStoppedWhenTheBanEnded(t *testing.T) {
	const abuser6 = "2001:db8:5::7"
	network, edge := newEdge(t)
	other := network.Host("192.0.2.2")
	redis := network.Host("192.0.2.5").Redis("6379")
	files := lab.Files{
		"edgeban.conf": runActions, "action.d/cloudflare.conf": lab.Read(t, fail2banDir+"/action.d/cloudflare.conf"), "action.d/cloudflare.local": cloudflareLocal,
		"action.d/note.conf": noteAction, "jail.local": "[DEFAULT]\naction = note\n  cloudflare[cfuser=a, cftoken=" + cloudflareKey + "]\n" + userJail("long", "") + userJail("short", "bantime = 4"),
	}
	maps.Copy(files, redis.Settings())
	rules := serveCloudflare(edge)
	first, second := edge.Install(files), other.Install(files)
	log := startWithAppLog(t, first)
	startWithAppLog(t, second)
	first.AwaitConnected()
	second.AwaitConnected()

	log("long " + abuser6 + " ann")
	rules.await(t, "ip6 "+abuser6+" Fail2Ban long")
	lab.Eventually(t, "the other host knows", func() bool { return len(second.Bans("--observed")) == 1 })
	second.Run("unban", abuser6)
	rules.await(t)

	log("short " + abuserAddr + " ann")
	rules.await(t, "ip "+abuserAddr+" Fail2Ban short")
	first.Stop()
	lab.Eventually(t, "the ban ends", func() bool { return len(second.Bans("--observed")) == 0 })
	first.Start()
	rules.await(t)
	awaitFile(t, first.Path("notes"), "+ "+abuser6+"\n- "+abuser6+"\n+ "+abuserAddr+"\n- "+abuserAddr+"\n")
	_, err := os.Stat(second.Path("notes"))
	equal(t, "the other host has run nothing", os.IsNotExist(err), true)
}

func TestAFloodOfBansSendsFewMailsAndAlertsAreMailed(t *testing.T) {
	_, edge := newEdge(t)
	edge = edge.WithOwnFiles()
	d := edge.Install(lab.Files{
		"edgeban.conf": "[alerts]\nsmtp_url = smtp://localhost\nmail_from = Edge <edge@example.com>\nmail_to = ann@example.com, bob@example.com\nwindow = 5s\n",
		"jail.local":   userJail("app", "action = %(action_mwl)s"),
	})
	log := startWithAppLog(t, d)
	fails(t, d.Try("alert", "test"), 1, "the mail server at localhost:25 was not reached")
	edge.Postfix()
	var lines []string
	for _, addr := range lab.Addrs("198.18.0.1", 300) {
		lines = append(lines, "app "+addr+" \x1b[2J\rBcc: victim@example.com")
	}
	log(lines...)
	awaitMail(t, edge, "Subject: [edgeban] firing on edge-"+edge4+": EdgebanBanSpike", `From: "Edge" <edge@example.com>`)
	awaitMail(t, edge, "app: banned 300 clients", "... and 200 more", `\x1b[2J\rBcc:`)
	log("app " + abuserAddr + " ann")
	d.AwaitMetric(`edgeban_bans_total{jail="app",origin="local"}`, 301)
	d.Stop()
	mailbox := awaitMail(t, edge, "app: banned "+abuserAddr)
	if n := strings.Count(mailbox, "Subject: [edgeban] app:"); n > 4 {
		t.Errorf("two recipients got %d mails about bans", n)
	}
}

func TestIgnoreCommandSparesAndOneThatFailsBansNobody(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Install(lab.Files{
		"jail.local": userJail("app", "ignorecommand = grep -qxF <ip> DIR/etc/friends || [ <F-USER> = monitor ]") + userJail("broken", "ignorecommand = /no/such/program <ip>"),
		"friends":    bystanderAddr + "\n",
	})
	startWithAppLog(t, d)("app "+bystanderAddr+" ann", "app 203.0.113.50 monitor", "broken "+thirdAddr+" ann", "app "+abuserAddr+" ann")
	contains(t, d.AwaitProblem(health.Action), "[broken] has not banned "+thirdAddr, "not found")
	lab.Eventually(t, "both are spared", func() bool { return strings.Count(d.Output(), "ignorecommand spares it") == 2 })
	d.AwaitBanned(abuserAddr)
}

func TestAnIgnoreCommandThatCrashesBansNobodyAndRecidiveAsksItsOwn(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Install(lab.Files{"jail.local": userJail("app", "") + userJail("crash", "ignorecommand = echo Traceback >&2; exit 1") +
		"[recidive]\nenabled = true\nmaxretry = 1\nignorecommand = test <ip> = " + thirdAddr})
	startWithAppLog(t, d)("crash "+bystanderAddr+" ann", "app "+thirdAddr+" ann", "app "+abuserAddr+" ann")
	contains(t, d.AwaitProblem(health.Action), "[crash] has not banned "+bystanderAddr, "Traceback")
	lab.Eventually(t, "one is spared and one banned", func() bool {
		return strings.Contains(d.Output(), "ignorecommand spares it") && len(d.Bans("--jail", "recidive")) > 0
	})
	equal(t, "the repeater", d.Bans("--jail", "recidive")[0].Client, abuserAddr)
	d.AwaitBanned(thirdAddr, abuserAddr)
}

func TestTheEndOfAShortBanDoesNotLiftALongOneAtAnotherService(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Install(lab.Files{
		"edgeban.conf": runActions, "action.d/note.conf": noteAction,
		"jail.local": "[DEFAULT]\naction = nftables note\n" + userJail("long", "") + userJail("short", "bantime = 3"),
	})
	log := startWithAppLog(t, d)
	log("long "+abuserAddr+" ann", "short "+abuserAddr+" ann")
	both := strings.Repeat("+ "+abuserAddr+"\n", 2)
	awaitFile(t, d.Path("notes"), both)
	log("short " + thirdAddr + " ann")
	awaitFile(t, d.Path("notes"), both+"+ "+thirdAddr+"\n- "+thirdAddr+"\n")
}

func TestANameInIgnoreIPKeepsItsLastAnswerOverARestart(t *testing.T) {
	_, edge := newEdge(t)
	edge = edge.WithOwnFiles()
	lab.Write(t, edge.Path("/etc/hosts"), bystanderAddr+" office.example.com\n")
	d := edge.Install(lab.Files{"edgeban.conf": "[clients]\nresolver = 127.0.0.1:5353", "jail.local": userJail("app", "ignoreip = 192.0.2.77, Office.Example.com")})
	log := startWithAppLog(t, d)
	d.Stop()
	lab.Write(t, edge.Path("/etc/hosts"), "")
	contains(t, d.Run("check"), "jail.local:6: office.example.com in ignoreip does not resolve")
	contains(t, d.Start().AwaitProblem(health.Unresolved), "its last answer holds, ["+bystanderAddr+"]")
	log("app "+bystanderAddr+" ann", "app "+abuserAddr+" ann")
	d.AwaitBanned(abuserAddr)

	lab.Write(t, edge.Path("/etc/hosts"), thirdAddr+" office.example.com\n")
	lab.Eventually(t, "the name is asked for again", func() bool { return d.Problem(health.Unresolved) == "" })
	log("app "+thirdAddr+" ann", "app "+bystanderAddr+" ann")
	d.AwaitBanned(abuserAddr, bystanderAddr)
}

func TestRecidiveBansRepeatersOnItsOwnPortsAndCountsOverARestart(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Install(lab.Files{"jail.local": userJail("a", "port = 1001") + userJail("twin", "port = 1001") + userJail("b", "port = 1002") + "[recidive]\nenabled = true\nmaxretry = 2\n"})
	log := startWithAppLog(t, d)
	log("a "+abuserAddr+" ann", "twin "+abuserAddr+" ann")
	d.AwaitMetric(`edgeban_bans_total{jail="twin",origin="local"}`, 1)
	equal(t, "one flood in two jails is one offence", len(d.Bans("--jail", "recidive")), 0)
	d.Stop()
	d.Start()
	log("b " + abuserAddr + " ann")
	network.Client(abuserAddr).AwaitDrop(ssh4)
	ban := d.Bans("--jail", "recidive")[0]
	equal(t, "terms", fmt.Sprint(ban.Ports, " ", ban.Until.Sub(ban.At)), fmt.Sprint("all ", 7*24*time.Hour))
}

func TestAFilterThatBacktracksHoldsUpNoOtherJailAndIsReported(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Install(lab.Files{"jail.local": userJail("app", "") +
		"[slow]\nenabled = true\nlogpath = DIR/app.log\nmaxretry = 1\nfailregex = ^slow <ADDR> (?!ok)(\\w+\\s?)+$\n" +
		"[net]\nenabled = true\nlogpath = DIR/app.log\nmaxretry = 1\nignoreip = 198.18.9.9\nfailregex = ^net <SUBNET>$\n"})
	log := startWithAppLog(t, d)
	log("slow "+thirdAddr+" ann", "net 198.18.7.1/24", "net 198.18.9.0/24", "net 198.0.0.0/8")
	d.AwaitBanned(thirdAddr, "198.18.7.0/24")
	contains(t, d.Problem(health.NoClient), "[net] found a subnet that is wider than /16")

	// These would take two minutes.
	log(strings.Repeat("slow "+bystanderAddr+" "+strings.Repeat("a", 100)+"!\n", 1000) + "app " + abuserAddr + " ann")
	d.AwaitBanned(thirdAddr, "198.18.7.0/24", abuserAddr)
	contains(t, d.AwaitProblem(health.FilterSlow), "the filter of [slow] ran out of time")
	equal(t, "lines are counted", d.Metric(`edgeban_filter_timeouts_total{jail="slow"}`) > 0, true)
}

func TestAMistakeInOneJailHidesNoOtherFinding(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Install(lab.Files{"jail.local": "[broken]\nenabled = true\nlogpath = DIR/access.log\nignoreip = 10.0.0.300\nfilter = nope\n" + userJail("app", "action = nftables\n  note")})
	result := d.Try("check")
	fails(t, result, 1, "jail.local:4: ignoreip", `there is no filter "nope"`)
	contains(t, result.Stdout, "app.log matches no file", "the action note is not run")
	contains(t, d.Try("check", "--json").Stdout, `"level":"error"`, `"level":"warning"`)
}
