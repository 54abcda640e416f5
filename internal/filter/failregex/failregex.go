// Package failregex runs fail2ban's patterns on lines of text, behind a literal prefilter. It uses Go's regexp, or a backtracking
// engine for a pattern that needs one. It finds an address and a date, and leaves it to others whether that address can be believed.
package failregex

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

// Keys lists what Add takes, in the order in which it must be given them.
var Keys = []string{"maxlines", "prefregex", "failregex", "ignoreregex", "datepattern"}

// mostLines bounds maxlines, since all those lines are searched again for each new one.
const mostLines = 100

// A Filter cuts the date out of a line, and then applies prefregex, the first failregex that
// matches, and ignoreregex. Once complete it is safe for concurrent use.
type Filter struct {
	// KeepCaptures fills Match.Captures.
	KeepCaptures bool

	maxLines       int
	prefix         *tagged
	fails, ignores []*tagged
	dates          []datePattern
	// ownDates is true once a datepattern was given, and unbounded if one may cut within a word.
	ownDates, unbounded bool
	// unusualDates is true if one is more than a choice of where the usual dates are sought.
	unusualDates bool
	lastCut      atomic.Pointer[cut]
}

// New returns a filter that matches nothing yet.
func New() *Filter {
	dates, _ := compileDates(anyDate) // a test shows that they compile
	return &Filter{dates: dates, maxLines: 1}
}

// Add takes one line of a key's value, whose variables are filled in.
func (f *Filter) Add(key, pattern string) error {
	switch key {
	case "maxlines":
		return f.setMaxLines(pattern)
	case "datepattern":
		return f.addDates(pattern)
	}
	t, err := compileTagged(pattern, f.maxLines > 1)
	switch {
	case err != nil:
		return err
	case key == "prefregex":
		f.prefix = t
	case key == "ignoreregex":
		f.ignores = append(f.ignores, t)
	case !t.identifies() && len(t.excusing) == 0 && (f.prefix == nil || !f.prefix.identifies()):
		return errors.New("the pattern finds no client: put <ADDR> or <HOST> where the address stands")
	default:
		f.fails = append(f.fails, t)
	}
	return nil
}

func (f *Filter) setMaxLines(text string) error {
	number, _, _ := strings.Cut(text, "#")
	n, err := strconv.Atoi(strings.TrimSpace(number))
	switch {
	case err != nil || n < 1:
		return Unsupported(fmt.Sprintf("%q, which is no number of lines,", text))
	case n > mostLines:
		return Unsupported(fmt.Sprintf("a pattern over more than %d lines", mostLines))
	}
	f.maxLines = n
	return nil
}

func (f *Filter) addDates(pattern string) error {
	if !f.ownDates {
		f.dates = nil
		f.ownDates = true
	}
	f.unusualDates = f.unusualDates || strings.TrimSpace(pattern) != lineStart
	dates, err := compileDates(pattern)
	f.dates = append(f.dates, dates...)
	f.unbounded = f.unbounded || len(dates) > 0 && !dates[0].bounded
	return err
}

// Empty reports whether there is no failregex.
func (f *Filter) Empty() bool { return len(f.fails) == 0 }

func (f *Filter) anyPattern(holds func(*tagged) bool) bool {
	return f.prefix != nil && holds(f.prefix) || slices.ContainsFunc(slices.Concat(f.fails, f.ignores), holds)
}

// Slow reports whether one line can take long: it may backtrack, or be searched together with many others.
func (f *Filter) Slow() bool {
	return f.maxLines > 1 || f.anyPattern(func(t *tagged) bool { return t.backtracks })
}

// FollowsConnections reports whether a pattern has <F-MLFID>.
func (f *Filter) FollowsConnections() bool {
	return f.anyPattern(func(t *tagged) bool { return len(t.connections) > 0 })
}

// MayMatch is a quick test that every line passes which a Reader must see.
func (f *Filter) MayMatch(line []byte) bool { return f.firstAdmitting(f.fails, line) >= 0 }

// firstAdmitting returns the index of the first failregex that cannot be ruled out, or -1.
func (f *Filter) firstAdmitting(fails []*tagged, line []byte) int {
	switch {
	case f.unbounded || f.maxLines > 1:
		return 0
	case f.prefix != nil && !f.prefix.prefilter.admits(line):
		return -1
	}
	return slices.IndexFunc(fails, func(t *tagged) bool { return t.prefilter.admits(line) })
}

// A cut is what the datepatterns took out of a known date and the bytes around it.
type cut struct {
	around   string
	from, to int
}

const cutMargin = 2

// FindStamp returns the date of any line.
func (f *Filter) FindStamp(line []byte) Stamp { return findStamp(f.dates, line) }

// stamp runs the datepatterns only once for the many lines of one second.
func (f *Filter) stamp(line []byte, known Stamp) Stamp {
	if known.To == 0 {
		return findStamp(f.dates, line)
	} else if !f.ownDates {
		return known
	}
	start := max(known.From-cutMargin, 0)
	end := min(known.To+cutMargin, len(line))
	if last := f.lastCut.Load(); last != nil && last.around == string(line[start:end]) {
		return Stamp{From: start + last.from, To: start + last.to}
	}
	found := findStamp(f.dates, line)
	if start <= found.From && found.From < found.To && found.To <= end {
		f.lastCut.Store(&cut{string(line[start:end]), found.From - start, found.To - start})
	}
	return found
}
