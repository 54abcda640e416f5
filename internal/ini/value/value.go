// Package value reads the plain values of settings. Each error says what to write instead.
package value

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/safetext"
)

// Path reads an absolute one.
func Path(text string) (string, error) {
	if !filepath.IsAbs(text) || strings.Contains(text, "\n") || strings.Contains(text, " #") {
		return "", fmt.Errorf("%q is no absolute path: begin it with a slash", text)
	}
	return filepath.Clean(text), nil
}

// Bool reads true, yes, on or 1, or their opposites.
func Bool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

// Between reads a whole number.
func Between(least, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("%q is no whole number from %d to %d", text, least, most)
		}
		return n, nil
	}
}

// Positive reads a number above zero.
func Positive(text string) (float64, error) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || !(n > 0 && n <= 1e9) {
		return 0, fmt.Errorf("%q is no number above zero", text)
	}
	return n, nil
}

// OneOf reads one of some words, in any letter case.
func OneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if i := slices.IndexFunc(choices, func(choice T) bool { return strings.EqualFold(string(choice), text) }); i >= 0 {
			return choices[i], nil
		}
		names := make([]string, len(choices))
		for i, choice := range choices {
			names[i] = string(choice)
		}
		return "", fmt.Errorf("%q is unknown: %s", text, Suggest(text, names))
	}
}

// ListOf reads items between commas, spaces or line breaks.
func ListOf[T any](parse func(string) (T, error)) func(string) ([]T, error) {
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

// Name reads one that is safe in a log, a label and a Redis key.
func Name(text string) (string, error) {
	if !safetext.IsName(text) {
		return "", fmt.Errorf("%q is no name: use up to 128 letters, digits, dots, dashes and underscores", text)
	}
	return text, nil
}

var headerPattern = regexp.MustCompile(`^[\w-]+$`)

// HeaderName reads that of an HTTP header.
func HeaderName(text string) (string, error) {
	if !headerPattern.MatchString(text) {
		return "", fmt.Errorf("%q is no header name: write one, such as X-Forwarded-For", text)
	}
	return text, nil
}

// Text takes anything.
func Text(text string) (string, error) { return text, nil }

// Suggest names the choice that was probably meant, or else all of them.
func Suggest(given string, choices []string) string {
	best, bestDistance := "", min(len(given)/3+2, 4)
	for _, choice := range choices {
		if d := levenshtein.ComputeDistance(strings.ToLower(given), strings.ToLower(choice)); d < bestDistance {
			best, bestDistance = choice, d
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	if len(choices) == 0 {
		return "define it"
	}
	return "choose from " + strings.Join(slices.Compact(slices.Sorted(slices.Values(choices))), ", ")
}

// URL reads an http or https address, or nothing.
func URL(text string) (string, error) {
	if u, err := url.Parse(text); text != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return "", errors.New("this is no address: begin it with https://")
	}
	return text, nil
}
