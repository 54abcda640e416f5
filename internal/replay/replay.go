// Package replay finds the bans that finished logs would have earned. It runs the daemon's
// pipeline, with the logs' own stamps for a clock.
package replay

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/hostnames"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/source"
)

// sweepInterval is in the logs' time.
const sweepInterval = time.Hour

// A Summary closes a replay.
type Summary struct {
	Lines, Unparsed uint64
	Jails           []JailSummary
	Warnings        []string
}

// A JailSummary is what one jail made of the logs.
type JailSummary struct {
	jail.Status
	Bans int
}

// A cursor is an input at its next line that a jail cares about.
type cursor struct {
	input   *Input
	first   source.Batch
	wrapper wrapper.Kind
	log     *pipeline.Log
	time    time.Time
	err     error
}

// Run merges the inputs by time, and passes on each ban. The inputs stand in for every logpath
// and witness. An input that breaks off is read as far as it goes, and is then the error.
func Run(ctx context.Context, settings pipeline.Settings, policy client.Policy, resolved hostnames.Answers, inputs []*Input, onBan func(banner.Record)) (Summary, error) {
	cursors := make([]*cursor, len(inputs))
	for i, input := range inputs {
		cursors[i] = &cursor{input: input}
		cursors[i].first, cursors[i].err = input.Next()
		cursors[i].wrapper = wrapperOf(settings, input.Name, cursors[i].first.Data)
	}
	hasError, hasAccess, zone := kindsOf(settings, cursors)
	settings, warnings := fitToInputs(settings, hasError, hasAccess)

	bans := map[string]int{}
	rules := client.NewRules(policy, nil)
	p := pipeline.New(rules, banner.New(rules), pipeline.Options{OnBan: func(ban pipeline.Ban) {
		bans[ban.Jail]++
		onBan(ban.Record)
	}})
	p.Configure(settings, rules, time.Time{})
	p.SetResolved(resolved)
	var waiting queue
	for _, c := range cursors {
		c.log = p.Log(c.input.Name, settings.Patterns())
		c.log.Zone = zone
		c.log.SetWrapper(c.wrapper)
		c.log.Load(c.first, time.Now())
		if c.advance(ctx) {
			waiting = append(waiting, c)
		}
	}
	now := waiting.drain(ctx, p)

	summary := Summary{Warnings: warnings}
	status := p.Status(now)
	for _, log := range status.Logs {
		summary.Lines += log.Lines
		summary.Unparsed += log.Unparsed
	}
	for _, j := range status.Jails {
		summary.Jails = append(summary.Jails, JailSummary{j, bans[j.Name]})
	}
	for _, problem := range status.Problems {
		if problem.Kind != health.LogMismatch || len(summary.Jails) == 1 {
			summary.Warnings = append(summary.Warnings, problem.Message)
		}
	}
	failures := []error{ctx.Err()}
	for _, c := range cursors {
		if !errors.Is(c.err, io.EOF) {
			failures = append(failures, c.err)
		}
	}
	return summary, errors.Join(failures...)
}

// kindsOf says which of nginx's logs are at hand. It also finds the zone of the access logs,
// which is likelier than this machine's to be that of the error logs.
func kindsOf(settings pipeline.Settings, cursors []*cursor) (hasError, hasAccess bool, zone *time.Location) {
	formats := jail.FormatsFor(settings.Jails, "", settings.Patterns())
	for _, c := range cursors {
		mayBeText := slices.ContainsFunc(settings.Jails, func(j *jail.Settings) bool { return j.Filter != nil && j.ReadsOtherText(c.input.Name) })
		var parser parse.Parser
		parser.Configure(settings.Logs.For(c.input.Name, settings.Patterns()).Kind, formats, mayBeText)
		output, errorLines := unwrapAll(c.wrapper, c.first.Data)
		parser.DecideKind(nil, output)
		// A container's errors may begin only later.
		hasError = hasError || parser.Kind() == parse.Error || c.wrapper != wrapper.None
		if parser.Kind() == parse.Error || len(output) == 0 && errorLines > 0 {
			continue
		}
		hasAccess = true
		var line nginxlog.Line
		for raw := range nginxlog.Lines(output) {
			if nginxlog.ParseAccess(formats, raw, &line) == nil && !line.Time.IsZero() {
				zone = line.Time.Location()
				break
			}
		}
	}
	return hasError, hasAccess, zone
}

// fitToInputs fits the jails to the kinds of log at hand.
func fitToInputs(settings pipeline.Settings, hasError, hasAccess bool) (fitted pipeline.Settings, warnings []string) {
	if hasAccess && !hasError && len(settings.Nginx.SharedZones) > 0 {
		warnings = append(warnings, "no error log was given, so refusals by the shared zones count here, although they do not in the daemon")
	}
	if hasAccess && settings.HasProxy {
		warnings = append(warnings, "any 429s by edgeban's own proxy count here, although they do not in the daemon")
	}
	fitted = settings
	fitted.Jails = nil
	for _, j := range settings.Jails {
		own := *j
		if len(j.Witnesses) > 0 && !hasAccess {
			warnings = append(warnings, fmt.Sprintf("[%s]: no access log was given as a witness, so the error log is taken at its word, lines that clients planted too", j.Name))
		}
		if !j.Actions.Ignore.Empty() {
			warnings = append(warnings, fmt.Sprintf("[%s]: a replay runs no ignorecommand, so it also shows the clients whom that spares", j.Name))
		}
		if !hasError || !hasAccess {
			own.Witnesses = nil
		}
		fitted.Jails = append(fitted.Jails, &own)
	}
	return fitted, slices.Compact(warnings)
}

func (c *cursor) advance(ctx context.Context) bool {
	for !c.log.Next() {
		if c.err != nil || ctx.Err() != nil {
			return false
		}
		var batch source.Batch
		batch, c.err = c.input.Next()
		c.log.Load(batch, time.Now())
	}
	if stamp := c.log.Time(); !stamp.IsZero() {
		c.time = stamp
	} else if c.time.IsZero() {
		c.time = time.Now()
	}
	return true
}

// A queue has the cursor with the earliest line first.
type queue []*cursor

// Less puts an error line before the refusal that it explains.
func (q queue) Less(i, j int) bool {
	if q[i].time.Equal(q[j].time) {
		return q[i].log.AtErrorLine() && !q[j].log.AtErrorLine()
	}
	return q[i].time.Before(q[j].time)
}

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(any)     { panic("cursors are only taken") }
func (q *queue) Pop() any     { *q = (*q)[:len(*q)-1]; return nil }

// drain judges every line, and returns the time of the last.
func (q *queue) drain(ctx context.Context, p *pipeline.Pipeline) (now time.Time) {
	var swept time.Time
	heap.Init(q)
	for q.Len() > 0 {
		c := (*q)[0]
		// Sweeping only as far as two lines agree keeps one wild stamp from wiping the counts.
		if agreed := now; now.Sub(swept) > sweepInterval && !c.time.Before(agreed) {
			p.Sweep(agreed)
			swept = agreed
		}
		now = c.time
		p.Judge(c.log, now)
		if c.advance(ctx) {
			heap.Fix(q, 0)
		} else {
			heap.Pop(q)
		}
	}
	return now
}
