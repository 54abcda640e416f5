package schema

import (
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/getkin/kin-openapi/openapi3"
)

// patternTimeout bounds the backtracking of a pattern that Go's engine cannot read, as one with a lookahead.
const patternTimeout = 100 * time.Millisecond

// patterns has only those of documents, and no client's text.
var patterns sync.Map

func compilePattern(pattern string) (openapi3.RegexMatcher, error) {
	if known, found := patterns.Load(pattern); found {
		return known.(openapi3.RegexMatcher), nil
	}
	var matcher openapi3.RegexMatcher
	matcher, err := regexp.Compile(pattern)
	if err != nil {
		dialect := regexp2.ECMAScript
		if strings.Contains(pattern, `\p{`) { // which that dialect takes for plain text
			dialect = regexp2.None
		}
		slow, err := regexp2.Compile(pattern, dialect)
		if err != nil {
			return nil, err
		}
		slow.MatchTimeout = patternTimeout
		matcher = backtracker{slow}
	}
	patterns.Store(pattern, matcher)
	return matcher, nil
}

type backtracker struct{ pattern *regexp2.Regexp }

func (b backtracker) MatchString(text string) bool {
	matches, _ := b.pattern.MatchString(text) // what takes too long does not match
	return matches
}
