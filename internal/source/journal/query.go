package journal

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/edgeban/edgeban/internal/source"
)

// Options lists those of fail2ban's backend that say which journal is read.
var Options = []string{"journalpath", "journalfiles", "namespace"}

var flags = map[string]string{"journalpath": "--directory=", "journalfiles": "--file=", "namespace": "--namespace="}

// A Query chooses a journal, and entries in it.
type Query struct {
	options []term
	// alternatives are parted by + in journalmatch. Within one, every field must have one of the values that are given for it.
	alternatives [][]term
}

type term struct{ field, value string }

var (
	wordPattern   = regexp.MustCompile(`(?:"(?:\\.|[^"\\])*"|'[^']*'|[^\s"'])+|\n|["']`)
	quotedPattern = regexp.MustCompile(`"(?:\\.|[^"\\])*"|'[^']*'`)
	fieldPattern  = regexp.MustCompile(`^_?[A-Z0-9][A-Z0-9_]*$`)
)

// ParseQuery reads a journalmatch, in which each line is an alternative too, and which may also hold options such as journalpath=DIR.
func ParseQuery(text string) (q Query, _ error) {
	var alternative []term
	for _, word := range wordPattern.FindAllString(strings.TrimPrefix(text, source.JournalPrefix)+"\n", -1) {
		field, value, isTerm := strings.Cut(quotedPattern.ReplaceAllStringFunc(word, unquote), "=")
		switch {
		case word == "+" || word == "\n":
			if alternative != nil {
				q.alternatives = append(q.alternatives, alternative)
			}
			alternative = nil
		case word == `"` || word == "'":
			return Query{}, errors.New("a quote is not closed")
		case isTerm && slices.Contains(Options, field):
			q.options = append(q.options, term{field, value})
		case isTerm && value != "" && fieldPattern.MatchString(strings.ToUpper(field)):
			alternative = append(alternative, term{strings.ToUpper(field), strings.TrimSuffix(value, ",")})
		default:
			return Query{}, fmt.Errorf("%q is no match: write FIELD=value, such as _SYSTEMD_UNIT=postfix.service, with + between alternatives", word)
		}
	}
	return q, nil
}

func unquote(quoted string) string {
	if text, err := strconv.Unquote(quoted); err == nil {
		return text
	}
	return quoted[1 : len(quoted)-1]
}

// ParsePattern checks an entry of logpath.
func ParsePattern(text string) (string, error) {
	q, err := ParseQuery(text)
	return q.Pattern(), err
}

// Pattern is the query as an entry of logpath. Equal queries have equal patterns, and so share a reader and a cursor.
func (q Query) Pattern() string {
	return source.JournalPrefix + strings.TrimSpace(words(q.options)+" "+q.Match())
}

// Match is the query as journalmatch has it.
func (q Query) Match() string {
	var alternatives []string
	for _, alternative := range q.alternatives {
		alternatives = append(alternatives, words(alternative))
	}
	return strings.Join(alternatives, " + ")
}

func words(terms []term) string {
	var all []string
	for _, t := range terms {
		if strings.ContainsAny(t.value, " \t\n\"'") {
			t.value = strconv.Quote(t.value)
		}
		all = append(all, t.field+"="+t.value)
	}
	return strings.Join(all, " ")
}

// values has the other names under which systems run the same thing, which fail2ban's filters do not know.
func (t term) values() []string {
	unit, isService := strings.CutSuffix(t.value, ".service")
	switch {
	case t.field == "_COMM" && t.value == "sshd":
		return []string{t.value, "sshd-session"}
	case t.field != "_SYSTEMD_UNIT" || !isService:
	case unit == "sshd" || unit == "ssh":
		return []string{"sshd.service", "ssh.service"}
	case unit == "postfix":
		return []string{t.value, "postfix@-.service"}
	}
	return []string{t.value}
}

// journalArguments are those of journalctl that choose the journal.
func (q Query) journalArguments() (args []string) {
	for _, option := range q.options {
		args = append(args, flags[option.field]+option.value)
	}
	return args
}

// arguments also choose the entries and their fields.
func (q Query) arguments() []string {
	fields := slices.Clone(usedFields)
	var matches []string
	for i, alternative := range q.alternatives {
		if i > 0 {
			matches = append(matches, "+")
		}
		for _, t := range alternative {
			fields = append(fields, t.field)
			for _, value := range t.values() {
				matches = append(matches, t.field+"="+value)
			}
		}
	}
	return slices.Concat(q.journalArguments(), []string{"--output-fields=" + strings.Join(fields, ",")}, matches)
}
