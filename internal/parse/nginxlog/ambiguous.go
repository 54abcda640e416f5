package nginxlog

import (
	"fmt"
	"regexp"
	"strings"
)

// An ambiguousRun is a run of variables that client text could shift, such as $request $status
// $http_user_agent without quotes. It is matched once with each variable as short as it can be and
// once with each as long, and a variable is believed only where both readings agree.
type ambiguousRun struct {
	firstSlot         int
	shortest, longest *regexp.Regexp
}

func newAmbiguousRun(members []variable, json bool) *ambiguousRun {
	compile := func(repeat string) *regexp.Regexp {
		var pattern strings.Builder
		for i, v := range members {
			class := v.chars.pattern
			if json && v.chars.wide {
				class = `(?:\\"|` + class + `)`
			}
			if v.width > 0 {
				fmt.Fprintf(&pattern, "(%s{%d})", class, v.width)
			} else {
				fmt.Fprintf(&pattern, "(%s%s)", class, repeat)
			}
			if i < len(members)-1 {
				pattern.WriteString(regexp.QuoteMeta(strings.ToValidUTF8(v.after.text, "\uFFFD")))
			}
		}
		return regexp.MustCompile("^" + pattern.String() + "$")
	}
	return &ambiguousRun{firstSlot: members[0].slot, shortest: compile("*?"), longest: compile("*")}
}

// find returns the variable in slot, given the text of the whole run.
func (t *ambiguousRun) find(text []byte, slot int) ([]byte, error) {
	short := t.shortest.FindSubmatchIndex(text)
	if short == nil {
		return nil, ErrMismatch
	}
	long := t.longest.FindSubmatchIndex(text)
	i := 2 * (slot - t.firstSlot + 1)
	if short[i] != long[i] || short[i+1] != long[i+1] {
		return nil, ErrAmbiguous
	}
	return text[short[i]:short[i+1]], nil
}
