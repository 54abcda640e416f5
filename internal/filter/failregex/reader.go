package failregex

import (
	"bytes"
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"time"
)

// A Reader runs a filter over one log, and remembers what spans its lines. It is not safe for concurrent use.
type Reader struct {
	filter      *Filter
	connections connections
	window      window
	// likely has the failregexes, with those first that this log's lines pass most often.
	likely []*tagged
	// undated is the current line without its date.
	undated []byte
	// lastStamp dates the further lines of an entry that has several.
	lastStamp Stamp
	// lead is how the line of lastStamp began, if that settles the date.
	lead []byte
	// began is when the current line first met a pattern that backtracks.
	began time.Time
}

// NewReader returns one that has seen no line.
func (f *Filter) NewReader() *Reader { return &Reader{filter: f, likely: slices.Clone(f.fails)} }

// MayMatch answers as the filter's does, but learns which patterns this log's lines pass, and tries those first.
func (r *Reader) MayMatch(line []byte) bool {
	i := r.filter.firstAdmitting(r.likely, line)
	if i > 0 {
		r.likely[i-1], r.likely[i] = r.likely[i], r.likely[i-1]
	}
	return i >= 0
}

// A Match is what a filter makes of a line.
type Match struct {
	// WhyNot is empty if the line is a failure. OutOfTime is true if that could not be found out.
	WhyNot    string
	OutOfTime bool

	Addr netip.Addr
	// Subnet is valid only if the line names a whole one.
	Subnet   netip.Prefix
	Stamp    Stamp
	Captures []Capture
}

// A Capture is the text that a tag such as <F-USER> has taken. Its name is in lower case.
type Capture struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

var (
	errNoPrefix = errors.New("prefregex does not match")
	errNoMatch  = errors.New("no failregex matches")
	errIgnored  = errors.New("an ignoreregex matches")
	errExcused  = errors.New("a pattern marks it as no failure")
	errPending  = errors.New("it is a failure that waits for a later line of its connection to name the address")
)

// Match takes the place of the date from a caller that knows it, and then finds only what to cut.
func (r *Reader) Match(line []byte, known Stamp) Match {
	stamp := r.stampOf(line, known)
	r.undated = append(append(r.undated[:0], line[:stamp.From]...), line[stamp.To:]...)
	m := r.MatchUndated(r.undated)
	if stamp.From < stamp.To || r.filter.maxLines == 1 {
		r.lastStamp = stamp
	}
	m.Stamp = r.lastStamp
	return m
}

// stampOf spares the lines of one second the search. No usual date depends on more than the word behind it.
func (r *Reader) stampOf(line []byte, known Stamp) Stamp {
	if known.To == 0 && len(r.lead) > 0 && bytes.HasPrefix(line, r.lead) {
		return r.lastStamp
	}
	r.lead = r.lead[:0]
	stamp := r.filter.stamp(line, known)
	if known.To == 0 && stamp.From == 0 && stamp.To > 0 && !r.filter.unusualDates {
		if _, rest, found := bytes.Cut(bytes.TrimLeft(line[stamp.To:], " "), []byte(" ")); found {
			r.lead = append(r.lead, line[:len(line)-len(rest)]...)
		}
	}
	return stamp
}

// MatchUndated takes a line from which no date is to be cut.
func (r *Reader) MatchUndated(line []byte) Match {
	r.began = time.Time{}
	found, err := r.search(line)
	if err == nil {
		err = r.judge(&found)
	}
	if err != nil {
		return Match{WhyNot: err.Error(), OutOfTime: errors.Is(err, errOutOfTime)}
	}
	return Match{Addr: found.addr, Subnet: found.subnet, Captures: found.captures}
}

func (r *Reader) search(whole []byte) (found finding, _ error) {
	f := r.filter
	if f.maxLines > 1 {
		whole = r.window.add(whole, f.maxLines)
	}
	content := whole
	if f.prefix != nil {
		groups, err := r.find(f.prefix, whole)
		if groups == nil {
			return found, cmp.Or(err, errNoPrefix)
		}
		if from, to, has := first(f.prefix.contents, groups); has && from < to {
			content = whole[from:to]
		}
		f.prefix.read(whole, groups, f.KeepCaptures, &found)
	}
	t, groups, err := r.firstMatch(f.fails, content)
	if t == nil {
		return found, cmp.Or(err, errNoMatch)
	}
	t.read(content, groups, f.KeepCaptures, &found)
	if f.maxLines > 1 && len(content) == len(whole) {
		whole = r.window.take(groups, t.skips)
		content = whole
	} else {
		r.window.text = nil
	}
	return found, r.checkIgnored(whole, content)
}

func (r *Reader) checkIgnored(whole, content []byte) error {
	ignore, _, err := r.firstMatch(r.filter.ignores, whole)
	if ignore == nil && err == nil && len(content) < len(whole) {
		ignore, _, err = r.firstMatch(r.filter.ignores, content)
	}
	if ignore != nil {
		return errIgnored
	}
	return err
}

func (r *Reader) firstMatch(patterns []*tagged, text []byte) (*tagged, []int, error) {
	for _, t := range patterns {
		if !bytes.HasPrefix(text, t.beginning) || !t.prefilter.admits(text) {
			continue
		}
		groups, err := r.find(t, text)
		if err != nil {
			return nil, nil, err
		}
		if groups != nil {
			return t, groups, nil
		}
	}
	return nil, nil, nil
}

// find keeps several patterns that backtrack from each using up the limit.
func (r *Reader) find(t *tagged, text []byte) ([]int, error) {
	switch {
	case !t.backtracks:
	case r.began.IsZero():
		r.began = time.Now()
	case time.Since(r.began) > TimeLimit:
		return nil, errOutOfTime
	}
	return t.find(text)
}

// judge returns why a line that matched is still no failure.
func (r *Reader) judge(found *finding) error {
	if found.connection != "" {
		return r.connections.follow(found, time.Now())
	}
	switch {
	case found.excused || found.gained:
		return errExcused
	case !found.addr.IsValid():
		return found.noAddress()
	}
	return nil
}
