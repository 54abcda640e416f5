package survey

import (
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/nginxconf"
	"github.com/edgeban/edgeban/internal/source"
	"github.com/edgeban/edgeban/internal/source/syslog"
)

// ownSocket is where the unit lets edgeban listen.
const ownSocket = "unix:/run/edgeban/nginx.sock"

// inJournal names no SYSLOG_IDENTIFIER, since journald finds none behind the host name that nginx sends.
const inJournal = source.JournalPrefix + "_SYSTEMD_UNIT=nginx.service _TRANSPORT=syslog"

var systemSocket = regexp.MustCompile(`[:,]server=unix:/dev/log(,|$)`)

// syslogPattern returns the logpath by which edgeban gets what nginx sends to syslog, or nothing. It takes no address that another program uses.
func (s *Survey) syslogPattern(d *nginxconf.Directive) string {
	if systemSocket.MatchString(d.Arg(0)) {
		return s.journalPattern()
	}
	pattern, err := syslog.ParsePattern(d.Arg(0))
	if err != nil {
		return ""
	}
	target := addressOf(pattern)
	listens := func(own string) bool {
		listening := addressOf(own)
		return own == pattern || listening.Addr().IsUnspecified() && listening.Port() == target.Port()
	}
	if i := slices.IndexFunc(s.patterns, listens); i >= 0 {
		return s.patterns[i]
	}
	local := !target.IsValid() || target.Addr().Is4() && target.Addr().IsLoopback() && target.Port() > 1023
	if !local || !syslog.IsFree(pattern) {
		return ""
	}
	return pattern
}

// addressOf is not valid for a Unix socket or a file.
func addressOf(pattern string) netip.AddrPort {
	address, _ := netip.ParseAddrPort(strings.TrimPrefix(pattern, source.SyslogPrefix))
	return address
}

func (s *Survey) journalPattern() string {
	if _, err := os.Stat("/run/systemd/system"); err != nil && !slices.Contains(s.patterns, inJournal) {
		return ""
	}
	return inJournal
}

// IsFile is false of a log that edgeban gets by syslog or from the journal.
func (l *Log) IsFile() bool { return strings.HasPrefix(l.Path, "/") }

// unreadable is the flaw of a log that goes where edgeban cannot follow.
func unreadable(d *nginxconf.Directive) *Flaw {
	flaw := &Flaw{At: d, Problem: "edgeban cannot read " + d.Name + " " + d.Arg(0) + ", so it needs a file beside it", Fix: []string{d.Name + " " + usualPath(d.Name) + ";"}}
	if d.Arg(0) != "off" {
		flaw.Fix = append(flaw.Fix, "# or, with no file: "+d.Name+" syslog:server="+ownSocket+";")
	}
	if strings.Contains(d.Arg(0), "std") {
		flaw.Fix = append(flaw.Fix, "# or, in a container: give the jails its log as logpath, with logwrapper = docker or cri")
	}
	return flaw
}
