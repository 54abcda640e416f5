package pipeline

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/parse/nginxlog/blame"
	"github.com/edgeban/edgeban/internal/safetext"
)

const (
	// Error lines are missed by their witness only once there are this many.
	unconfirmedAlarm = 10
	// tolerableDelay is how long a line may sit in nginx's buffer without a word.
	tolerableDelay = 10 * time.Second
)

type reporter func(kind health.Kind, subject, message string)

func (s *Source) reportProblems(report reporter, now time.Time) {
	switch {
	case s.unread:
		return
	case s.kind == nginxlog.Error && len(s.errorJails) == 0 && !s.excusing:
		report(health.LogMismatch, s.path, s.path+" is an error log, but only jails for access logs read it: leave it out of their logpath and witness, or give a jail with a failregex a witness. If it is another program's, set kind = text in [log "+s.path+"]")
	case s.kind == nginxlog.Access && len(s.accessJails)+len(s.witnessed) == 0:
		report(health.LogMismatch, s.path, s.path+" is an access log, but only jails for the error log read it: correct their logpath")
	// An error log also holds the lines of an application's stack traces, and no logformat would help.
	case s.kind != nginxlog.Error && (s.misfit >= misfitAlarm || s.kind == "" && s.misfit > 0):
		report(health.LogUnparsed, s.path, fmt.Sprintf("most lines of %s are not understood: %s. One of them: %s",
			s.path, nginxlog.Suggest(s.sample), safetext.Excerpt(s.sample)))
	}
	s.reportLacking(report)
	s.reportDates(report, now)
	if s.late.current(now) {
		report(health.LogLate, s.path, fmt.Sprintf("a ban came %s late, since its line took that long from nginx to edgeban: %s", s.late.detail, flushSooner(s.path)))
	}
	if s.noClient.current(now) {
		report(health.NoClient, s.path, fmt.Sprintf("%s shows %s where a client should be, so those lines are no strikes: "+
			"if it is a proxy, set up nginx's realip module (set_real_ip_from). For an access log it also does to log its header, "+
			"name it in logformat, and list the proxy in trusted_proxies. If it is a client of your own, add it to allow", s.path, s.noClient.detail))
	}
	if s.framing.current(now) {
		report(health.NoClient, s.path+" (pattern)", fmt.Sprintf("in %d lines of %s the failregex of [%s] found an address that is not the peer's, so they are no strikes: "+
			"tie the pattern to the start of the line, or list the peer in trusted_proxies if it is a proxy", s.framing.count, s.path, s.framing.detail))
	}
	if s.evasive.last.IsZero() {
		s.evasive.last = now
	}
	if s.evasive.current(now) {
		report(health.LogUnparsed, s.path+" (client text)", fmt.Sprintf("%d lines of %s were skipped, and so are no strikes, since client text made them %s", s.evasive.count, s.path, s.evasive.detail))
	}
}

func (s *Source) reportDates(report reporter, now time.Time) {
	if s.undated.current(now) {
		report(health.LogGap, s.path+" (dates)", fmt.Sprintf("%d old lines of %s are no strikes, since they have no date and may have been hours apart: "+
			"log the time, and name it in logformat or the filter's datepattern", s.undated.count, s.path))
	}
	if s.ahead.current(now) {
		report(health.LogGap, s.path+" (time zone)", fmt.Sprintf("%d old lines of %s are no strikes, since their dates lie in the future: "+
			"set logtimezone in [%s] to the zone in which that log is written, such as UTC", s.ahead.count, s.path, s.ahead.detail))
	}
}

// reportLacking goes by the last line, since the default format may or may not have a host in front.
func (s *Source) reportLacking(report reporter) {
	if !s.parsed || s.kind != nginxlog.Access {
		return
	}
	for _, j := range s.accessJails {
		if lacking := config.Lacking(j.Needs(), s.line.Logs); lacking != "" {
			report(health.JailSkipped, j.Name+" "+s.path, fmt.Sprintf("[%s] can match nothing in %s, whose lines have no %s: log that, or leave the file out of the jail's logpath", j.Name, s.path, lacking))
		}
	}
}

// noteDelay is called at a ban. A line that is older than any buffer is no sign of one.
func (s *Source) noteDelay(now time.Time) {
	if !s.parsed || s.kind != nginxlog.Access || s.backlog {
		return
	}
	if delay := now.Sub(s.loggedAt(now)); delay > tolerableDelay && delay < lateness {
		s.late.note(now)
		s.late.detail = duration.Format(delay)
	}
}

func flushSooner(path string) string {
	return "if nginx's access_log " + path + " has a buffer, give it flush=1s"
}

func (p *Pipeline) reportUnconfirmedLocked(j *jailState, report reporter, now time.Time) {
	u := j.unconfirmed
	if !u.current(now) || u.count < unconfirmedAlarm || now.Sub(u.first) <= tolerableDelay {
		return
	}
	problem := fmt.Sprintf("[%s] has %d error lines that no access line confirms, so they are no strikes", j.Name, u.count)
	silent := true
	for _, s := range p.sources {
		if !slices.Contains(s.witnessed, j) {
			continue
		}
		silent = silent && s.loaded.Before(u.first)
		if s.lastDenial == (denial{u.accused, http.StatusNotFound}) {
			report(health.NoWitness, j.Name, problem+": "+s.path+" shows status 404 for that client, as it does when the file of an error_page is missing. "+
				"Create that file; for another kind of message, set witness_status")
			return
		}
		if s.lastDenial.addr == u.accused {
			report(health.NoWitness, j.Name, fmt.Sprintf("%s: %s shows status %d for that client. If nginx's limits refuse with that, run edgeban init --update, "+
				"or set refusal_status = %[3]d in [nginx]; for another kind of message, set witness_status", problem, s.path, s.lastDenial.status))
			return
		}
	}
	for _, witness := range j.Witnesses {
		if flush := p.logs.For(witness, nil).Flush; now.Sub(u.first) <= flush+tolerableDelay {
			report(health.LogLate, witness, fmt.Sprintf("a ban by [%s] may be waiting, since nginx keeps lines in its buffer for up to %s: %s", j.Name, duration.Format(flush), flushSooner(witness)))
			return
		}
	}
	if silent {
		problem += ": nothing was written to " + strings.Join(j.Witnesses, " ") + " meanwhile. If that access_log has a buffer, give it flush=1s. Otherwise"
	} else {
		problem += ": unless a client planted them,"
	}
	report(health.NoWitness, j.Name, problem+" run edgeban init --update, or set witness to the access logs of those requests")
}

func (p *Pipeline) reportHeldLocked(report reporter, now time.Time) {
	holding := slices.ContainsFunc(p.jails, func(j *jailState) bool { return j.holding.current(now) })
	if !holding || !p.newcomers.SuspectsAny() {
		return
	}
	limit := "a limit in nginx or the application"
	if zones := p.newcomers.SuspectZones(); len(zones) > 0 {
		limit = "nginx's zone " + safetext.Excerpt([]byte(strings.Join(zones, ", ")))
	}
	report(health.SharedLimit, "", fmt.Sprintf("bans are held back: %d or more clients were refused at their first request, so %s seems to be shared, and others can use it up. "+
		"Its refusals ban only at %d times maxretry. Run edgeban init --update, or key that limit on $binary_remote_addr", blame.Many, limit, doubtFactor))
}
