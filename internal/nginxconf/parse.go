// Package nginxconf reads the output of nginx -T, and answers as nginx would: what a block inherits, which
// location takes a path, and what a variable can come to. What that means for bans it leaves to package survey.
//
// It has a parser of its own because the Go libraries for this misread valid files, such as those with Lua,
// or cannot follow includes within a dump.
package nginxconf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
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

// A Config is all that nginx -T showed.
type Config struct {
	MainFile string
	// Files are all that it was read from.
	Files []string
	// Main holds the directives outside any block.
	Main, HTTP *Directive

	tables map[string]*table
	sets   map[string][]*Directive
}

// Parse takes the output of nginx -T.
func Parse(text string) (*Config, error) {
	d := splitDump(text)
	if len(d.names) == 0 {
		return nil, errors.New("this is not the output of nginx -T, which begins each file with a line \"# configuration file\": save one with nginx -T > nginx.dump")
	}
	c := &Config{MainFile: d.mainFile, Files: d.names, Main: &Directive{}}
	if err := d.parseFile(c.Main, nil, d.mainFile, 0); err != nil {
		return nil, err
	}
	c.HTTP = c.Main.Setting("http")
	if c.HTTP == nil {
		return nil, errors.New("this nginx has no http block, so it serves no site")
	}
	c.indexVariables()
	return c, nil
}

// A dump is the files of a configuration.
type dump struct {
	mainFile string
	// names is in the order in which nginx includes them.
	names      []string
	texts      map[string]string
	directives int
}

var fileHeading = regexp.MustCompile(`(?m)^# configuration file (.+):\n`)

func splitDump(text string) *dump {
	text = strings.Join(ini.SplitLines(text), "\n")
	d := &dump{texts: map[string]string{}}
	headings := fileHeading.FindAllStringSubmatchIndex(text, -1)
	for i, heading := range headings {
		name, end := text[heading[2]:heading[3]], len(text)
		if i+1 < len(headings) {
			end = headings[i+1][0]
		}
		d.texts[name] = text[heading[1]:end]
		d.mainFile = cmp.Or(d.mainFile, name)
	}
	d.names = slices.Sorted(maps.Keys(d.texts))
	return d
}

const quoted = `"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'`

var (
	tokenPattern = regexp.MustCompile(`^(?s)(?:\s+|#[^\n]*|[;{}]|` + quoted + `|(?:\\.|\$\{|[^\s;{"'])(?:\\.|\$\{|[^\s;{])*)`)
	luaPattern   = regexp.MustCompile(`^(?s)(?:--\[=*\[.*?\]=*\]|\[=*\[.*?\]=*\]|--[^\n]*|` + quoted + `|[^-\[{}"']+|.)`)
	unescaper    = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", `\r`, "\r", `\n`, "\n")
)

type scanner struct {
	ini.Position
	rest    string
	include *Directive
}

func (s *scanner) next(pattern *regexp.Regexp) string {
	token := pattern.FindString(s.rest)
	s.rest = s.rest[len(token):]
	s.Line += strings.Count(token, "\n")
	return token
}

func (d *dump) parseFile(parent, include *Directive, name string, depth int) error {
	return d.parseBlock(parent, &scanner{ini.Position{File: name, Line: 1}, d.texts[name], include}, depth, false)
}

func (d *dump) parseBlock(parent *Directive, s *scanner, depth int, inBraces bool) error {
	var current *Directive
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
			current = &Directive{Position: s.Position, Name: unquote(token), Parent: parent, Include: s.include}
		default:
			current.Args = append(current.Args, unquote(token))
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

func (d *dump) complete(current *Directive, s *scanner, depth int, opens bool) error {
	d.directives++
	current.opens = opens
	switch {
	case opens && strings.HasSuffix(current.Name, "_by_lua_block"):
		current.Parent.add(current)
		return s.skipLua()
	case opens:
		current.Parent.add(current)
		return d.parseBlock(current, s, depth+1, true)
	case current.Name == "include":
		return d.parseInclude(current, depth+1)
	}
	current.Parent.add(current)
	return nil
}

func (s *scanner) skipLua() error {
	for open := 1; open > 0; {
		switch s.next(luaPattern) {
		case "", `"`, "'":
			return fmt.Errorf("%s: a Lua block or one of its strings is not closed", s.Position)
		case "{":
			open++
		case "}":
			open--
		}
	}
	return nil
}

func (d *dump) parseInclude(include *Directive, depth int) error {
	pattern := include.Arg(0)
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(filepath.Dir(d.mainFile), pattern)
	}
	if _, exact := d.texts[pattern]; exact {
		return d.parseFile(include.Parent, include, pattern, depth)
	}
	for _, name := range d.names {
		if fits, _ := filepath.Match(filepath.Clean(pattern), filepath.Clean(name)); !fits {
			continue
		}
		if err := d.parseFile(include.Parent, include, name, depth); err != nil {
			return err
		}
	}
	return nil
}
