package jails

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
	"github.com/edgeban/edgeban/internal/source/catalog"
	"github.com/edgeban/edgeban/internal/source/file"
	"github.com/edgeban/edgeban/internal/source/journal"
)

// This file chooses between a jail's logpath and the journal.

// syslogFiles are those in /var/log that hold copies of the journal's entries, on hosts that have a syslog daemon.
var syslogFiles = strings.Fields("auth.log secure mail.log mail.warn maillog syslog messages daemon.log user.log")

func isOwnFile(path string) bool {
	return filepath.Dir(path) != "/var/log" || !slices.Contains(syslogFiles, filepath.Base(path))
}

// chooseLogs puts the journal in the place of logpath, if the jail is to read that, and reports whether it is.
func chooseLogs(s *reader.Section, j *jail.Settings) (isJournal bool) {
	var backends []reader.Invocation
	reader.Key(s, "backend", &backends, reader.ParseInvocations)
	wanted := len(backends) > 0 && strings.EqualFold(backends[0].Name, "systemd")
	if !readsJournal(j, wanted) {
		if wanted && len(catalog.Files(j.Logs)) > 0 {
			s.Warn(s.At("backend"), fmt.Sprintf("[%s] reads its logpath, which comes before backend = systemd: leave logpath empty to read the journal, or set backend = auto", j.Name))
		}
		return false
	}
	if i := slices.IndexFunc(j.Logs, isOwnFile); i >= 0 {
		s.Warn(j.LogsAt, fmt.Sprintf("%s matches no file, so [%s] reads the journal, as backend = systemd says: correct the path, or leave logpath empty if the program logs there", j.Logs[i], j.Name))
	}
	text := j.Filter.JournalMatch
	for _, option := range journal.Options {
		if wanted && backends[0].Options[option] != "" {
			text += "\n" + option + "=" + strconv.Quote(backends[0].Options[option])
		}
	}
	query, err := journal.ParseQuery(text)
	if err != nil {
		s.Mistake(s.At("journalmatch"), "journalmatch: "+err.Error())
	} else if query.Match() == "" {
		s.Warn(s.At("backend"), fmt.Sprintf("[%s] has no journalmatch, so it reads all that root writes to the journal, and nothing else: add journalmatch = _SYSTEMD_UNIT=NAME.service", j.Name))
	}
	j.Logs = []string{query.Pattern()}
	j.Wrapper = wrapper.None
	return true
}

func readsJournal(j *jail.Settings, wanted bool) bool {
	hasMatch := j.Filter.JournalMatch != ""
	onlySyslog := !slices.ContainsFunc(j.Logs, isOwnFile)
	switch {
	case len(j.Logs) == 0:
		return wanted || hasMatch
	case len(catalog.Files(j.Logs)) < len(j.Logs):
		return false
	case !slices.ContainsFunc(j.Logs, mayExist):
		return wanted && hasMatch || onlySyslog && (wanted || hasMatch)
	}
	// A file that exists is read on, so that an upgrade changes no jail that works. But no earlier version ran these
	// filters, and any user can write to syslog's files.
	neverRan := j.Filter.MayMatchSlowly != nil || j.Filter.FollowsConnections
	return wanted && hasMatch && onlySyslog && neverRan
}

func mayExist(pattern string) bool {
	_, err := file.Expand(pattern)
	return err == nil || errors.Is(err, fs.ErrPermission)
}

// checkWrappers finds the jails that disagree on a file, which is unwrapped once for all of them.
func checkWrappers(l *reader.Loader, jails []*jail.Settings) {
	for _, j := range jails {
		for _, other := range jails {
			shared := slices.IndexFunc(j.Logs, func(log string) bool { return slices.Contains(other.Logs, log) })
			if !j.Enabled || !other.Enabled || shared < 0 || other.Wrapper == wrapper.None || j.Wrapper == other.Wrapper {
				continue
			}
			message := fmt.Sprintf("[%s] has logwrapper = %s for %s, which holds for [%s] too: give both the same", other.Name, other.Wrapper, j.Logs[shared], j.Name)
			if j.Wrapper != wrapper.None {
				l.Mistake(j.LogsAt, message)
			} else if j.Filter != nil && j.Filter.ReadsText() {
				l.Warn(j.LogsAt, message)
			}
		}
	}
}
