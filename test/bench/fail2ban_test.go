package bench

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

// These are the quickest ways to tell fail2ban what a refusal is.
var (
	accessFilter = filterText(`^<ADDR> \S+ \S+ \[[^\]]*\] "[^"]*" 429 `, `^[^\[]*\[(%d/%b/%Y:%H:%M:%S %z)`)
	errorFilter  = filterText(`^ ?\[error\] \S+ \S+ limiting requests, [^,]*, client: <ADDR>,`, `^%Y/%m/%d %H:%M:%S`)
)

func filterText(pattern, date string) string {
	return "[Definition]\nfailregex = " + pattern + "\ndatepattern = " + strings.ReplaceAll(date, "%", "%%") + "\n"
}

// fail2banPerLine is the CPU microseconds that fail2ban-regex takes for a line, less its start.
func fail2banPerLine(b *testing.B, w workload, filterText string) func() float64 {
	b.Helper()
	w.lines = 50_000
	log, refusals := w.write(b)
	filter := filepath.Join(lab.Dir(b), "filter.conf")
	empty := filepath.Join(lab.Dir(b), "empty.log")
	lab.Write(b, filter, filterText)
	lab.Write(b, empty, "")
	return func() float64 {
		run := func(log string, matches int) float64 {
			return cpuOf(b, fmt.Sprint(" ", matches, " matched"), "fail2ban-regex", "--usedns=no", "--no-check-all", "--print-no-missed", log, filter)
		}
		return (run(log, refusals) - run(empty, 0)) * 1e6 / float64(w.lines)
	}
}

// A peer is a daemon that bans for 30 refusals in its log. It has made one ban, so that its table exists.
type peer struct {
	host      *lab.Host
	dir, log  string
	processes []*lab.Process
}

func newPeer(b *testing.B, files lab.Files) peer {
	p := peer{host: newEdge(b), dir: lab.Dir(b)}
	p.log = p.dir + "/access.log"
	lab.Write(b, p.log, "")
	for name, text := range files {
		lab.Write(b, filepath.Join(p.dir, name), strings.ReplaceAll(text, "DIR", p.dir))
	}
	return p
}

// awaitBan also shows that the peer has read all earlier lines.
func (p peer) awaitBan(b *testing.B, addr string) peer {
	b.Helper()
	lab.Eventually(b, "the peer bans", func() bool {
		lab.Append(b, p.log, lab.AccessLines(40, addr, 429))
		return strings.Contains(p.host.Run("nft", "list", "ruleset"), addr)
	})
	return p
}

func startFail2ban(b *testing.B) peer {
	b.Helper()
	p := newPeer(b, lab.Files{
		"fail2ban.conf":          "[Definition]\nloglevel = WARNING\nlogtarget = STDERR\nsyslogsocket = auto\nsocket = DIR/sock\npidfile = DIR/pid\ndbfile = DIR/db\ndbpurgeage = 1d\nallowipv6 = yes\n",
		"filter.d/refused.conf":  accessFilter,
		"action.d/nftables.conf": lab.Read(b, "/etc/fail2ban/action.d/nftables.conf"),
		"jail.conf": "[refused]\nenabled = true\nfilter = refused\nlogpath = DIR/access.log\nbackend = pyinotify\nusedns = no\nmaxretry = 30\nfindtime = 60\nbantime = 1h\n" +
			`action = nftables[type=multiport, name=refused, port="http,https", protocol=tcp]`,
	})
	p.processes = append(p.processes, p.host.Start("fail2ban-server", "-f", "-c", p.dir, "start"))
	return p.awaitBan(b, "203.0.113.1")
}
