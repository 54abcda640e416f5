// Package ini reads fail2ban's dialect of INI, in layers, and remembers where each value came from.
//
// It exists because the INI libraries report no line numbers for values, and refuse
// the blank lines that fail2ban allows inside them.
package ini

import (
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
)

// A Position is a line of a file. Line 0 means the file as a whole.
type Position struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// A Value is the text of one key, its continuation lines joined by line breaks.
type Value struct {
	Position
	Key  string // in lower case
	Text string
	// Layer counts the files read up to the one that set the value.
	Layer int
	// continued is the number of each line of Text.
	continued []int
}

// Lines yields each line of the value, with its own position.
func (v *Value) Lines() iter.Seq2[Position, string] {
	return func(yield func(Position, string) bool) {
		for i, line := range strings.Split(v.Text, "\n") {
			at := v.Position
			if i < len(v.continued) {
				at.Line = v.continued[i]
			}
			if !yield(at, line) {
				return
			}
		}
	}
}

// A Section is the values under one heading, from all layers.
type Section struct {
	Position
	Name   string
	Values []*Value
}

// Value returns the key's latest value, or nil. A nil section has no values.
func (s *Section) Value(key string) *Value {
	if s != nil {
		for _, v := range slices.Backward(s.Values) {
			if v.Key == key {
				return v
			}
		}
	}
	return nil
}

// All yields the key's value in each layer that has one.
func (s *Section) All(key string) iter.Seq[*Value] {
	return func(yield func(*Value) bool) {
		for i := 0; s != nil && i < len(s.Values); i++ {
			if s.Values[i].Key == key && !yield(s.Values[i]) {
				return
			}
		}
	}
}

// A Document is a stack of files, in which a later value replaces an earlier one.
type Document struct {
	// Comment matches what is cut off the end of a line.
	Comment  *regexp.Regexp
	Sections []*Section
	layers   int
}

var (
	// SemicolonComment is fail2ban's rule: a # inside a value is no comment, since regexes hold it.
	SemicolonComment = regexp.MustCompile(`\s+;.*`)
	// HashComment also takes a trailing # for a comment.
	HashComment = regexp.MustCompile(`[\s\pZ]+[#;].*`)

	headingPattern = regexp.MustCompile(`^\[\s*([^\]]*?)\s*\]\s*(?:[#;].*)?$`)
	keyPattern     = regexp.MustCompile(`^([^=:\s][^=:]*?)\s*[=:]\s*(.*)$`)
)

// Section returns the section of that name in any letter case, or nil.
func (d *Document) Section(name string) *Section {
	for _, s := range d.Sections {
		if strings.EqualFold(s.Name, name) {
			return s
		}
	}
	return nil
}

// Add reads one more file. It skips the lines that it reports.
func (d *Document) Add(file, text string, report func(Position, string)) {
	if strings.ContainsRune(text, 0) {
		report(Position{File: file}, "the file is UTF-16 or not text: save it as UTF-8")
		return
	}
	d.layers++
	p := parser{document: d}
	for i, line := range SplitLines(text) {
		at := Position{file, i + 1}
		if mistake := p.line(at, line); mistake != "" {
			report(at, mistake)
		}
	}
}

type parser struct {
	document *Document
	section  *Section
	value    *Value // the one that a deeper line continues
	indent   int
}

func (p *parser) line(at Position, line string) (mistake string) {
	content := strings.TrimSpace(line)
	if content == "" || content[0] == '#' || content[0] == ';' {
		return ""
	}
	indent := strings.Index(line, content)
	content = p.document.Comment.ReplaceAllString(content, "")
	if p.value != nil && indent > p.indent {
		if p.value.Text != "" && p.value.continued == nil {
			p.value.continued = []int{p.value.Line}
		}
		p.value.Text = strings.TrimPrefix(p.value.Text+"\n"+content, "\n")
		p.value.continued = append(p.value.continued, at.Line)
		return ""
	}
	p.value, p.indent = nil, indent

	if m := headingPattern.FindStringSubmatch(content); m != nil {
		name := strings.Join(strings.Fields(m[1]), " ")
		p.section = p.document.Section(name)
		if p.section == nil {
			p.section = &Section{Position: at, Name: name}
			p.document.Sections = append(p.document.Sections, p.section)
		}
		return ""
	}
	m := keyPattern.FindStringSubmatch(content)
	switch {
	case content[0] == '[':
		p.section = &Section{} // its keys are not mistakes of their own
		return "this heading is not closed: write [name] alone on its line"
	case m == nil:
		return "expected key = value: to continue the line above, indent this one"
	}
	p.value = &Value{Position: at, Key: strings.ToLower(strings.TrimSpace(m[1])), Text: strings.TrimSpace(m[2]), Layer: p.document.layers}
	if p.section == nil {
		return fmt.Sprintf("%q stands before any section: put a [section] heading above it", p.value.Key)
	}
	if earlier := p.section.Value(p.value.Key); earlier != nil && earlier.Layer == p.value.Layer {
		return fmt.Sprintf("%q is set on line %d too: keep one of them", p.value.Key, earlier.Line)
	}
	p.section.Values = append(p.section.Values, p.value)
	return ""
}

// SplitLines takes any line ending, and drops a byte order mark.
func SplitLines(text string) []string {
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\uFEFF")), "\n")
}

var quotedOrComment = regexp.MustCompile(`"[^"]*"|'[^']*'|\[[^\]]*\]|(?m:(?:^|[ \t]+)#.*)`)

// CutComments drops each # that begins a word, and the rest of its line, unless it stands in quotes or brackets.
func CutComments(text string) string {
	return strings.TrimSpace(quotedOrComment.ReplaceAllStringFunc(text, func(found string) string {
		if strings.TrimSpace(found)[0] == '#' {
			return ""
		}
		return found
	}))
}

// List splits a value at commas, spaces and line breaks.
func List(text string) []string {
	return strings.Fields(strings.ReplaceAll(text, ",", " "))
}
