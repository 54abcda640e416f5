package nginxconf

import (
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/ini"
)

// A Directive has the directives of its includes in their place. Its methods take nil for one that is absent.
type Directive struct {
	ini.Position
	Name   string
	Args   []string
	Block  []*Directive
	Parent *Directive
	// Include is the include that brought in its file. It is nil in the main file.
	Include *Directive

	opens  bool
	byName map[string][]*Directive
}

func (d *Directive) add(child *Directive) {
	if d.byName == nil {
		d.byName = map[string][]*Directive{}
	}
	d.Block = append(d.Block, child)
	d.byName[child.Name] = append(d.byName[child.Name], child)
}

// Arg is empty if there is no such argument.
func (d *Directive) Arg(i int) string {
	if d == nil || i >= len(d.Args) {
		return ""
	}
	return d.Args[i]
}

// IsOn reports whether a switch is there, and on.
func (d *Directive) IsOn() bool { return strings.EqualFold(d.Arg(0), "on") }

// From is the arguments from the ith on, of which there may be none.
func (d *Directive) From(i int) []string { return d.Args[min(i, len(d.Args)):] }

// Option is the value of an argument such as zone=one, or empty.
func (d *Directive) Option(name string) string {
	for _, arg := range d.Args {
		if value, found := strings.CutPrefix(arg, name+"="); found {
			return value
		}
	}
	return ""
}

// Own lists the directives of a name that stand in the block itself.
func (d *Directive) Own(name string) []*Directive {
	if d == nil {
		return nil
	}
	return slices.Clip(d.byName[name])
}

// Effective follows nginx: a block inherits the directives of a name only if it has none itself.
func (d *Directive) Effective(name string) []*Directive {
	for ; d != nil; d = d.Parent {
		if found := d.Own(name); found != nil {
			return found
		}
	}
	return nil
}

// Setting is the first that is effective.
func (d *Directive) Setting(name string) *Directive {
	if found := d.Effective(name); found != nil {
		return found[0]
	}
	return nil
}

// Within lists the directives of a name in a block, at any depth.
func (d *Directive) Within(name string) (found []*Directive) {
	for _, child := range d.Block {
		if child.Name == name {
			found = append(found, child)
		}
		found = append(found, child.Within(name)...)
	}
	return found
}

// Server is the server block that a directive is, or stands in.
func (d *Directive) Server() *Directive {
	for d != nil && d.Name != "server" {
		d = d.Parent
	}
	return d
}

// String is the directive without its block or semicolon.
func (d *Directive) String() string {
	words := []string{d.Name}
	for _, arg := range d.Args {
		words = append(words, Quote(arg))
	}
	return strings.Replace(strings.Join(words, " "), `" )`, `")`, 1)
}

// Lines is the directive as it would be written, with its block.
func (d *Directive) Lines() []string {
	if !d.opens {
		return []string{d.String() + ";"}
	}
	var body []string
	for _, child := range d.Block {
		body = append(body, child.Lines()...)
	}
	return InBraces(d.String(), body)
}

// InBraces writes a block.
func InBraces(head string, body []string) []string {
	lines := []string{head + " {"}
	for _, line := range body {
		lines = append(lines, "    "+line)
	}
	return append(lines, "}")
}

var escaper = strings.NewReplacer(`\\`, `\\\\`, `\"`, `\\\"`, `\'`, `\\'`, `\t`, `\\t`, `\r`, `\\r`, `\n`, `\\n`, `"`, `\"`, "\t", `\t`, "\r", `\r`, "\n", `\n`)

// Quote writes a text as one argument.
func Quote(arg string) string {
	escaped := escaper.Replace(arg)
	if trailing := len(arg) - len(strings.TrimRight(arg, `\`)); trailing%2 == 1 { // which would hide the closing quote
		escaped += `\`
	}
	if escaped == arg && arg != "" && !strings.ContainsAny(arg, " ;{}'#") {
		return arg
	}
	return `"` + escaped + `"`
}
