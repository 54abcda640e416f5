package route

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/limiter/pathmatch"
)

// A Match names requests: "POST /login", "/api/*" or "GET HEAD shop.example/cart /basket".
// Methods and a host are optional, and hold for the paths after them. Where several fit, the
// longest path wins, then the one with a host, then the one with a method.
type Match string

// Validate reports why the match cannot be used.
func (m Match) Validate() error {
	_, err := m.parse()
	return err
}

type pattern struct {
	method, host string
	path         pathmatch.Pattern
	// text is the same for patterns that fit the same requests. written is the path as it was given.
	text, written string
	rank          int
}

var (
	methodPattern = regexp.MustCompile(`^(?i:get|head|post|put|patch|delete|options|trace|query|search|report|purge|propfind|proppatch|mkcol|copy|move|lock|unlock)$`)
	hostPattern   = regexp.MustCompile(`^(localhost|(\*|[\w-]+)(\.[\w-]+)+\.?|\[[0-9a-f:.]+\])$`)
	placeholder   = regexp.MustCompile(`/[:{<]`)
)

func (m Match) parse() (patterns []pattern, err error) {
	var methods []string
	host, complete := "", false
	for word := range strings.FieldsFuncSeq(string(m), func(r rune) bool { return strings.ContainsRune(" \t\r\n,|", r) }) {
		before, path, hasPath := strings.Cut(word, "/")
		if complete && before != "" {
			host = ""
			if !hasPath {
				methods = nil
			}
		}
		complete = hasPath
		switch {
		case before == "":
		case !hasPath && methodPattern.MatchString(word):
			methods = append(methods, strings.ToUpper(word))
		case !hostPattern.MatchString(strings.ToLower(before)) || host != "":
			return nil, fmt.Errorf("%q is no method, host or path: write POST /login, or POST shop.example/login without scheme and port", word)
		default:
			host = guard.NormalHost(before)
		}
		if hasPath {
			patterns, err = appendPatterns(patterns, methods, host, "/"+path)
			if err != nil {
				return nil, err
			}
		}
	}
	if !complete {
		return nil, errors.New("a match ends in a path: write POST /login, or /api/* for a prefix")
	}
	return patterns, nil
}

func appendPatterns(patterns []pattern, methods []string, host, path string) ([]pattern, error) {
	compiled, err := pathmatch.Compile(path)
	if len(methods) == 0 {
		methods = []string{""}
	}
	if placeholder.MatchString(path) {
		err = fmt.Errorf("%q would match only itself: write * for a segment that varies", path)
	}
	written := path
	path = string(pathmatch.AppendNormal(nil, []byte(path)))
	for _, method := range methods {
		rank := len(strings.ReplaceAll(strings.TrimSuffix(path, "/*"), "*", ""))
		for _, narrower := range []bool{!strings.HasSuffix(path, "*"), host != "", host != "" && host[0] != '*', method != "", method == http.MethodHead} {
			rank *= 2
			if narrower {
				rank++
			}
		}
		patterns = append(patterns, pattern{method, host, compiled, method + " " + host + path, written, rank})
	}
	return patterns, err
}

// patterns of a valid route. The one without any has a pattern that fits nothing.
func (r Settings) patterns() []pattern {
	if len(r.Match) == 0 {
		return []pattern{{}}
	}
	var all []pattern
	for _, m := range r.Match {
		patterns, _ := m.parse()
		all = slices.Concat(all, patterns)
	}
	return all
}

// Takes reports whether the route matches some requests with that method.
func (r Settings) Takes(method string) bool {
	return slices.ContainsFunc(r.patterns(), func(p pattern) bool { return p.method == "" || p.method == method })
}

// TakesPath reports whether the route matches some requests for that path.
func (r Settings) TakesPath(path string) bool {
	normal := pathmatch.AppendNormal(nil, []byte(path))
	return len(r.Match) == 0 || slices.ContainsFunc(r.patterns(), func(p pattern) bool { return p.path.Match(normal) })
}

func (p *pattern) fits(method, host string, path []byte) bool {
	// Most frameworks answer HEAD with the handler for GET.
	methodFits := p.method == "" || strings.EqualFold(p.method, method) || p.method == http.MethodGet && strings.EqualFold(method, http.MethodHead)
	hostFits := p.host == "" || p.host == host || p.host[0] == '*' && strings.HasSuffix(host, p.host[1:])
	return methodFits && hostFits && p.path.Match(path)
}
