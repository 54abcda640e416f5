package nginxconf

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// Unknown stands for the values of a variable that has too many, or is defined in too many steps.
	Unknown = "${unknown}"

	maxValues = 64
	maxSteps  = 2000
)

// VariablePattern finds $name and ${name}.
var VariablePattern = regexp.MustCompile(`\$(\w+|\{\w+\})`)

// A Request is what is taken as given while variables are worked out. Status and Path may be left out.
type Request struct {
	// Site is the server or location that it came to.
	Site   *Directive
	Status int
	Path   string
}

// An Outcome is what a text with variables can come to.
type Outcome struct {
	// Values have ${name} for each variable that the configuration does not define.
	Values []string
	// Inputs are such variables too, and those that decide between the values.
	Inputs []string
}

// A table is a map, a geo or a split_clients.
type table struct {
	source string
	// entries is nil unless it is a map.
	entries  []*Directive
	fallback string
	values   []string
}

func variableName(text string) string { return strings.ToLower(strings.Trim(text, "${}")) }

func (c *Config) indexVariables() {
	c.tables = map[string]*table{}
	c.sets = map[string][]*Directive{}
	for _, d := range slices.Concat(c.HTTP.Own("map"), c.HTTP.Own("geo"), c.HTTP.Own("split_clients")) {
		if len(d.Args) > 0 {
			c.tables[variableName(d.Args[len(d.Args)-1])] = newTable(d)
		}
	}
	for _, d := range c.HTTP.Within("set") {
		name := variableName(d.Arg(0))
		c.sets[name] = append(c.sets[name], d)
	}
}

func newTable(d *Directive) *table {
	t := &table{source: "$remote_addr"}
	if len(d.Args) > 1 {
		t.source = d.Args[0]
	}
	for _, entry := range d.Block {
		switch {
		case len(entry.Args) == 0, d.Name == "geo" && (entry.Name == "proxy" || entry.Name == "delete"):
			continue
		case entry.Name == "default" || d.Name == "split_clients" && entry.Name == "*":
			t.fallback = entry.Args[0]
		case d.Name == "map":
			t.entries = append(t.entries, entry)
		}
		t.values = append(t.values, entry.Args[0])
	}
	t.values = distinct(append(t.values, t.fallback))
	return t
}

func (t *table) lookUp(key string) string {
	for _, entry := range t.entries {
		if strings.EqualFold(strings.TrimPrefix(entry.Name, `\`), key) {
			return entry.Args[0]
		}
	}
	for _, entry := range t.entries {
		for _, modifier := range []Modifier{CaselessRegex, Regex} {
			if pattern, is := strings.CutPrefix(entry.Name, string(modifier)); is && Matches(modifier, pattern, key) {
				return entry.Args[0]
			}
		}
	}
	return t.fallback
}

func distinct(values []string) []string {
	slices.Sort(values)
	values = slices.Compact(values)
	if len(values) > maxValues {
		values = append(values[:maxValues], Unknown)
	}
	return values
}

// Evaluate follows the variables of a text through map, geo, split_clients and set.
func (c *Config) Evaluate(text string, request Request) Outcome {
	e := &evaluation{Config: c, Request: request}
	values := e.text(text)
	return Outcome{values, distinct(e.inputs)}
}

type evaluation struct {
	*Config
	Request
	inputs []string
	steps  int
}

func (e *evaluation) text(text string) []string {
	literals := VariablePattern.Split(text, -1)
	values := []string{literals[0]}
	for i, reference := range VariablePattern.FindAllString(text, -1) {
		var longer []string
		for _, value := range e.variable(variableName(reference)) {
			for _, before := range values {
				longer = append(longer, before+value+literals[i+1])
			}
		}
		values = distinct(longer)
	}
	return values
}

func (e *evaluation) texts(texts []string) (values []string) {
	for _, text := range texts {
		values = append(values, e.text(text)...)
	}
	return distinct(values)
}

func (e *evaluation) variable(name string) []string {
	e.steps++
	switch {
	case e.steps > maxSteps:
		return []string{Unknown}
	case name == "status" && e.Status != 0:
		return []string{strconv.Itoa(e.Status)}
	case (name == "uri" || name == "request_uri" || name == "document_uri") && e.Path != "":
		return []string{e.Path}
	case e.sets[name] != nil:
		return e.assigned(name)
	case e.tables[name] != nil:
		return e.mapped(e.tables[name])
	}
	e.inputs = append(e.inputs, name)
	return []string{"${" + name + "}"}
}

func (e *evaluation) mapped(t *table) []string {
	keys := e.text(t.source)
	if t.entries == nil || slices.ContainsFunc(keys, VariablePattern.MatchString) {
		return e.texts(t.values)
	}
	for i, key := range keys {
		keys[i] = t.lookUp(key)
	}
	return e.texts(keys)
}

// assigned goes through the sets of the server, and then those of the location.
func (e *evaluation) assigned(name string) []string {
	values := []string{""}
	if t := e.tables[name]; t != nil {
		values = e.mapped(t)
	}
	inScope := false
	for _, block := range slices.Compact([]*Directive{e.Site.Server(), e.Site}) {
		for _, set := range e.sets[name] {
			switch {
			case set.Parent == block:
				values = e.text(set.Arg(1))
				inScope = true
			case set.Parent.Name == "if" && set.Parent.Parent == block:
				e.texts(set.Parent.Args) // for its inputs
				values = append(values, e.text(set.Arg(1))...)
				inScope = true
			}
		}
	}
	if inScope || e.tables[name] != nil {
		return distinct(values)
	}
	for _, set := range e.sets[name] { // the request may have passed any other location
		values = append(values, e.text(set.Arg(1))...)
	}
	return distinct(values)
}
