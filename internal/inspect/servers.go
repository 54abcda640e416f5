package inspect

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/survey"
)

// compareServers finds the floods that nginx logs well enough, but that no jail would ban.
func (c *comparison) compareServers() {
	for _, server := range c.Servers {
		if !server.NeedsJail() || !c.compareCoverage(server) {
			continue
		}
		for _, site := range server.Sites {
			if site.Banning != nil {
				c.compareLimit(server, *site.Banning)
			}
		}
		c.comparePorts(server)
	}
}

func (j reader) reads(log *survey.Log) bool { return j.logs.has(log) || j.witnesses.has(log) }

func (j reader) covers(server *survey.Server) bool {
	return slices.ContainsFunc(server.Sites, func(site *survey.Site) bool {
		return slices.ContainsFunc(site.Events(), func(e survey.Event) bool { return e.In(j.reads) })
	})
}

// compareCoverage is silent on a server without a usable log, of which the survey has spoken.
func (c *comparison) compareCoverage(server *survey.Server) (covered bool) {
	if slices.ContainsFunc(c.jails, func(j reader) bool { return j.covers(server) }) {
		return true
	}
	mend := update
	if !slices.ContainsFunc(c.cfg.Jails, func(j *jail.Settings) bool { return j.Name == "nginx-429" }) {
		mend = "a jail.conf on disk has replaced the built-in jails. Add [nginx-429] again, as fail2ban.md in the manual shows"
	}
	for _, site := range server.Sites {
		if log := usableLog(site.Events()...); log != "" {
			c.advice.Warn(server.Directive, fmt.Sprintf("no jail covers %s, since none reads %s: %s", survey.Label(server.Directive), log, mend))
			break
		}
	}
	return false
}

func usableLog(events ...survey.Event) (path string) {
	for _, e := range events {
		if i := slices.IndexFunc(e.Writes, survey.Write.Usable); i >= 0 {
			return e.Writes[i].Log.Path
		}
	}
	return ""
}

func (c *comparison) compareLimit(server *survey.Server, limit survey.Limit) {
	if slices.ContainsFunc(c.jails, func(j reader) bool { return c.bans(j, limit) }) {
		return
	}
	isRead := func(log *survey.Log) bool {
		return slices.ContainsFunc(c.jails, func(j reader) bool { return j.reads(log) })
	}
	problem := "refusals by this limit lead to no ban, since "
	switch {
	case !limit.Refusal.In(isRead):
		problem += "no jail reads " + usableLog(limit.Refusal) + ": " + update
	case !limit.ErrorLine.In(isRead) && limit.ErrorLine.Readable():
		problem += "no jail reads " + usableLog(limit.ErrorLine) + ": " + update
	default:
		problem += fmt.Sprintf("no jail that is enabled counts them for %s: see to nginx-429, or to nginx-limit-req and its witness", survey.Label(server.Directive))
	}
	c.advice.Warn(limit.Directive, problem)
}

// bans reports whether a jail counts a limit's refusals, by their access lines or their error lines.
func (c *comparison) bans(j reader, limit survey.Limit) bool {
	status := limit.Refusal.Status
	counts := func(log *survey.Log) bool {
		return j.logs.has(log) && !slices.Contains(c.cfg.Logs.For(log.Path, []string{j.logs[log]}).SharedStatuses, status)
	}
	if limit.Refusal.In(counts) && j.Reads(parse.Access) && j.countsStatus(status) {
		return true
	}
	confirmed := len(j.Witnesses) == 0 || limit.Refusal.In(j.witnesses.has)
	return confirmed && limit.ErrorLine.In(j.logs.has) && j.Reads(parse.Error) && j.countsErrorLine(limit)
}

func (j reader) countsStatus(status int) bool {
	if j.Filter.ReadsText() {
		return j.Filter.Mentions(strconv.Itoa(status))
	}
	example := fmt.Sprintf(`203.0.113.9 - - [02/Jan/2026:15:04:05 +0000] "GET / HTTP/1.1" %d 1 "-" "-"`, status)
	return j.matches(parse.Access, example)
}

func (j reader) countsErrorLine(limit survey.Limit) bool {
	if j.Filter.ReadsText() {
		return j.Filter.Mentions("limiting")
	}
	message := "requests, excess: 1.000"
	if limit.Name == "limit_conn" {
		message = "connections"
	}
	example := fmt.Sprintf(`2026/01/02 15:04:05 [error] 1#1: *1 limiting %s by zone %q, client: 203.0.113.9, server: _, request: "GET / HTTP/1.1"`, message, limit.Zone.Name)
	return j.matches(parse.Error, example)
}

func (j reader) matches(kind parse.Kind, line string) bool {
	var parser parse.Parser
	var event parse.Event
	parser.Configure(kind, []*nginxlog.Format{nginxlog.Default}, false)
	return parser.Parse([]byte(line), &event) == nil && j.Filter.NewMatcher().Match(&event, &filter.Match{})
}

func (c *comparison) comparePorts(server *survey.Server) {
	for _, j := range c.jails {
		if j.Enforce != banner.Drop || !j.covers(server) {
			continue
		}
		for _, port := range server.Ports {
			switch {
			case j.Ports.Contains(port):
			case j.Ports == c.cfg.Nginx.Ports:
				c.advice.Warn(server.Directive, fmt.Sprintf("clients reach this server on port %d, where no ban takes effect, since it is not in the ports of [nginx]: %s", port, update))
			default:
				c.advice.Warn(server.Directive, fmt.Sprintf("clients reach this server on port %d, where no ban by [%s] takes effect: add it to that jail's port", port, j.Name))
			}
		}
	}
}
