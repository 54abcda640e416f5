package filter

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/edgeban/edgeban/internal/filter/failregex"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/safetext"
	"github.com/edgeban/edgeban/limiter/pathmatch"
)

// A clause is conditions that must all hold.
type clause struct {
	name       string
	statuses   *statusSet
	conditions []condition
}

// A condition tests one field of a line.
type condition struct {
	field
	key, want string
	// words are the values that are neither patterns nor hold a star.
	words    []string
	accepts  func(value []byte) bool
	excludes bool
}

func (c *clause) holds(line *nginxlog.Line) bool {
	return (c.statuses == nil || c.statuses.has[line.Status]) && c.unmet(line) == nil
}

func (c *clause) unmet(line *nginxlog.Line) *condition {
	for i := range c.conditions {
		if condition := &c.conditions[i]; condition.accepts(condition.read(line)) == condition.excludes {
			return condition
		}
	}
	return nil
}

func (c *clause) whyNot(line *nginxlog.Line) string {
	switch unmet := c.unmet(line); {
	case c.statuses != nil && !c.statuses.has[line.Status]:
		return "status is " + strconv.Itoa(line.Status) + ", not " + c.statuses.text
	case unmet == nil:
		return ""
	case unmet.excludes:
		return fmt.Sprintf(`%s is "%s", which is excluded`, unmet.key, safetext.Excerpt(unmet.read(line)))
	default:
		return fmt.Sprintf(`%s is "%s", not %s`, unmet.key, safetext.Excerpt(unmet.read(line)), unmet.want)
	}
}

// newCondition reads the values of a field, or with asRegex its patterns.
func newCondition(key string, f field, value string, asRegex bool) (c condition, err error) {
	items := ini.List(value)
	if asRegex || f.spaced {
		items = strings.Split(value, "\n")
	}
	c = condition{field: f, key: key, want: strings.Join(items, " or ")}
	switch {
	case asRegex:
		c.accepts, err = acceptRegexes(items)
	case key == "path":
		c.accepts, err = acceptPaths(items)
	case key == "message":
		c.want = `one that begins "` + strings.Join(items, `" or "`) + `"`
		c.accepts = func(message []byte) bool {
			return slices.ContainsFunc(items, func(beginning string) bool { return bytes.HasPrefix(message, []byte(beginning)) })
		}
	case key == "method" && strings.Trim(strings.ToUpper(strings.Join(items, "")), "ABCDEFGHIJKLMNOPQRSTUVWXYZ_-") != "":
		err = fmt.Errorf("%q is no method: list them as GET POST", value)
	default:
		c.accepts = acceptWords(items)
		c.words = slices.DeleteFunc(items, func(item string) bool { return strings.Contains(item, "*") })
	}
	return c, err
}

// Accepts reads a value of host, method, path or user_agent as a filter does, for a caller that has no line. A path must come in normal form.
func Accepts(key, value string, asRegex bool) (func(got []byte) bool, error) {
	c, err := newCondition(key, fields[key], value, asRegex)
	return c.accepts, err
}

func acceptRegexes(patterns []string) (func([]byte) bool, error) {
	compiled := make([]*failregex.Regexp, len(patterns))
	for i, pattern := range patterns {
		var err error
		compiled[i], err = failregex.CompilePlain(pattern)
		if err != nil {
			return nil, err
		}
	}
	return func(got []byte) bool {
		return slices.ContainsFunc(compiled, func(r *failregex.Regexp) bool { return r.Matches(got) })
	}, nil
}

// Paths tests a path in normal form against a list.
type Paths func(path []byte) bool

// ParsePaths reads a list as a filter's path key does. An empty one gives nil.
func ParsePaths(text string) (Paths, error) {
	if text == "" {
		return nil, nil
	}
	return acceptPaths(ini.List(text))
}

func acceptPaths(paths []string) (func([]byte) bool, error) {
	var patterns []pathmatch.Pattern
	// By their last byte, since a list of assets is long and is tried on every line.
	var endings [256][][]byte
	for _, path := range paths {
		if path == "*" {
			path = "/*"
		}
		if ending, anywhere := strings.CutPrefix(strings.ToLower(path), "*"); anywhere && !strings.Contains(ending, "*") {
			last := ending[len(ending)-1]
			endings[last] = append(endings[last], []byte(ending))
			continue
		}
		pattern, err := pathmatch.Compile(path)
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, pattern)
	}
	return func(got []byte) bool {
		matches := func(p pathmatch.Pattern) bool { return p.Match(got) }
		endsIn := func(ending []byte) bool { return bytes.HasSuffix(got, ending) }
		return len(got) > 0 && (slices.ContainsFunc(endings[got[len(got)-1]], endsIn) || slices.ContainsFunc(patterns, matches))
	}, nil
}

func (c *clause) setStatuses(value string, excludes bool) error {
	set, err := parseStatusSet(value)
	for status := range set.has {
		set.has[status] = set.has[status] != excludes && (c.statuses == nil || c.statuses.has[status])
	}
	if excludes {
		set.text = "other than " + set.text
	}
	if c.statuses != nil {
		set.text = c.statuses.text + " and " + set.text
	}
	c.statuses = set
	return err
}

func (c *clause) empty() bool { return c.statuses == nil && len(c.conditions) == 0 }
