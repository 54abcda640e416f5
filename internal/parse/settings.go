package parse

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
)

// MaxCopies is the most lines that one request may be said to leave.
const MaxCopies = 10

// Settings are a section [log PATH]: how the logs that fit a pattern are written.
type Settings struct {
	Pattern string
	// Kind is empty unless it is declared.
	Kind Kind
	// Wrapper is what stands around each line.
	Wrapper wrapper.Kind
	// Formats is empty if the jail's holds.
	Formats []*nginxlog.Format
	// Copies is how many lines a request may leave, here and in other logs together.
	Copies int
	// SharedStatuses are refusals that others can cause, and that no error line tells from a client's own.
	SharedStatuses []int
	// Flush is how long a line may wait in nginx's buffer.
	Flush time.Duration
}

// Logs has all such sections.
type Logs []Settings

// FormatKey names the nth format of a log, from 1.
func FormatKey(n int) string {
	if n == 1 {
		return "logformat"
	}
	return "logformat." + strconv.Itoa(n)
}

// Fits reports whether a pattern takes in a path, or is that same pattern.
func Fits(pattern, path string) bool {
	fits, _ := filepath.Match(pattern, path) // a malformed pattern matches nothing
	return fits || pattern == path
}

// For merges the sections that fit a path. If none does, as with a copy of a log, it takes those of the patterns.
func (logs Logs) For(path string, patterns []string) Settings {
	fitting := slices.DeleteFunc(slices.Clone(logs), func(log Settings) bool { return !Fits(log.Pattern, path) })
	if len(fitting) == 0 {
		fitting = slices.DeleteFunc(slices.Clone(logs), func(log Settings) bool { return !slices.Contains(patterns, log.Pattern) })
	}
	merged := Settings{Pattern: path, Copies: 1}
	for _, log := range fitting {
		merged.Kind = cmp.Or(log.Kind, merged.Kind)
		merged.Wrapper = cmp.Or(log.Wrapper, merged.Wrapper)
		merged.Formats = append(merged.Formats, log.Formats...)
		merged.SharedStatuses = append(merged.SharedStatuses, log.SharedStatuses...)
		merged.Copies = max(merged.Copies, log.Copies)
		merged.Flush = max(merged.Flush, log.Flush)
	}
	return merged
}
