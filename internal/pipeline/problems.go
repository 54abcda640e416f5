package pipeline

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/filter/failregex"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse/nginxlog/blame"
	"github.com/edgeban/edgeban/internal/safetext"
)

type reporter func(kind health.Kind, subject, message string)

func flushSooner(path string) string {
	return "if nginx's access_log " + path + " has a buffer, give it flush=1s"
}

func (p *Pipeline) reportUnconfirmedLocked(j *jail.Jail, report reporter, now time.Time) {
	u := j.Unconfirmed
	if !u.Current(now) || u.Count < jail.UnconfirmedAlarm || now.Sub(u.First) <= tolerableDelay {
		return
	}
	problem := fmt.Sprintf("[%s] has %d error lines that no access line confirms, so they are no strikes", j.Name, u.Count)
	silent := true
	for _, l := range p.logs {
		if !slices.Contains(l.witnessed, j) {
			continue
		}
		silent = silent && l.loaded.Before(u.First)
		if l.lastDenial == (denial{u.Addr, http.StatusNotFound}) {
			report(health.NoWitness, j.Name, problem+": "+l.path+" shows status 404 for that client, as it does when the file of an error_page is missing. "+
				"Create that file; for another kind of message, set witness_status")
			return
		}
		if l.lastDenial.addr == u.Addr {
			report(health.NoWitness, j.Name, fmt.Sprintf("%s: %s shows status %d for that client. If nginx's limits refuse with that, run edgeban init --update, "+
				"or set refusal_status = %[3]d in [nginx]; for another kind of message, set witness_status", problem, l.path, l.lastDenial.status))
			return
		}
	}
	for _, witness := range j.Witnesses {
		if flush := p.settings.Logs.For(witness, nil).Flush; now.Sub(u.First) <= flush+tolerableDelay {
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
	holding := slices.ContainsFunc(p.jails, func(j *jail.Jail) bool { return j.Holding.Current(now) })
	if !holding || !p.newcomers.SuspectsAny() {
		return
	}
	limit := "a limit in nginx or the application"
	if zones := p.newcomers.SuspectZones(); len(zones) > 0 {
		limit = "nginx's zone " + safetext.Excerpt([]byte(strings.Join(zones, ", ")))
	}
	report(health.SharedLimit, "", fmt.Sprintf("bans are held back: %d or more clients were refused at their first request, so %s seems to be shared, and others can use it up. "+
		"Its refusals ban only at %d times maxretry. Run edgeban init --update, or key that limit on $binary_remote_addr", blame.Many, limit, jail.DoubtFactor))
}

func reportSlowFilter(j *jail.Jail, report reporter, now time.Time) {
	if j.OutOfTime.Current(now) {
		report(health.FilterSlow, j.Name, fmt.Sprintf("the filter of [%s] ran out of time on %d lines, so they are no strikes: a line may take %v. "+
			"Look for a repeat within a repeat, such as (.*)+, in its patterns. One of them: %s", j.Name, j.OutOfTime.Count, failregex.TimeLimit, j.OutOfTime.Detail))
	}
	if j.Overrun.Current(now) {
		report(health.FilterSlow, j.Name+" (behind)", fmt.Sprintf("the filter of [%s] is too slow for its log, so %d lines were skipped: "+
			"write its patterns without lookarounds, back-references and maxlines", j.Name, j.Overrun.Count))
	}
}
