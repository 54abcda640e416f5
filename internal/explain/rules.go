package explain

import (
	"fmt"
	"strings"

	"github.com/edgeban/edgeban/internal/rules"
)

var verbs = map[rules.Action]string{rules.Allow: "allows", rules.Limit: "limits", rules.Challenge: "challenges", rules.Deny: "denies", rules.Drop: "drops"}

// lastWord is the rule that takes all the rest of a client's requests, unless it allows them.
func lastWord(matches []rules.Match) (_ rules.Match, found bool) {
	if len(matches) == 0 {
		return rules.Match{}, false
	}
	last := matches[len(matches)-1]
	return last, last.Decides() && last.Action != rules.Allow
}

func matches(all []rules.Match) (items []Item) {
	for _, m := range all {
		text := verbs[m.Action] + " it"
		if len(m.Fields) > 0 {
			text = fmt.Sprintf("%s some of its requests, by %s", verbs[m.Action], joinFields(m.Fields))
		}
		if len(m.Lists) > 0 {
			text += ", since it is in " + strings.Join(m.Lists, " and ")
		}
		items = append(items, Item{Text: fmt.Sprintf("%s (%s): %s", m.Name, m.State(), text)})
	}
	return items
}

func joinFields(fields []rules.Field) string {
	var names []string
	for _, field := range fields {
		names = append(names, string(field))
	}
	return strings.Join(names, ", ")
}
