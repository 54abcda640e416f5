package jails

import (
	"regexp"
	"strings"

	"github.com/edgeban/edgeban/internal/ini/value"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
	"github.com/edgeban/edgeban/internal/source/catalog"
)

// pathBreak parts paths only before a slash or the name of a source, so that a path may hold spaces and commas.
var pathBreak = regexp.MustCompile(`[,\s]+(/|syslog:|journal:)`)

// startingPlace is fail2ban's word for where to begin. edgeban always resumes, or begins at the end.
var startingPlace = regexp.MustCompile(`\s+(head|tail)$`)

func parseLogpaths(text string) ([]string, error) {
	var globs []string
	for line := range strings.Lines(pathBreak.ReplaceAllString(text, "\n$1")) {
		glob, err := catalog.Parse(startingPlace.ReplaceAllString(strings.Trim(line, ", \n"), ""))
		if err != nil {
			return nil, err
		}
		globs = append(globs, glob)
	}
	return globs, nil
}

// ParseWrapper reads logwrapper, which may be empty.
func ParseWrapper(text string) (wrapper.Kind, error) {
	if text == "" {
		return wrapper.None, nil
	}
	return value.OneOf(wrapper.Docker, wrapper.CRI, wrapper.Syslog)(text)
}
