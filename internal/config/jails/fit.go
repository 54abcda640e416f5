package jails

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

// This file checks that a jail's filter, logs and formats fit together.

// completeJail loads the filter of a jail that is enabled. It returns what keeps the jail from running.
func completeJail(s *reader.Section, j *jail.Settings, host *Host, unsupported []reader.Finding) []reader.Finding {
	named := reader.Invocation{Name: j.FilterName, Options: j.FilterOptions}
	wants := filterWants{user: s, captures: usesCaptures(j.Actions)}
	var found *filterReader
	j.Filter, found = readFilter(s.Loader, named, s.At("filter"), wants)
	unsupported = append(unsupported, found.unsupported...)
	if len(unsupported) > 0 {
		for i := range unsupported {
			unsupported[i].Message += ". Leave that jail to fail2ban, and disable it here"
		}
		return unsupported
	}
	// A replay reads files, whatever the jail does.
	if j.Filter != nil && chooseLogs(s, j) && j.Filter.ReadsText() && !s.WithoutSecrets {
		wants.journal = true
		j.Filter, found = readFilter(s.Loader, named, s.At("filter"), wants)
	}
	if v := s.Raw("logpath"); len(j.Logs) == 0 && (v == nil || v.Text == "") && (j.Filter != nil || cmp.Or(s.Raw("backend"), s.Raw("journalmatch")) == nil) {
		s.Mistake(j.LogsAt, fmt.Sprintf("[%s] reads no log: add logpath = %s", j.Name, defaultAccessLog))
	}
	if j.Filter == nil {
		return nil
	}
	j.Filter.LimitStatuses = host.Nginx.RefusalStatuses
	j.ReadsErrors = readsErrorLog(s, j, host)
	if j.ReadsErrors {
		checkWitness(s, j, host)
	} else {
		j.Witnesses = nil
	}
	for _, risk := range found.risks {
		s.Warn(risk.Position, risk.Message)
	}
	checkPorts(s, j, host)
	if host.Proxy != "" {
		checkForOwnAnswers(s, j)
	}
	switch {
	case len(j.Witnesses) > 0:
		return checkFormats(s, j, j.Witnesses, [][]string{{"status"}}, host)
	case j.Filter.LogKind == parse.Access:
		return checkFormats(s, j, j.Logs, j.Needs(), host)
	}
	return nil
}

// otherService matches fail2ban's filters for what is no web site. Their ports stand in its jail.conf, which may not have been copied.
var otherService = regexp.MustCompile(`^(postfix|dovecot|exim|sendmail|courier|cyrus|sieve|sshd|dropbear|pam-|mysqld|mongodb|named|asterisk)|ftpd$`)

func checkPorts(s *reader.Section, j *jail.Settings, host *Host) {
	if s.Raw("port") == nil && j.Ports == host.Nginx.Ports && j.Enforce == banner.Drop && otherService.MatchString(j.FilterName) {
		s.Warn(s.Own.Position, fmt.Sprintf("[%s] names no port, so it bans on the web ports and leaves its own service open: add its ports, as in port = smtp,submission,imaps", j.Name))
	}
}

// readsErrorLog guesses for a pattern, which does not say which log it is for. Where the guess is wrong, status says so.
func readsErrorLog(s *reader.Section, j *jail.Settings, host *Host) bool {
	namedSo := slices.ContainsFunc(j.Logs, func(path string) bool {
		return jail.NamedAsErrorLog(path) && host.Logs.For(path, nil).Kind != parse.Text
	})
	return forNginxErrors(j) || j.Filter.ReadsText() && (s.Own.Value("witness") != nil || namedSo)
}

func forNginxErrors(j *jail.Settings) bool {
	return j.Filter.LogKind == parse.Error || j.Filter.Mentions("client: ", "limiting", "delaying")
}

func checkWitness(s *reader.Section, j *jail.Settings, host *Host) {
	if v := s.Value("witness_status"); v != nil {
		if err := j.Filter.SetWitnessStatuses(v.Text); err != nil {
			s.Refuse(v, err)
		}
	}
	if len(j.Witnesses) == 0 {
		s.Warn(j.WitnessesAt, fmt.Sprintf("[%s] has no witness, so any client can get any address banned by planting lines in the error log: set witness to the access log", j.Name))
		return
	}
	if why := j.Filter.NeverWitnessed(); why != "" {
		s.Warn(s.At("filter"), fmt.Sprintf("[%s] counts nothing: %s", j.Name, why))
	}
	if s.Raw("witness") != nil || !forNginxErrors(j) {
		return
	}
	for _, log := range j.Logs {
		beside := slices.ContainsFunc(j.Witnesses, func(witness string) bool { return filepath.Dir(witness) == filepath.Dir(log) })
		setTogether := s.Defaults.Value("nginx_access_log") != nil && slices.Contains(host.Nginx.ErrorLogs, log)
		if !beside && !setTogether {
			s.Warn(j.LogsAt, fmt.Sprintf("[%s] counts a line of %s only once an access log confirms it, and looks for that in %s: "+
				"set witness to the access log of the same site", j.Name, log, strings.Join(j.Witnesses, " ")))
		}
	}
}

func checkForOwnAnswers(s *reader.Section, j *jail.Settings) {
	globs, at := j.Logs, j.LogsAt
	if j.ReadsErrors {
		globs, at = j.Witnesses, j.WitnessesAt
	}
	for _, glob := range globs {
		if parse.Fits(glob, nginxlog.AnswersPath) {
			s.Warn(at, fmt.Sprintf("[%s] also reads the proxy's answers in %s, so refusals that a stranger caused can get a client banned: narrow %s", j.Name, nginxlog.AnswersPath, glob))
		}
	}
}

// checkFormats warns of the logs that lack what a jail needs. If all of them do, that keeps it from running.
func checkFormats(s *reader.Section, j *jail.Settings, logs []string, needs [][]string, host *Host) []reader.Finding {
	var lacks []reader.Finding
	usable := false
	for _, log := range logs {
		for _, format := range j.FormatsOf(log, log) {
			if lacking := nginxlog.Lacking(needs, format.Has); lacking != "" {
				lacks = append(lacks, reader.Finding{Position: s.At("logformat"), Message: fmt.Sprintf("the logformat of %s has no %s: log that, or disable the jail", log, lacking)})
				continue
			}
			usable = true
			checkFormat(s, j, format, needs, host)
		}
	}
	if !usable {
		return lacks
	}
	for _, f := range lacks {
		s.Warn(f.Position, fmt.Sprintf("[%s] is off for some lines, since %s", j.Name, f.Message))
	}
	return nil
}

func checkFormat(s *reader.Section, j *jail.Settings, format *nginxlog.Format, needs [][]string, host *Host) {
	at := s.At("logformat")
	read := append(slices.Concat(needs...), "remote_addr", "time_local", "time_iso8601")
	if len(host.Clients.TrustedProxies) > 0 {
		read = append(read, host.Clients.HeaderVariable)
	}
	for _, variable := range read {
		if format.Exposed(variable) {
			s.Warn(at, fmt.Sprintf("a client can make $%s unreadable in this logformat, and so escape its strikes: put each variable that holds client text in double quotes", variable))
		}
	}
	if slices.Contains(read, "request_uri") && !format.Has("request") && !format.Has("request_uri") {
		s.Warn(at, fmt.Sprintf(`[%s] tests the path, but $uri is where try_files, rewrite or error_page led, and not what the client asked for: log "$request"`, j.Name))
	}
	if !format.HasTime() {
		s.Warn(at, "logformat has no $time_local, $time_iso8601 or $msec, so lines count when they are read, and those written while edgeban was stopped do not count")
	}
}
