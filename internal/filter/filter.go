// Package filter decides which events are strikes. It knows nothing of counting or bans.
package filter

import (
	"errors"
	"net/netip"

	"github.com/edgeban/edgeban/internal/filter/failregex"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
)

// A Matcher runs a filter over one log, and may remember its earlier lines. It is used by one goroutine at a time.
type Matcher interface {
	// Match is given events of the filter's LogKind, or of any if that is Text.
	// It is called for every line, so it must rule most out without allocating. It fills found only for a strike, or to set OutOfTime.
	Match(event *parse.Event, found *Match) bool
	// WhyNot explains the last event if that was no strike, for test-filter.
	WhyNot() string
}

// A Match is what a matcher has found in a line. Addr may be left out only for a line of nginx's.
type Match struct {
	Addr netip.Addr
	// Subnet is valid if the line names a whole one, which Addr begins.
	Subnet netip.Prefix
	Stamp  failregex.Stamp
	// User and Captures are for actions. User is valid only as long as the event.
	User     []byte
	Captures []failregex.Capture
	// OutOfTime is true of a line that the matcher gave up on.
	OutOfTime bool
}

// StampOf is the date that a wrapper gave a line.
func StampOf(line *wrapper.Line) failregex.Stamp { return failregex.StampOf(line.Time, line.Zoned) }

// A Filter makes matchers, and has what a jail must know to feed them.
type Filter struct {
	NewMatcher func() Matcher
	// MayMatchSlowly is nil unless one line can take long. It is then a quick test that each line passes which the matcher must see.
	MayMatchSlowly func(event *parse.Event) bool
	// FollowsConnections is true if it joins the lines of one connection.
	FollowsConnections bool
	// JournalMatch has the lines of its journalmatch.
	JournalMatch string

	Name string
	// LogKind is the kind of log whose fields it reads, or Text if it takes the text of any line.
	LogKind parse.Kind
	// Count says which of the matching lines are strikes.
	Count Count
	// Needs lists what it reads from an access log: for each field, the variables that can supply it.
	Needs [][]string
	// Zones lists nginx's zones that it names in full.
	Zones []string
	// FindStamp dates a line of text that need not match. It is nil unless LogKind is Text.
	FindStamp func(raw []byte) failregex.Stamp
	// LimitStatuses are those with which nginx refuses, besides the usual ones.
	LimitStatuses []int

	// mentions is nil if the filter looks for no message.
	mentions func(texts ...string) bool
	// witnessStatuses is how the access log shows a request that an error line speaks of. Nil means a rate limit.
	witnessStatuses *statusSet
	// witnessedByLimits is true if a rate limit's refusal confirms a line too, whatever its status.
	witnessedByLimits bool
}

// Validate reports a filter that no jail could feed.
func (f *Filter) Validate() error {
	switch {
	case f.LogKind != parse.Access && f.LogKind != parse.Error && f.LogKind != parse.Text:
		return errors.New("the filter does not say which kind of log it reads")
	case f.ReadsText() && f.Count != EveryLine:
		return errors.New("count needs the fields of a line of nginx's, and the filter reads any text")
	}
	return nil
}

// ReadsText reports whether the filter takes any line, and needs no format.
func (f *Filter) ReadsText() bool { return f.LogKind == parse.Text }

// Mentions reports whether the filter looks for one of the texts in a message.
func (f *Filter) Mentions(texts ...string) bool { return f.mentions != nil && f.mentions(texts...) }
