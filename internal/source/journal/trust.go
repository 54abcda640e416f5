package journal

import (
	"regexp"
	"slices"
	"strconv"
)

// Any user can write to the journal under any name, and can name a program of theirs sshd, so not even _COMM or _EXE says who
// wrote an entry. Only its user and its unit do.

// firstPerson is the lowest user id that is not a service's.
const firstPerson = 1000

// runsUsersPrograms matches the units within which people can start programs of their own.
var runsUsersPrograms = regexp.MustCompile(`^(sshd?|crond?|atd|postfix|exim4?|sendmail|user|getty)[@.]`)

// believes reports whether an entry comes from root, or from a user or a unit that the query names.
func (q Query) believes(e entry) bool {
	if e["_UID"] == "0" || e["_TRANSPORT"] == "kernel" {
		return true
	}
	unitVouches := !e.byPerson() || !runsUsersPrograms.MatchString(string(e["_SYSTEMD_UNIT"]))
	return slices.ContainsFunc(q.alternatives, func(terms []term) bool {
		vouched := names(terms, "_UID") || unitVouches && names(terms, "_SYSTEMD_UNIT")
		return vouched && e.meets(terms)
	})
}

// isWorthTelling reports whether an entry that is not believed may be one that the operator meant.
// sshd writes some as the person who has logged in, and without a match the journal has everybody's.
func (q Query) isWorthTelling(e entry) bool {
	ofSomeProgram := func(terms []term) bool { return names(terms, "_COMM") }
	return len(q.alternatives) > 0 && (!e.byPerson() || !slices.ContainsFunc(q.alternatives, ofSomeProgram))
}

func names(terms []term, field string) bool {
	return slices.ContainsFunc(terms, func(t term) bool { return t.field == field })
}

func (e entry) byPerson() bool {
	uid, err := strconv.Atoi(string(e["_UID"]))
	return err != nil || uid >= firstPerson
}

func (e entry) meets(terms []term) bool {
	for _, wanted := range terms {
		holds := func(t term) bool { return t.field == wanted.field && slices.Contains(t.values(), string(e[t.field])) }
		if !slices.ContainsFunc(terms, holds) {
			return false
		}
	}
	return true
}
