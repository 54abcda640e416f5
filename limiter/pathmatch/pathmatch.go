// Package pathmatch matches request paths however a client spells them.
//
// nginx serves //login, /./login and /%6cogin from the same location as /login, and many
// applications also accept /LOGIN, /login/ and /login;x. A rule on the raw text misses them all.
package pathmatch

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/edgeban/edgeban/internal/percent"
)

// AppendNormal appends the normal form of a request target to dst: without scheme, host and query,
// percent-decoded, in lower case, and without dot segments, parameters or spare slashes.
func AppendNormal(dst, target []byte) []byte { return appendPath(dst, target, true) }

// AppendUnresolved is AppendNormal for an application to which ".." is a name like any other.
func AppendUnresolved(dst, target []byte) []byte { return appendPath(dst, target, false) }

func appendPath(dst, target []byte, resolve bool) []byte {
	if n, isNormal := normalLength(target); isNormal {
		return append(dst, target[:n]...)
	}
	if end := bytes.IndexAny(target, "?#"); end >= 0 {
		target = target[:end]
	}
	if len(target) > 0 && target[0] != '/' {
		if _, hostAndPath, absolute := bytes.Cut(target, []byte("://")); absolute {
			_, target, _ = bytes.Cut(hostAndPath, []byte("/"))
		}
	}
	root := len(dst)
	segment := root
	dst = append(dst, '/')
	for len(target) > 0 {
		c, width := percent.Next(target)
		target = target[width:]
		switch {
		case c == '/' || c == '\\':
			dst = closeSegment(dst, root, segment, resolve)
			segment = len(dst)
			dst = append(dst, '/')
		case 'A' <= c && c <= 'Z':
			dst = append(dst, c+'a'-'A')
		default:
			dst = append(dst, c)
		}
	}
	dst = closeSegment(dst, root, segment, resolve)
	if len(dst) == root {
		dst = append(dst, '/')
	}
	return dst
}

// normalLength finds the end of a path that is in normal form already, as most are.
func normalLength(target []byte) (n int, isNormal bool) {
	if len(target) == 0 || target[0] != '/' {
		return 0, false
	}
	for n = 1; n < len(target) && target[n] != '?'; n++ {
		c := target[n]
		isPlain := 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '_'
		continuesName := (c == '/' || c == '.') && target[n-1] != '/'
		if !isPlain && !continuesName {
			return 0, false
		}
	}
	return n, n == 1 || target[n-1] != '/'
}

// closeSegment finishes the segment whose slash is at path[start].
func closeSegment(path []byte, root, start int, resolve bool) []byte {
	name, _, _ := bytes.Cut(path[start+1:], []byte(";"))
	name = bytes.TrimRight(name, " \t\r\n\x00")
	switch {
	case len(name) == 0 || string(name) == ".":
		return path[:start]
	case string(name) == ".." && resolve:
		return path[:root+max(bytes.LastIndexByte(path[root:start], '/'), 0)]
	}
	return path[:start+1+len(name)]
}

// A Pattern matches normal paths. A * stands for any text within one segment.
// At the end of the pattern it also spans slashes, and /api/* matches /api too.
type Pattern struct {
	literals [][]byte // the text around the stars
}

// Compile reads a pattern such as /login, /api/* or /api/*/session.
func Compile(pattern string) (Pattern, error) {
	if !strings.HasPrefix(pattern, "/") {
		return Pattern{}, fmt.Errorf("the path %q must begin with a slash", pattern)
	}
	if strings.ContainsAny(pattern, "?#") {
		return Pattern{}, fmt.Errorf("the path %q can never match: paths are compared without their query", pattern)
	}
	return Pattern{bytes.Split(AppendNormal(nil, []byte(pattern)), []byte("*"))}, nil
}

// Match reports whether a path from AppendNormal fits the pattern.
func (p Pattern) Match(path []byte) bool {
	last := len(p.literals) - 1
	if last < 1 {
		return last == 0 && bytes.Equal(path, p.literals[0])
	}
	if first := p.literals[0]; len(first) > 2 && (len(path) < 2 || path[1] != first[1]) { // which rules most out
		return false
	}
	open := len(p.literals[last]) == 0
	for i, literal := range p.literals[:last] {
		at := bytes.Index(path, literal)
		if at < 0 && open && i == last-1 && bytes.HasSuffix(literal, []byte("/")) {
			literal = literal[:len(literal)-1]
			if bytes.HasSuffix(path, literal) {
				at = len(path) - len(literal)
			}
		}
		if at < 0 || i == 0 && at > 0 || bytes.IndexByte(path[:at], '/') >= 0 {
			return false
		}
		path = path[at+len(literal):]
	}
	starred, fits := bytes.CutSuffix(path, p.literals[last])
	return open || fits && bytes.IndexByte(starred, '/') < 0
}
