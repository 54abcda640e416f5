package jail

import (
	"fmt"
	"strconv"
	"strings"
)

// A statusSet has room for all that three digits can spell.
type statusSet struct {
	has  [1000]bool
	text string
}

// parseStatuses reads codes (429), ranges (400-403) and classes (4xx).
func parseStatuses(items []string) (*statusSet, error) {
	set := &statusSet{text: strings.Join(items, " or ")}
	for _, item := range items {
		from, to, isRange := strings.Cut(item, "-")
		if class, isClass := strings.CutSuffix(strings.ToLower(item), "xx"); isClass {
			from, to = class+"00", class+"99"
		} else if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if firstErr != nil || lastErr != nil || first < 100 || last < first || last >= len(set.has) {
			return nil, fmt.Errorf("%q is no status: write 429, 400-403 or 4xx", item)
		}
		for status := first; status <= last; status++ {
			set.has[status] = true
		}
	}
	return set, nil
}
