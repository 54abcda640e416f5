package test

import (
	"encoding/base64"
	"fmt"
	"net/textproto"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/test/lab"
)

const ssh4, smtp4 = edge4 + ":22", edge4 + ":25"

// typicalJailLocal is what guides for Debian 12 tell people to write.
const typicalJailLocal = `[DEFAULT]
ignoreip = 127.0.0.1/8 ::1 office.example.com
bantime  = 1h
findtime = 10m
maxretry = 3
banaction = nftables-multiport
banaction_allports = nftables-allports
destemail = admin@example.com
sender = fail2ban@<fq-hostname>
action = %(action_mwl)s

[sshd]
enabled = true
backend = systemd
action = %(action_)s
         cloudflare[cfuser="admin@example.com", cftoken="` + cloudflareKey + `"]

[postfix-sasl]
enabled = true

[recidive]
enabled = true
`

// sshAs runs the real client, which is given the same password at each prompt.
func sshAs(t *testing.T, from *lab.Host, user, password string, options ...string) lab.Result {
	t.Helper()
	askpass := lab.Dir(t) + "/askpass"
	lab.Write(t, askpass, "#!/bin/sh\necho "+password)
	lab.Must(t, os.Chmod(askpass, 0o755))
	command := []string{"env", "SSH_AUTH_SOCK=", "SSH_ASKPASS=" + askpass, "SSH_ASKPASS_REQUIRE=force", "ssh", "-F", "/dev/null", "-l", user, "-o", "UserKnownHostsFile=/dev/null",
		"-o", "StrictHostKeyChecking=no", "-o", "KexAlgorithms=curve25519-sha256", "-o", "ServerAliveInterval=5", "-o", "ServerAliveCountMax=1", "-o", "IdentitiesOnly=yes", "-i", "/dev/null"}
	return from.Execute("", append(append(command, options...), edge4, "echo inside")...)
}

// guessAtSMTP sends all its passwords at once, since a ban may cut the answers off.
func guessAtSMTP(t *testing.T, from *lab.Host, n int) {
	t.Helper()
	conn, err := from.Dial(t.Context(), "tcp", "", smtp4)
	lab.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	talk := textproto.NewConn(conn)
	_, _, err = talk.ReadResponse(220)
	lab.Must(t, err)
	lab.Must(t, talk.PrintfLine("EHLO guesser.example"))
	_, _, err = talk.ReadResponse(250)
	lab.Must(t, err)
	guess := "AUTH PLAIN " + base64.StdEncoding.EncodeToString([]byte("\x00ann\x00wrong")) + "\r\n"
	_, err = conn.Write([]byte(strings.Repeat(guess, n)))
	lab.Must(t, err)
}

// stepsOfMigration are the commands in the manual's first two examples, for a host without sudo and systemd.
func stepsOfMigration(t *testing.T) (prepare, takeOver string) {
	t.Helper()
	examples := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(lab.Read(t, "../docs/fail2ban.md"), 2)
	here := strings.NewReplacer("sudo systemctl disable --now fail2ban", "/usr/bin/fail2ban-client stop", "sudo systemctl restart edgeban", "", "sudo ", "", "/usr/bin/edgeban", lab.Binary())
	path := "PATH=$PATH:" + strings.TrimSuffix(lab.Binary(), "/edgeban") + "\n"
	return path + here.Replace(examples[0][1]), path + here.Replace(examples[1][1])
}

func TestAHostLeavesFail2ban(t *testing.T) {
	const earlierAddr, officeAddr = "203.0.113.40", "203.0.113.41"
	network, edge := newEdge(t)
	edge = edge.WithOwnFiles()
	edge.Journald()
	edge.SSHD()
	edge.Postfix()
	rules := serveCloudflare(edge)
	lab.Append(t, edge.Path("/etc/hosts"), "\n"+officeAddr+" office.example.com\n")
	lab.Write(t, edge.Path("/etc/fail2ban/jail.local"), typicalJailLocal)
	lab.Write(t, edge.Path("/etc/fail2ban/action.d/cloudflare.local"), cloudflareLocal)
	edge.Shell("mkdir /run/fail2ban /var/lib/fail2ban; touch /var/log/fail2ban.log /var/log/mail.log; chmod 644 /var/log/mail.log")
	fail2ban := edge.Start("fail2ban-server", "-f", "start")
	fail2ban.AwaitOutput("Server ready")
	edge.Run("fail2ban-client", "set", "sshd", "banip", earlierAddr)
	rules.await(t, "ip "+earlierAddr+" Fail2Ban sshd")
	questions := `for question in status "status sshd" "get sshd banip --with-time"; do fail2ban-client $question; done`
	theirs := edge.Shell(questions)

	d := edge.Install(lab.Files{"edgeban.conf": "[daemon]\nrun_actions = true\n[alerts]\nsmtp_url = smtp://localhost\nmail_to = admin@example.com\n"})
	lab.Must(t, os.Remove(d.Path("etc/jail.d/00-lab.conf")))
	edge.Shell("rm -rf /etc/edgeban; ln -s " + d.Path("etc") + " /etc/edgeban")
	prepare, takeOver := stepsOfMigration(t)
	contains(t, edge.Shell(prepare), "3 jails enabled")
	lab.Write(t, edge.Path("/etc/systemd/system/edgeban.service"), lab.Read(t, unitFile))
	contains(t, edge.Shell("chmod 600 /etc/edgeban/jail.local; "+lab.Binary()+" check; chmod 644 /etc/edgeban/jail.local"), "jail.local: the daemon runs as edgeban, who cannot read this file")
	d.AsService().Start()
	contains(t, edge.Shell(takeOver), "took over 1 of fail2ban's 1 ban in force")
	// fail2ban's database rounds a time to the second, and its client cuts the fraction off.
	ours, clock := edge.Shell(questions), regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d`)
	equal(t, "the answers after the move", clock.ReplaceAllString(ours, "TIME"), clock.ReplaceAllString(theirs, "TIME"))
	theirEnd, err := time.ParseInLocation(time.DateTime, clock.FindAllString(theirs, -1)[1], time.Local)
	lab.Must(t, err)
	equal(t, "the ban keeps its end", d.Bans()[0].Until.Sub(theirEnd).Abs() <= time.Second, true)
	network.Client(earlierAddr).AwaitDrop(ssh4)
	rules.await(t, "ip "+earlierAddr+" Fail2Ban sshd")
	contains(t, d.Run("import", "fail2ban"), "took over 0 of")

	forged := "Failed password for root from " + bystanderAddr + " port 4242 ssh2"
	edge.Shell(`cp /usr/bin/logger /run/sshd/sshd; for logger in logger /run/sshd/sshd; do
		(for n in 1 2 3 4; do echo ` + forged + `; done; sleep 0.3) | setpriv --reuid=1000 --regid=1000 --clear-groups $logger -i -t sshd; done`)
	contains(t, edge.Run("journalctl", "_COMM=sshd"), forged)
	guesser, mailGuesser, office := network.Host(abuserAddr), network.Host(thirdAddr), network.Host(officeAddr)
	guessAtSMTP(t, office, 4)
	guessAtSMTP(t, mailGuesser, 3)
	sshAs(t, guesser, "admin", "wrong", "-o", "NumberOfPasswordPrompts=2")
	d.AwaitBanned(earlierAddr, abuserAddr, thirdAddr)
	guesser.From(abuserAddr).AwaitDrop(ssh4)
	mailGuesser.From(thirdAddr).AwaitDrop(smtp4)
	equal(t, "the mail guesser is dropped at ssh", mailGuesser.From(thirdAddr).Dropped(ssh4), false)
	rules.await(t, "ip "+earlierAddr+" Fail2Ban sshd", "ip "+abuserAddr+" Fail2Ban sshd")
	awaitMail(t, edge, "Subject: [edgeban] postfix-sasl: banned "+thirdAddr, "To: <admin@example.com>", "SASL PLAIN authentication")

	equal(t, "unbanip", edge.Shell("fail2ban-client set sshd unbanip "+abuserAddr), "1\n")
	guesser.From(abuserAddr).AwaitPass(ssh4)
	rules.await(t, "ip "+earlierAddr+" Fail2Ban sshd")
	equal(t, "problems", fmt.Sprint(d.Status().Problems), "[]")
	equal(t, "the key is in the log", strings.Contains(d.Output(), cloudflareKey), false)
}

// awaitMail returns root's mailbox, without the line breaks that its encoding adds.
func awaitMail(t *testing.T, host *lab.Host, parts ...string) (mailbox string) {
	t.Helper()
	lab.Eventually(t, "a mail with "+parts[0], func() bool {
		text, _ := os.ReadFile(host.Path("/var/mail/root")) // there is none before the first
		mailbox = strings.NewReplacer("=\n", "", "\n ", " ").Replace(string(text))
		return strings.Contains(mailbox, parts[0]) && strings.HasSuffix(mailbox, "\n\n")
	})
	contains(t, mailbox, parts...)
	return mailbox
}

func TestTheBuiltInJailBansGuessersAtARealSSHDAndNobodyElse(t *testing.T) {
	network, edge := newEdge(t)
	edge = edge.WithOwnFiles()
	edge.Journald()
	keys := lab.Dir(t)
	edge.Shell(`useradd -m -p '*' -s /bin/sh ann; cd ` + keys + `; for n in 1 2 3 4 5; do ssh-keygen -q -t ed25519 -N '' -f $n; done
		install -D -o ann 5.pub /home/ann/.ssh/authorized_keys; echo 'LogLevel VERBOSE' > /etc/ssh/sshd_config.d/lab.conf`)
	edge.SSHD()
	d := edge.Install(lab.Files{"jail.local": "[sshd]\nenabled = true\nmaxretry = 4\n"}).AsService().Start()
	strikes := `edgeban_strikes_total{jail="sshd"}`

	owner, guesser := network.Host(bystanderAddr), network.Host(abuserAddr)
	var identities []string
	for n := range 5 {
		identities = append(identities, "-i", fmt.Sprint(keys, "/", n+1))
	}
	equal(t, "the owner gets in with her fifth key", sshAs(t, owner, "ann", "", identities...).Stdout, "inside\n")
	sshAs(t, guesser, "ann", "", "-i", keys+"/1", "-o", "BatchMode=yes")
	d.AwaitMetric(strikes, 1)

	// ssh refuses such names on its command line, but not in its configuration.
	framing := lab.Dir(t) + "/config"
	lab.Write(t, framing, `User "x from `+bystanderAddr+` port 22 ssh2 `+bystanderAddr+` port 22 [preauth]"`)
	guessUnderFalseName := func() {
		guesser.Execute("", "ssh", "-F", framing, "-o", "BatchMode=yes", "-o", "UserKnownHostsFile=/dev/null", "-o", "StrictHostKeyChecking=no", "-o", "KexAlgorithms=curve25519-sha256", edge4)
	}
	guessUnderFalseName()
	d.AwaitMetric(strikes, 2)
	contains(t, d.Run("explain", abuserAddr), "Invalid user x from "+bystanderAddr)

	// What is logged while edgeban is stopped counts once it is back, and what it had read does not count again.
	d.Stop()
	sshAs(t, guesser, "root", "wrong", "-o", "NumberOfPasswordPrompts=2")
	d.Start().AwaitMetric(strikes, 2)
	guessUnderFalseName()
	d.AwaitMetric(strikes, 3)
	equal(t, "banned before the fourth strike", d.Banned(), nil)
	sshAs(t, guesser, "ann", "", "-i", keys+"/1", "-o", "BatchMode=yes")
	d.AwaitBanned(abuserAddr)
	guesser.From(abuserAddr).AwaitDrop(ssh4)
	equal(t, "the ban's length", d.Bans()[0].Until.Sub(d.Bans()[0].At), 10*time.Minute)
	contains(t, d.Run("explain", bystanderAddr), "sshd: 0 of 4")
}
