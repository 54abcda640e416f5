package pipeline

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
	"github.com/edgeban/edgeban/internal/safetext"
	"github.com/edgeban/edgeban/internal/source"
)

const (
	// A log counts as not understood at failureAlarm, and its balance stays within maxFailureBalance of zero.
	failureAlarm      = 3
	maxFailureBalance = 100

	// tolerableDelay is how long a line may sit in nginx's buffer without a word.
	tolerableDelay = 10 * time.Second

	tooLong   = "longer than 64 KiB: lower nginx's large_client_header_buffers to 4k, or log fewer headers"
	ambiguous = "readable in two ways: put each variable that holds client text, $host too, in double quotes"
)

// logProblems is what has gone wrong with the lines of one log.
type logProblems struct {
	// failureBalance rises with each line that is not understood, and falls with each that is.
	failureBalance int
	failedLine     []byte
	failedToUnwrap bool
	// skippedLines are those that client text made unreadable. Status finds out when, which spares the reader a clock.
	skippedLines uint64
	skipping     health.Notice
	noClient     health.Notice
	// addressMismatches is the lines in which a pattern found another address than the client's.
	addressMismatches health.Notice
	// wideSubnets is the lines whose subnet is not banned.
	wideSubnets health.Notice
	// foreignLines is those that another program has written as nginx would.
	foreignLines health.Notice
	// lateBans is those whose last line was long on its way.
	lateBans health.Notice
	// These are the old lines that did not count, for want of a date or since theirs lies ahead.
	undated, datedAhead health.Notice
	// lastDenial is the last error status that confirmed nothing.
	lastDenial denial
}

type denial struct {
	addr   netip.Addr
	status int
}

func (p *logProblems) noteParsed() { p.failureBalance = max(p.failureBalance-1, -maxFailureBalance) }

func (p *logProblems) noteParseFailure(raw []byte) {
	p.failureBalance = min(p.failureBalance+1, maxFailureBalance)
	p.failedLine = append(p.failedLine[:0], raw[:min(len(raw), 4*safetext.ExcerptLength)]...)
}

// reportMismatch says if the log as a whole is not what its jails expect.
func (l *Log) reportMismatch(report reporter) {
	switch {
	case l.isErrorStream: // which a jail for the other stream cannot leave out
	case l.failedToUnwrap && l.failureBalance > 0:
		report(health.LogUnparsed, l.path, fmt.Sprintf("most lines of %s are not wrapped as those of %s are: correct logwrapper. One of them: %s", l.path, l.unwrapper.Kind, safetext.Excerpt(l.failedLine)))
	case l.Kind() == parse.Error && l.unwrapper.Kind != wrapper.None:
		report(health.LogMismatch, l.path, l.path+" has nginx's errors in its stdout, where a client can plant false access lines, so none counts: log errors to stderr, and run the container without a terminal")
	case l.Kind() == parse.Error && len(l.errorJails) == 0 && !l.excusing:
		report(health.LogMismatch, l.path, l.path+" is an error log, but only jails for access logs read it: leave it out of their logpath and witness, or give a jail with a failregex a witness. If it is another program's, set kind = text in [log "+l.path+"]")
	case l.Kind() == parse.Access && len(l.accessJails)+len(l.witnessed) == 0 && l.unwrapper.Kind == wrapper.None:
		report(health.LogMismatch, l.path, l.path+" is an access log, but only jails for the error log read it: correct their logpath")
	// An error log also holds the lines of an application's stack traces, and no logformat would help.
	case l.Kind() != parse.Error && (l.failureBalance >= failureAlarm || l.Kind() == "" && l.failureBalance > 0):
		report(health.LogUnparsed, l.path, fmt.Sprintf("most lines of %s are not understood: %s. One of them: %s",
			l.path, parse.Suggest(l.failedLine), safetext.Excerpt(l.failedLine)))
	}
}

func (l *Log) reportProblems(report reporter, now time.Time) {
	if l.noReaders {
		return
	}
	l.reportMismatch(report)
	l.reportLacking(report)
	l.reportDates(report, now)
	if l.lateBans.Current(now) {
		report(health.LogLate, l.path, fmt.Sprintf("a ban came %s late, since its line took that long from nginx to edgeban: %s", l.lateBans.Detail, flushSooner(l.path)))
	}
	if l.noClient.Current(now) {
		report(health.NoClient, l.path, fmt.Sprintf("%s shows %s where a client should be, so those lines are no strikes: "+
			"if it is a proxy, set up nginx's realip module (set_real_ip_from). Or, for an access log: log the proxy's header, "+
			"name that in logformat, and list the proxy in trusted_proxies. If it is a client of your own, add it to allow", l.path, l.noClient.Detail))
	}
	if l.addressMismatches.Current(now) {
		report(health.NoClient, l.path+" (pattern)", fmt.Sprintf("in %d lines of %s the failregex of [%s] found an address that is not the peer's, so they are no strikes: "+
			"tie the pattern to the start of the line, or list the peer in trusted_proxies if it is a proxy", l.addressMismatches.Count, l.path, l.addressMismatches.Detail))
	}
	if l.wideSubnets.Current(now) {
		report(health.NoClient, l.path+" (subnet)", fmt.Sprintf("in %d lines of %s the failregex of [%s] found a subnet that is wider than /%d (IPv6: /%d), or in a line of nginx's, so they are no strikes",
			l.wideSubnets.Count, l.path, l.wideSubnets.Detail, client.WidestIPv4, client.WidestIPv6))
	}
	if l.foreignLines.Current(now) {
		report(health.LogRefused, l.name(), fmt.Sprintf("%d lines of %s look like nginx's but are no strikes, since they come from %s: if that is your nginx, give it a tag with nginx in it",
			l.foreignLines.Count, l.path, l.foreignLines.Detail))
	}
	l.skipping.Follow(l.skippedLines, now)
	if l.skipping.Current(now) {
		report(health.LogUnparsed, l.path+" (client text)", fmt.Sprintf("%d lines of %s were skipped, and so are no strikes, since client text made them %s", l.skipping.Count, l.path, l.skipping.Detail))
	}
}

func (l *Log) reportDates(report reporter, now time.Time) {
	if l.undated.Current(now) {
		report(health.LogGap, l.path+" (dates)", fmt.Sprintf("%d old lines of %s are no strikes, since they have no date and may have been hours apart: "+
			"log the time, and name it in logformat or the filter's datepattern", l.undated.Count, l.path))
	}
	if l.datedAhead.Current(now) {
		report(health.LogGap, l.path+" (time zone)", fmt.Sprintf("%d old lines of %s are no strikes, since their dates lie in the future: "+
			"set logtimezone in [%s] to the zone in which that log is written, such as UTC", l.datedAhead.Count, l.path, l.datedAhead.Detail))
	}
}

// reportLacking goes by the last line, since the default format may or may not have a host in front.
func (l *Log) reportLacking(report reporter) {
	if l.event.Kind != parse.Access {
		return
	}
	for _, j := range l.accessJails {
		if lacking := nginxlog.Lacking(j.Needs(), l.event.Nginx.Logs); lacking != "" {
			report(health.JailSkipped, j.Name+" "+l.path, fmt.Sprintf("[%s] can match nothing in %s, whose lines have no %s: log that, or leave the file out of the jail's logpath", j.Name, l.path, lacking))
		}
	}
}

// noteDelay is called at a ban. A line that is older than any buffer is no sign of one.
func (l *Log) noteDelay(now time.Time) {
	if l.event.Kind != parse.Access || l.backlog {
		return
	}
	if delay := now.Sub(l.loggedAt(now)); delay > tolerableDelay && delay < source.MaxDelay {
		l.lateBans.Note(now)
		l.lateBans.Detail = duration.Format(delay)
	}
}
