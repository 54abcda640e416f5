package config

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/safetext"
	"github.com/edgeban/edgeban/internal/source/catalog"
)

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

func between(least, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("%q is no whole number from %d to %d", text, least, most)
		}
		return n, nil
	}
}

func parsePositive(text string) (float64, error) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || !(n > 0 && n <= 1e9) {
		return 0, fmt.Errorf("%q is no number above zero", text)
	}
	return n, nil
}

func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if i := slices.IndexFunc(choices, func(choice T) bool { return strings.EqualFold(string(choice), text) }); i >= 0 {
			return choices[i], nil
		}
		names := make([]string, len(choices))
		for i, choice := range choices {
			names[i] = string(choice)
		}
		return "", fmt.Errorf("%q is unknown: %s", text, suggest(text, names))
	}
}

func listOf[T any](parse func(string) (T, error)) func(string) ([]T, error) {
	return func(text string) ([]T, error) {
		var list []T
		for _, item := range ini.List(text) {
			parsed, err := parse(item)
			if err != nil {
				return nil, err
			}
			list = append(list, parsed)
		}
		return list, nil
	}
}

func parseName(text string) (string, error) {
	if !safetext.IsName(text) {
		return "", fmt.Errorf("%q is no name: use up to 128 letters, digits, dots, dashes and underscores", text)
	}
	return text, nil
}

var headerPattern = regexp.MustCompile(`^[\w-]+$`)

func parseHeaderName(text string) (string, error) {
	if !headerPattern.MatchString(text) {
		return "", fmt.Errorf("%q is no header name: write one, such as X-Forwarded-For", text)
	}
	return text, nil
}

// pathBreak parts paths only before a slash, so that a path may hold spaces and commas.
var pathBreak = regexp.MustCompile(`[,\s]+/`)

// startingPlace is fail2ban's word for where to begin. edgeban always resumes, or begins at the end.
var startingPlace = regexp.MustCompile(`\s+(head|tail)$`)

func parseGlobs(text string) ([]string, error) {
	var globs []string
	for line := range strings.Lines(pathBreak.ReplaceAllString(text, "\n/")) {
		glob, err := catalog.Parse(startingPlace.ReplaceAllString(strings.Trim(line, ", \n"), ""))
		if err != nil {
			return nil, err
		}
		globs = append(globs, glob)
	}
	return globs, nil
}

// parseListener takes host:port, or nothing or "off" for no listener.
func parseListener(text string) (string, error) {
	if text == "" || strings.EqualFold(text, "off") {
		return "", nil
	}
	_, port, err := net.SplitHostPort(text)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return "", fmt.Errorf("%q is no address to listen on: write 127.0.0.1:9429, [::1]:9429 or off", text)
	}
	return text, nil
}

func parseText(text string) (string, error) { return text, nil }
