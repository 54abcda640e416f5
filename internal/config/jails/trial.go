package jails

import (
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
	"github.com/edgeban/edgeban/internal/source"
)

// Trial puts a filter, by its name or path and with any options in brackets, in a jail of its own.
// That reads logs as the filter's own jail does, or else as the first one.
func Trial(dir string, all []*jail.Settings, name string) (*jail.Settings, error) {
	named := reader.Invocation{Name: name}
	if open := strings.IndexByte(name, '['); open > 0 {
		withOptions, err := parseFilterName("_" + name[open:])
		if err != nil {
			return nil, err
		}
		named = reader.Invocation{Name: name[:open], Options: withOptions.Options}
	}
	trial := modelFor(all, named.Name)
	if named.Options == nil && strings.EqualFold(trial.FilterName, name) {
		named.Options = trial.FilterOptions
	}
	isJournal := func(log string) bool { return strings.HasPrefix(log, source.JournalPrefix) }
	wants := filterWants{journal: named.Options["logtype"] == "journal"}
	if strings.EqualFold(trial.FilterName, named.Name) && slices.ContainsFunc(trial.Logs, isJournal) {
		wants.journal = true
	}
	if wants.journal { // journalctl prints its entries as syslog does
		trial.Wrapper = wrapper.Syslog
	}
	l := &reader.Loader{Dir: dir}
	var found *filterReader
	trial.Filter, found = readFilter(l, named, ini.Position{File: dir}, wants)
	trial.ReadsErrors = true
	l.Mistakes = append(l.Mistakes, found.unsupported...)
	return &trial, l.Err()
}

// FilterValue is that of one key in a filter's files, or empty.
func FilterValue(dir, name, key string) string {
	_, found := readFilter(&reader.Loader{Dir: dir}, reader.Invocation{Name: name}, ini.Position{File: dir}, filterWants{})
	text, _ := found.setting(key)
	return text
}

// modelFor prefers a jail with that filter, and then one that is enabled.
func modelFor(all []*jail.Settings, filterName string) jail.Settings {
	enabled := slices.DeleteFunc(slices.Clone(all), func(j *jail.Settings) bool { return !j.Enabled })
	candidates := slices.Concat(enabled, all)
	if len(candidates) == 0 {
		return jail.Settings{Format: nginxlog.Default}
	}
	i := slices.IndexFunc(candidates, func(j *jail.Settings) bool { return strings.EqualFold(j.FilterName, filterName) })
	return *candidates[max(i, 0)]
}

// A Skipped jail does not run. Its Reason says what to do.
type Skipped struct{ Name, Reason string }
