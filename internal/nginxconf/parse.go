// Package nginxconf reads the output of nginx -T, and works out what edgeban should read and what to mend.
//
// It has a parser of its own because the Go libraries for this misread valid files, such as those with Lua,
// or cannot follow includes within a dump.
package nginxconf

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/ini"
)

const (
	maxDepth      = 100
	maxDirectives = 2_000_000
)

// A directive has the directives of its includes in their place.
type directive struct {
	ini.Position
	name   string
	args   []string
	block  []*directive
	parent *directive
}

// A dump is the files of a configuration. The first is the main one.
type dump struct {
	names      []string
	texts      map[string]string
	directives int
}

var fileHeading = regexp.MustCompile(`(?m)^# configuration file (.+):\n`)

func parse(text string) (root *directive, mainFile string, err error) {
	text = strings.Join(ini.SplitLines(text), "\n")
	d, headings := &dump{texts: map[string]string{}}, fileHeading.FindAllStringSubmatchIndex(text, -1)
	for i, heading := range headings {
		name, end := text[heading[2]:heading[3]], len(text)
		if i+1 < len(headings) {
			end = headings[i+1][0]
		}
		d.names, d.texts[name] = append(d.names, name), text[heading[1]:end]
	}
	if len(d.names) == 0 {
		return nil, "", errors.New("this is not the output of nginx -T, which begins each file with a line \"# configuration file\": save one with nginx -T > nginx.dump")
	}
	root = &directive{}
	return root, d.names[0], d.parseFile(root, d.names[0], 0)
}

const quoted = `"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'`

var (
	tokenPattern = regexp.MustCompile(`^(?s)(?:\s+|#[^\n]*|[;{}]|` + quoted + `|(?:\\.|\$\{|[^\s;{"'])(?:\\.|\$\{|[^\s;{])*)`)
	luaPattern   = regexp.MustCompile(`^(?s)(?:--\[=*\[.*?\]=*\]|\[=*\[.*?\]=*\]|--[^\n]*|` + quoted + `|[^-\[{}"']+|.)`)
	unescaper    = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", `\r`, "\r", `\n`, "\n")
)

type scanner struct {
	ini.Position
	rest string
}

func (s *scanner) next(pattern *regexp.Regexp) string {
	token := pattern.FindString(s.rest)
	s.rest, s.Line = s.rest[len(token):], s.Line+strings.Count(token, "\n")
	return token
}

func (d *dump) parseFile(parent *directive, name string, depth int) error {
	return d.parseBlock(parent, &scanner{ini.Position{File: name, Line: 1}, d.texts[name]}, depth, false)
}

func (d *dump) parseBlock(parent *directive, s *scanner, depth int, inBraces bool) error {
	var current *directive
	for s.rest != "" {
		if depth > maxDepth || d.directives > maxDirectives {
			return fmt.Errorf("%s: the configuration is nested over %d deep, or has over %d directives", s.Position, maxDepth, maxDirectives)
		}
		switch token := s.next(tokenPattern); {
		case token == "}" && inBraces && current == nil:
			return nil
		case token == "" || token == "}" || current == nil && (token == ";" || token == "{"):
			return fmt.Errorf("%s: a quote, brace or semicolon is out of place: see whether nginx -t passes", s.Position)
		case token[0] == '#' || strings.TrimSpace(token) == "":
		case token == ";" || token == "{":
			if err := d.complete(current, s, depth, token == "{"); err != nil {
				return err
			}
			current = nil
		case current == nil:
			current = &directive{Position: s.Position, name: unquote(token), parent: parent}
		default:
			current.args = append(current.args, unquote(token))
		}
	}
	if inBraces || current != nil {
		return fmt.Errorf("%s: the file breaks off", s.Position)
	}
	return nil
}

func unquote(token string) string {
	if token[0] == '"' || token[0] == '\'' {
		token = token[1 : len(token)-1]
	}
	return unescaper.Replace(token)
}

func (d *dump) complete(current *directive, s *scanner, depth int, opens bool) error {
	d.directives++
	current.parent.block = append(current.parent.block, current)
	switch {
	case opens && strings.HasSuffix(current.name, "_by_lua_block"):
		for open := 1; open > 0; {
			token := s.next(luaPattern)
			if token == "" || token == `"` || token == "'" {
				return fmt.Errorf("%s: a Lua block or one of its strings is not closed", s.Position)
			}
			open += map[string]int{"{": 1, "}": -1}[token]
		}
	case opens:
		return d.parseBlock(current, s, depth+1, true)
	case current.name == "include":
		pattern := current.arg(0)
		if !filepath.IsAbs(pattern) {
			pattern = filepath.Join(filepath.Dir(d.names[0]), pattern)
		}
		for _, name := range slices.Sorted(slices.Values(d.names)) {
			if fits, _ := filepath.Match(filepath.Clean(pattern), filepath.Clean(name)); fits {
				if err := d.parseFile(current.parent, name, depth+1); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// arg is empty if there is no such argument, or no such directive.
func (d *directive) arg(i int) string {
	if d == nil || i >= len(d.args) {
		return ""
	}
	return d.args[i]
}

func (d *directive) own(name string) (found []*directive) {
	for _, child := range d.block {
		if child.name == name {
			found = append(found, child)
		}
	}
	return found
}

// effective follows nginx: a block inherits the directives of a name only if it has none itself.
func (d *directive) effective(name string) []*directive {
	for ; d != nil; d = d.parent {
		if found := d.own(name); found != nil {
			return found
		}
	}
	return nil
}

func (d *directive) setting(name string) *directive {
	if found := d.effective(name); found != nil {
		return found[0]
	}
	return nil
}

// sites lists the servers and locations within a block.
func (d *directive) sites() (found []*directive) {
	for _, child := range d.block {
		if child.name == "server" && d.name == "http" || child.name == "location" {
			found = append(append(found, child), child.sites()...)
		}
	}
	return found
}

// from is the arguments from the ith on, of which there may be none.
func (d *directive) from(i int) []string { return d.args[min(i, len(d.args)):] }
