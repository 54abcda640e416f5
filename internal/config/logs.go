package config

import (
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/source/catalog"
)

// readLogs takes the sections [log PATH] out of doc.
func readLogs(l *loader, doc *ini.Document) (logs parse.Logs) {
	doc.Sections = slices.DeleteFunc(doc.Sections, func(own *ini.Section) bool {
		kind, path, _ := strings.Cut(own.Name, " ")
		if !strings.EqualFold(kind, "log") {
			return false
		}
		pattern, err := catalog.Parse(path)
		if err != nil {
			l.mistake(own.Position, "write [log PATH]: "+err.Error())
		}
		log := readLog(&section{loader: l, own: own})
		log.Pattern = pattern
		logs = append(logs, log)
		return true
	})
	return logs
}

func readLog(s *section) (log parse.Settings) {
	for n := 1; n == 1 || s.raw(parse.FormatKey(n)) != nil; n++ {
		var format *nginxlog.Format
		read(s, parse.FormatKey(n), &format, nginxlog.Compile)
		if format != nil {
			log.Formats = append(log.Formats, format)
		}
	}
	read(s, "kind", &log.Kind, oneOf(parse.Access, parse.Error, parse.Text))
	read(s, "copies", &log.Copies, between(1, parse.MaxCopies))
	read(s, "shared_status", &log.SharedStatuses, filter.ParseStatuses)
	read(s, "flush", &log.Flush, duration.Parse)
	s.refuseUnknown()
	return log
}
