package config

import (
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/config/jails"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/source/catalog"
)

// readLogs takes the sections [log PATH] out of doc.
func readLogs(l *reader.Loader, doc *ini.Document) (logs parse.Logs) {
	doc.Sections = slices.DeleteFunc(doc.Sections, func(own *ini.Section) bool {
		kind, path, _ := strings.Cut(own.Name, " ")
		if !strings.EqualFold(kind, "log") {
			return false
		}
		pattern, err := catalog.Parse(path)
		if err != nil {
			l.Mistake(own.Position, "write [log PATH]: "+err.Error())
		}
		log := readLog(&reader.Section{Loader: l, Own: own})
		log.Pattern = pattern
		logs = append(logs, log)
		return true
	})
	return logs
}

func readLog(s *reader.Section) (log parse.Settings) {
	for n := 1; n == 1 || s.Raw(parse.FormatKey(n)) != nil; n++ {
		var format *nginxlog.Format
		reader.Key(s, parse.FormatKey(n), &format, nginxlog.Compile)
		if format != nil {
			log.Formats = append(log.Formats, format)
		}
	}
	reader.Key(s, "kind", &log.Kind, value.OneOf(parse.Access, parse.Error, parse.Text))
	reader.Key(s, "logwrapper", &log.Wrapper, jails.ParseWrapper)
	reader.Key(s, "copies", &log.Copies, value.Between(1, parse.MaxCopies))
	reader.Key(s, "shared_status", &log.SharedStatuses, filter.ParseStatuses)
	reader.Key(s, "flush", &log.Flush, duration.Parse)
	s.RefuseUnknown()
	warnOfLostToInit(s)
	return log
}
