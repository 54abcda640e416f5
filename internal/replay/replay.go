// Package replay finds the bans that finished logs would have earned. It runs the daemon's
// pipeline, with the logs' own stamps for a clock.
package replay

import (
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
)

// Options say how logs are read, and who is told of what.
type Options struct {
	Settings pipeline.Settings
	Policy   client.Policy
	Resolved hostnames.Answers
	// OnRequest may be nil. It gets each input's access lines in order, but not merged with the others'.
	OnRequest func(*parse.Request)
	// OnBan must be set for Run.
	OnBan func(banner.Record)
}

// A Summary closes a replay.
type Summary struct {
	Lines, Unparsed uint64
	Jails           []JailSummary
	Warnings        []string
	// Misread has those of the warnings that say why lines were not understood.
	Misread []string
}

// A JailSummary is what one jail made of the logs.
type JailSummary struct {
	jail.Status
	Bans int
}

// Run merges the inputs by time, and passes on each ban. The inputs stand in for every logpath
// and witness. An input that breaks off is read as far as it goes, and is then the error.
func Run(ctx context.Context, options Options, inputs []*Input) (Summary, error) {
	r := begin(options, inputs)
	var waiting queue
	for _, c := range r.cursors {
		if c.advance(ctx) {
			waiting = append(waiting, c)
		}
	}
	return r.end(ctx, waiting.drain(ctx, r.pipeline))
}

// Skim is Run for a caller that wants only the requests. No jail counts anything.
func Skim(ctx context.Context, options Options, inputs []*Input) (Summary, error) {
	r := begin(options, inputs)
	for _, c := range r.cursors {
		c.log.Skim()
		for c.load(ctx) {
			c.log.Skim()
		}
	}
	return r.end(ctx, time.Now())
}

// A replay is one under way.
type replay struct {
	pipeline *pipeline.Pipeline
	cursors  []*cursor
	warnings []string
	// bans counts those of each jail.
	bans map[string]int
}

func begin(options Options, inputs []*Input) *replay {
	r := &replay{bans: map[string]int{}}
	for _, input := range inputs {
		c := &cursor{input: input}
		c.first, c.err = input.Next()
		c.wrapper = wrapperOf(options.Settings, input.Name, c.first.Data)
		r.cursors = append(r.cursors, c)
	}
	hasError, hasAccess, zone := kindsOf(options.Settings, r.cursors)
	settings, warnings := fitToInputs(options.Settings, hasError, hasAccess)
	settings.CountsTraffic = true
	r.warnings = warnings

	rules := client.NewRules(options.Policy, nil)
	r.pipeline = pipeline.New(rules, banner.New(rules), pipeline.Options{OnRequest: options.OnRequest, OnBan: func(ban pipeline.Ban) {
		r.bans[ban.Jail]++
		options.OnBan(ban.Record)
	}})
	r.pipeline.Configure(settings, rules, time.Time{})
	r.pipeline.SetResolved(options.Resolved)
	for _, c := range r.cursors {
		c.log = r.pipeline.Log(c.input.Name, settings.Patterns())
		c.log.Zone = zone
		c.log.SetWrapper(c.wrapper)
		c.log.Load(c.first, time.Now())
	}
	return r
}

func (r *replay) end(ctx context.Context, now time.Time) (Summary, error) {
	summary := Summary{Warnings: r.warnings}
	status := r.pipeline.Status(now)
	for _, log := range status.Logs {
		summary.Lines += log.Lines
		summary.Unparsed += log.Unparsed
	}
	for _, j := range status.Jails {
		summary.Jails = append(summary.Jails, JailSummary{j, r.bans[j.Name]})
	}
	for _, problem := range status.Problems {
		if problem.Kind != health.LogMismatch || len(summary.Jails) == 1 {
			summary.Warnings = append(summary.Warnings, problem.Message)
		}
		if problem.Kind == health.LogUnparsed {
			summary.Misread = append(summary.Misread, problem.Message)
		}
	}
	failures := []error{ctx.Err()}
	for _, c := range r.cursors {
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
