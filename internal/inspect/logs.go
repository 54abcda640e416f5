package inspect

import (
	"fmt"
	"slices"

	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/survey"
)

// compareLogs looks at how the logs that jails do read are read.
func (c *comparison) compareLogs() {
	excusing := c.fitting(c.cfg.Nginx.ErrorLogs)
	for _, j := range c.jails {
		counts := func(log *survey.Log) bool { return j.logs.has(log) && j.Reads(parse.Access) }
		reading := c.Reading(func(log *survey.Log) bool {
			if log.IsErrorLog() {
				return excusing.has(log)
			}
			return counts(log)
		})
		for _, log := range c.Logs {
			switch {
			case log.IsErrorLog():
			case counts(log):
				c.compareFormats(log, j.logs[log])
				c.compareCounting(log, j.logs[log], reading[log])
			case j.witnesses.has(log):
				c.compareFormats(log, j.witnesses[log])
			}
		}
	}
}

func (c *comparison) compareFormats(log *survey.Log, pattern string) {
	if flaw := log.Flaw; flaw != nil && flaw.Forgeable {
		c.advice.Warn(flaw.At, "jails read "+log.Path+", so a client can get others banned: "+flaw.Problem, flaw.Fix...)
		return
	}
	var readers []*jail.Settings
	for _, j := range c.jails {
		// A failregex needs no format.
		if j.logs.has(log) && !j.Filter.ReadsText() || j.witnesses.has(log) {
			readers = append(readers, j.Settings)
		}
	}
	formats := jail.FormatsFor(readers, log.Path, []string{pattern})
	for _, format := range log.Formats {
		if readers != nil && format.Compiled != nil && !nginxlog.Reads(formats, format.Compiled) {
			c.advice.Warn(log.Directive, fmt.Sprintf("nginx writes %s in the format %s, which is not its logformat, so those lines are no strikes: %s", log.Path, format.Name, update))
		}
	}
}

func (c *comparison) compareCounting(log *survey.Log, pattern string, needed *survey.Counting) {
	declared := c.cfg.Logs.For(log.Path, []string{pattern})
	if needed.Copies > declared.Copies {
		where := "more than once in " + log.Path
		if len(needed.Beside) > 0 {
			where = "both in " + min(log.Path, needed.Beside[0].Path) + " and in " + max(log.Path, needed.Beside[0].Path)
		}
		c.advice.Warn(log.Directive, "a request is logged "+where+", and so can count twice: "+update)
	}
	for _, status := range needed.SharedStatuses {
		if !slices.Contains(declared.SharedStatuses, status) {
			c.advice.Warn(log.Directive, fmt.Sprintf("others can cause the %ds in this log, and no error log that edgeban reads says which, so they can ban the wrong client: %s", status, update))
		}
	}
}
