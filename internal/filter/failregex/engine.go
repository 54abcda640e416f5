package failregex

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"time"

	"github.com/dlclark/regexp2/v2"
	backtracking "github.com/dlclark/regexp2/v2/syntax"
)

// TimeLimit is how long backtracking may take for one line. The engine's clock can add up to 200 ms.
const TimeLimit = 100 * time.Millisecond

// errOutOfTime stands for the engine's own error, which quotes the line.
var errOutOfTime = errors.New("the line took more than " + TimeLimit.String() + " to match")

// An engine runs one pattern.
type engine interface {
	// find returns the start and end of each group as Go's regexp does, or nil.
	find(text []byte) (groups []int, _ error)
	SubexpNames() []string
}

// A Regexp is a Python pattern that Go's regexp runs, behind a prefilter. Its time is linear in the text.
type Regexp struct {
	*regexp.Regexp
	prefilter prefilter
}

// CompilePlain reads a pattern that has none of fail2ban's tags, and needs no backtracking.
func CompilePlain(pattern string) (*Regexp, error) {
	compiled, tree, err := compileLinear(pattern)
	if err != nil {
		return nil, err
	}
	return &Regexp{compiled, newPrefilter(tree)}, nil
}

func compileLinear(pattern string) (*regexp.Regexp, *syntax.Regexp, error) {
	pattern, needs := fromPython(pattern)
	if needs != "" {
		return nil, nil, needs
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if wrong, is := errors.AsType[*syntax.Error](err); is && wrong.Code == syntax.ErrInvalidRepeatSize {
		return nil, nil, Unsupported("a repeat count over 1,000")
	} else if is {
		return nil, nil, fmt.Errorf("the pattern has an error: %s", wrong.Code) // its text is long, and not as it was written
	}
	compiled, err := regexp.Compile(pattern)
	return compiled, tree, err
}

// Matches reports whether the pattern matches anywhere in text.
func (r *Regexp) Matches(text []byte) bool { return r.prefilter.admits(text) && r.Match(text) }

type linear struct{ *regexp.Regexp }

func (l linear) find(text []byte) ([]int, error) { return l.FindSubmatchIndex(text), nil }

// A backtracker runs what Go's regexp cannot. A line can make it take any time, up to the limit.
type backtracker struct{ compiled *regexp2.Regexp }

// compile takes Go's regexp wherever that serves. The tree matches all that the pattern does, and maybe more.
func compile(pattern string) (engine, *syntax.Regexp, error) {
	plain, tree, err := compileLinear(pattern)
	if err == nil {
		return linear{plain}, tree, nil
	}
	if !errors.As(err, new(Unsupported)) {
		return nil, nil, err
	}
	pattern, _ = fromPython(pattern)
	compiled, err := regexp2.Compile(pattern, regexp2.RE2, regexp2.OptionMaintainCaptureOrder())
	if wrong, is := errors.AsType[*backtracking.Error](err); is {
		return nil, nil, fmt.Errorf("the pattern has an error: "+string(wrong.Code), wrong.Args...)
	} else if err != nil {
		return nil, nil, err
	}
	compiled.MatchTimeout = TimeLimit
	tree, err = syntax.Parse(loosen(pattern), syntax.Perl)
	if err != nil { // as with the flag x, under which a space means nothing
		tree = &syntax.Regexp{Op: syntax.OpEmptyMatch}
	}
	return backtracker{compiled}, tree, nil
}

func (b backtracker) SubexpNames() []string { return b.compiled.GetGroupNames() }

// find reads the groups in place, since the engine's own lists of them cost a tenth of a line's time.
func (b backtracker) find(text []byte) (groups []int, _ error) {
	runes := bytes.Runes(text)
	err := b.compiled.FindRunesMatches(runes, 0, func(match regexp2.MatchView) (further bool) {
		groups = slices.Repeat([]int{-1}, 2*match.GroupCount())
		for g := range match.GroupCount() {
			if start, length, took := match.GroupRange(g); took {
				groups[2*g], groups[2*g+1] = start, start+length
			}
		}
		if len(runes) < len(text) {
			countInBytes(groups, text)
		}
		return false
	})
	if err != nil {
		return nil, errOutOfTime
	}
	return groups, nil
}

// countInBytes rewrites places that are counted in runes.
func countInBytes(places []int, text []byte) {
	var offsets []int
	for offset := range string(text) {
		offsets = append(offsets, offset)
	}
	offsets = append(offsets, len(text))
	for i, place := range places {
		if place >= 0 {
			places[i] = offsets[place]
		}
	}
}
