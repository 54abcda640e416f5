package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

// This file checks that a jail's filter, logs and formats fit together.

// completeJail loads the filter of a jail that is enabled. It returns what keeps the jail from running.
func completeJail(s *section, j *jail.Settings, c *Config, unsupported []Finding) []Finding {
	var found *reading
	j.Filter, found = readFilter(s.loader, invocation{name: j.FilterName, options: j.FilterOptions}, s.at("filter"), s)
	unsupported = append(unsupported, found.unsupported...)
	if len(unsupported) > 0 {
		for i := range unsupported {
			unsupported[i].Message += ". Leave that jail to fail2ban, and disable it here"
		}
		return unsupported
	}
	if v := s.raw("logpath"); v == nil || v.Text == "" {
		s.mistake(j.LogsAt, fmt.Sprintf("[%s] reads no log: add logpath = %s", j.Name, defaultAccessLog))
	}
	if j.Filter == nil {
		return nil
	}
	j.Filter.LimitStatuses = c.Nginx.RefusalStatuses
	// A pattern does not say which log it is for. Where this guess is wrong, status says so.
	namedSo := slices.ContainsFunc(j.Logs, func(path string) bool {
		return jail.NamedAsErrorLog(path) && c.Logs.For(path, nil).Kind != parse.Text
	})
	j.ReadsErrors = forNginxErrors(j) || j.Filter.ReadsText() && (s.own.Value("witness") != nil || namedSo)
	if j.ReadsErrors {
		checkWitness(s, j, c)
	} else {
		j.Witnesses = nil
	}
	for _, risk := range found.risks {
		s.warn(risk.Position, risk.Message)
	}
	if c.Listen.Proxy != "" {
		checkForOwnAnswers(s, j)
	}
	switch {
	case len(j.Witnesses) > 0:
		return checkFormats(s, j, j.Witnesses, [][]string{{"status"}}, c)
	case j.Filter.Log == parse.Access:
		return checkFormats(s, j, j.Logs, j.Needs(), c)
	}
	return nil
}

func forNginxErrors(j *jail.Settings) bool {
	return j.Filter.Log == parse.Error || j.Filter.Mentions("client: ", "limiting", "delaying")
}

func checkWitness(s *section, j *jail.Settings, c *Config) {
	if v := s.value("witness_status"); v != nil {
		if err := j.Filter.SetWitnessStatuses(v.Text); err != nil {
			s.refuse(v, err)
		}
	}
	if len(j.Witnesses) == 0 {
		s.warn(j.WitnessesAt, fmt.Sprintf("[%s] has no witness, so any client can get any address banned by planting lines in the error log: set witness to the access log", j.Name))
		return
	}
	if why := j.Filter.NeverWitnessed(); why != "" {
		s.warn(s.at("filter"), fmt.Sprintf("[%s] counts nothing: %s", j.Name, why))
	}
	if s.raw("witness") != nil || !forNginxErrors(j) {
		return
	}
	for _, log := range j.Logs {
		beside := slices.ContainsFunc(j.Witnesses, func(witness string) bool { return filepath.Dir(witness) == filepath.Dir(log) })
		setTogether := s.defaults.Value("nginx_access_log") != nil && slices.Contains(c.Nginx.ErrorLogs, log)
		if !beside && !setTogether {
			s.warn(j.LogsAt, fmt.Sprintf("[%s] counts a line of %s only once an access log confirms it, and looks for that in %s: "+
				"set witness to the access log of the same site", j.Name, log, strings.Join(j.Witnesses, " ")))
		}
	}
}

func checkForOwnAnswers(s *section, j *jail.Settings) {
	globs, at := j.Logs, j.LogsAt
	if j.ReadsErrors {
		globs, at = j.Witnesses, j.WitnessesAt
	}
	for _, glob := range globs {
		if parse.Fits(glob, nginxlog.AnswersPath) {
			s.warn(at, fmt.Sprintf("[%s] also reads the proxy's answers in %s, so refusals that a stranger caused can get a client banned: narrow %s", j.Name, nginxlog.AnswersPath, glob))
		}
	}
}

// checkFormats warns of the logs that lack what a jail needs. If all of them do, that keeps it from running.
func checkFormats(s *section, j *jail.Settings, logs []string, needs [][]string, c *Config) []Finding {
	var lacks []Finding
	usable := false
	for _, log := range logs {
		for _, format := range j.FormatsOf(log, log) {
			if lacking := nginxlog.Lacking(needs, format.Has); lacking != "" {
				lacks = append(lacks, Finding{s.at("logformat"), fmt.Sprintf("the logformat of %s has no %s: log that, or disable the jail", log, lacking)})
				continue
			}
			usable = true
			checkFormat(s, j, format, needs, c)
		}
	}
	if !usable {
		return lacks
	}
	for _, f := range lacks {
		s.warn(f.Position, fmt.Sprintf("[%s] is off for some lines, since %s", j.Name, f.Message))
	}
	return nil
}

func checkFormat(s *section, j *jail.Settings, format *nginxlog.Format, needs [][]string, c *Config) {
	at := s.at("logformat")
	read := append(slices.Concat(needs...), "remote_addr", "time_local", "time_iso8601")
	if len(c.Clients.TrustedProxies) > 0 {
		read = append(read, c.Clients.HeaderVariable)
	}
	for _, variable := range read {
		if format.Exposed(variable) {
			s.warn(at, fmt.Sprintf("a client can make $%s unreadable in this logformat, and so escape its strikes: put each variable that holds client text in double quotes", variable))
		}
	}
	if slices.Contains(read, "request_uri") && !format.Has("request") && !format.Has("request_uri") {
		s.warn(at, fmt.Sprintf(`[%s] tests the path, but $uri is where try_files, rewrite or error_page led, and not what the client asked for: log "$request"`, j.Name))
	}
	if !format.HasTime() {
		s.warn(at, "logformat has no $time_local, $time_iso8601 or $msec, so lines count when they are read, and those written while edgeban was stopped do not count")
	}
}
