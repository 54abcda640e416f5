// Package failregex runs fail2ban's patterns on lines of text, with Go's regexp behind a literal prefilter.
// It finds an address and a date, and leaves it to others whether that address can be believed.
package failregex

import (
	"errors"
	"net/netip"
	"slices"
	"sync/atomic"
)

// Keys lists what Add takes, in the order in which it must be given them.
var Keys = []string{"prefregex", "failregex", "ignoreregex", "datepattern"}

// A Filter cuts the date out of a line, and then applies prefregex, the first failregex that
// matches, and ignoreregex. Once complete it is safe for concurrent use.
type Filter struct {
	prefix         *tagged
	fails, ignores []*tagged
	dates          []datePattern
	// ownDates is true once a datepattern was given, and unbounded if one may cut within a word.
	ownDates, unbounded bool
	lastCut             atomic.Pointer[cut]
}

// New returns a filter that matches nothing yet.
func New() *Filter {
	dates, _ := compileDates(anyDate) // a test shows that they compile
	return &Filter{dates: dates}
}

// Add takes one pattern, whose variables are filled in.
func (f *Filter) Add(key, pattern string) error {
	if key == "datepattern" {
		if !f.ownDates {
			f.dates, f.ownDates = nil, true
		}
		dates, err := compileDates(pattern)
		f.dates = append(f.dates, dates...)
		f.unbounded = f.unbounded || len(dates) > 0 && !dates[0].bounded
		return err
	}
	t, err := compileTagged(pattern)
	switch {
	case err != nil:
		return err
	case key == "prefregex":
		f.prefix = t
	case key == "ignoreregex":
		f.ignores = append(f.ignores, t)
	case len(t.addrs)+len(t.names)+len(t.excusing) == 0 && (f.prefix == nil || len(f.prefix.addrs) == 0):
		return errors.New("the pattern finds no client: put <ADDR> or <HOST> where the address stands")
	default:
		f.fails = append(f.fails, t)
	}
	return nil
}

// Empty reports whether there is no failregex.
func (f *Filter) Empty() bool { return len(f.fails) == 0 }

// MayMatch is a quick test that every matching line passes.
func (f *Filter) MayMatch(line []byte) bool {
	if f.unbounded {
		return true
	}
	admits := func(t *tagged) bool { return t.prefilter.admits(line) }
	return (f.prefix == nil || admits(f.prefix)) && slices.ContainsFunc(f.fails, admits)
}

// A Match is what a filter makes of a line.
type Match struct {
	// WhyNot is empty if the line is a failure.
	WhyNot string
	Addr   netip.Addr
	Stamp  Stamp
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

// Match takes the place of the date from a caller that knows it, and then finds only what to cut.
func (f *Filter) Match(line []byte, known Stamp) (m Match) {
	m.Stamp = f.stamp(line, known)
	whole := slices.Concat(line[:m.Stamp.From], line[m.Stamp.To:])
	content := whole
	if f.prefix != nil {
		groups := f.prefix.FindSubmatchIndex(whole)
		if groups == nil {
			return Match{WhyNot: "prefregex does not match"}
		}
		if _, _, excused := first(f.prefix.excusing, groups); excused {
			return Match{WhyNot: "prefregex marks it as no failure"}
		}
		if from, to, found := first(f.prefix.contents, groups); found {
			content = whole[from:to]
		}
		m.Addr = f.prefix.address(whole, groups)
	}
	for _, t := range f.fails {
		if !t.prefilter.admits(content) {
			continue
		}
		if groups := t.FindSubmatchIndex(content); groups != nil {
			return f.conclude(m, t, whole, content, groups)
		}
	}
	return Match{WhyNot: "no failregex matches"}
}

func (f *Filter) conclude(m Match, t *tagged, whole, content []byte, groups []int) Match {
	if _, _, found := first(slices.Concat(t.addrs, t.names), groups); found {
		m.Addr = t.address(content, groups)
	}
	_, _, excused := first(t.excusing, groups)
	switch {
	case excused:
		m.WhyNot = "its failregex marks it as no failure"
	case slices.ContainsFunc(f.ignores, func(ignore *tagged) bool { return ignore.Matches(whole) || ignore.Matches(content) }):
		m.WhyNot = "an ignoreregex matches"
	case !m.Addr.IsValid():
		m.WhyNot = "a failregex matches, but finds a host name or a piece of an address, and names are never resolved"
	}
	return m
}
