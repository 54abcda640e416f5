package filter

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/edgeban/edgeban/internal/ini"
)

// A statusSet has room for all that three digits can spell.
type statusSet struct {
	has  [1000]bool
	text string
}

func parseStatusSet(text string) (*statusSet, error) {
	set := &statusSet{text: strings.Join(ini.List(text), " or ")}
	statuses, err := ParseStatuses(text)
	for _, status := range statuses {
		set.has[status] = true
	}
	return set, err
}

// ParseStatuses reads a list of codes (429), ranges (400-403) and classes (4xx).
func ParseStatuses(text string) (statuses []int, err error) {
	for _, item := range ini.List(text) {
		from, to, isRange := strings.Cut(item, "-")
		if class, isClass := strings.CutSuffix(strings.ToLower(item), "xx"); isClass {
			from = class + "00"
			to = class + "99"
		} else if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if firstErr != nil || lastErr != nil || first < 100 || last < first || last > 999 {
			return nil, fmt.Errorf("%q is no status: write 429, 400-403 or 4xx", item)
		}
		for status := first; status <= last; status++ {
			statuses = append(statuses, status)
		}
	}
	return statuses, nil
}
