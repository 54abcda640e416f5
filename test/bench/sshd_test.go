package bench

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/test/lab"
)

// sshdVisits is what OpenSSH 9 logs of the connections that a public host gets. Each has one failed login at most.
var sshdVisits = []struct {
	share int
	// strikes are those of fail2ban's filter, which counts an unknown user apart from the password.
	strikes  int
	messages []string
}{
	{40, 2, []string{
		"Invalid user admin from ADDR port PORT", "pam_unix(sshd:auth): check pass; user unknown",
		"pam_unix(sshd:auth): authentication failure; logname= uid=0 euid=0 tty=ssh ruser= rhost=ADDR ",
		"Failed password for invalid user admin from ADDR port PORT ssh2", "Connection closed by invalid user admin ADDR port PORT [preauth]",
	}},
	{40, 1, []string{
		"pam_unix(sshd:auth): authentication failure; logname= uid=0 euid=0 tty=ssh ruser= rhost=ADDR  user=root", "Failed password for root from ADDR port PORT ssh2",
		"Received disconnect from ADDR port PORT:11: Bye Bye [preauth]", "Disconnected from authenticating user root ADDR port PORT [preauth]",
	}},
	{15, 0, []string{"error: kex_exchange_identification: Connection closed by remote host", "Connection closed by ADDR port PORT"}},
	{5, 0, []string{
		"Accepted publickey for ann from ADDR port PORT ssh2: ED25519 SHA256:5rB1xGx0q8mQ0Zb3m1Yw7kP2uVn4cJd9sTe6hLa8fWo", "pam_unix(sshd:session): session opened for user ann(uid=1000) by (uid=0)",
		"Received disconnect from ADDR port PORT:11: disconnected by user", "Disconnected from user ann ADDR port PORT", "pam_unix(sshd:session): session closed for user ann",
	}},
}

type sshdLog struct {
	path                     string
	lines, failures, strikes int
}

// writeSSHDLog makes an auth.log of the last hour.
func writeSSHDLog(b *testing.B, connections int) sshdLog {
	log := sshdLog{path: lab.Dir(b) + "/auth.log"}
	random := rand.New(rand.NewPCG(1, 2))
	clients := lab.Addrs("198.18.0.1", connections/4)
	began := time.Now().Add(-time.Hour)
	var text strings.Builder
	for i := range connections {
		visits := sshdVisits
		for lot := random.IntN(100); lot >= visits[0].share; visits = visits[1:] {
			lot -= visits[0].share
		}
		stamp := began.Add(time.Hour / time.Duration(connections) * time.Duration(i)).Format(time.Stamp)
		fill := strings.NewReplacer("ADDR", clients[random.IntN(len(clients))], "PORT", fmt.Sprint(1024+random.IntN(60_000)))
		for _, message := range visits[0].messages {
			fmt.Fprintf(&text, "%s edge sshd[%d]: %s\n", stamp, 1000+i, fill.Replace(message))
		}
		log.lines += len(visits[0].messages)
		log.strikes += visits[0].strikes
		log.failures += min(visits[0].strikes, 1)
	}
	lab.Write(b, log.path, text.String())
	return log
}

func BenchmarkSSHD(b *testing.B) {
	const jail = "[sshd]\nenabled = true\nlogpath = /var/log/auth.log\nmaxretry = 1000\n"
	long, short, empty := writeSSHDLog(b, 100_000), writeSSHDLog(b, 10_000), writeSSHDLog(b, 0)
	builtIn := newPeer(b, lab.Files{"jail.local": jail}).dir
	copied := newPeer(b, lab.Files{"jail.local": jail}).dir
	lab.Must(b, os.CopyFS(copied+"/filter.d", os.DirFS("/etc/fail2ban/filter.d")))
	own := func(dir string, strikes int) float64 {
		return cpuOf(b, fmt.Sprint("sshd: 0 bans from ", strikes, " strikes"), lab.Binary(), "replay", "-c", dir, "--jail", "sshd", long.path) * 1e6 / float64(long.lines)
	}
	theirs := func(log sshdLog) float64 {
		return cpuOf(b, fmt.Sprint("Lines: ", log.lines, " lines"), "fail2ban-regex", "--usedns=no", "--no-check-all", "--print-no-missed", "--print-no-ignored", log.path, "sshd")
	}
	r := newResults(b)
	for b.Loop() {
		r.add("built-in-µs", own(builtIn, long.failures))
		r.add("failregex-µs", own(copied, long.strikes))
		r.add("fail2ban-µs", (theirs(short)-theirs(empty))*1e6/float64(short.lines))
	}
	r.report()
	r.ratio("built-in-ahead", "fail2ban-µs", "built-in-µs")
	r.ratio("failregex-ahead", "fail2ban-µs", "failregex-µs")
}
