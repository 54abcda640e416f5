package waf

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A File has an operator's exclusions and rules, in ModSecurity's language.
type File struct {
	Path  string
	Lines []string
}

// A Mistake is a directive that cannot be used.
type Mistake struct {
	Path   string
	Line   int
	Reason string
}

func (m *Mistake) Error() string { return fmt.Sprintf("%s:%d: %s", m.Path, m.Line, m.Reason) }

type directive struct {
	path string
	line int
	// name is in lower case.
	name, text string
}

// maxDirective is below the length at which Coraza stops reading, and says nothing.
const maxDirective = 60 << 10

func (f File) directives() (all []directive, _ error) {
	pending := directive{path: f.Path}
	for i, line := range f.Lines {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if pending.line == 0 {
			pending.line = i + 1
		}
		line, continues := strings.CutSuffix(line, `\`)
		pending.text += line
		if len(pending.text) > maxDirective {
			return nil, pending.mistake(fmt.Sprintf("the directive is longer than %d KiB", maxDirective>>10))
		}
		if continues {
			continue
		}
		if err := pending.complete(); err != nil {
			return nil, err
		}
		all = append(all, pending)
		pending = directive{path: f.Path}
	}
	if pending.line > 0 {
		return nil, pending.mistake(`the last line ends in \, but nothing follows`)
	}
	return all, nil
}

// setenv finds that action, and not the word in a pattern.
var setenv = regexp.MustCompile(`(?i)setenv\PL*:`)

func (d *directive) complete() error {
	written := strings.Fields(d.text)[0]
	d.name = strings.ToLower(written)
	d.text = written + " " + strings.TrimSpace(d.text[len(written):]) // Coraza takes no tab there
	isRule := slices.Contains([]string{"secrule", "secaction", "secmarker", "secargumentslimit"}, d.name)
	switch {
	case d.name == "secruleengine":
		return d.mistake("SecRuleEngine has no say here: set waf = detect or block on the route")
	case d.name == "include":
		return d.mistake("Include has no say here: name each file in waf_rules_file. The Core Rule Set is built in")
	case !isRule && !d.changesRules():
		// The rest would write requests to a log, or set what the route's keys do.
		return d.mistake(fmt.Sprintf("%.40q is not taken here: write SecRule, SecAction, SecMarker, SecRuleRemoveBy…, SecRuleUpdate… or SecArgumentsLimit", written))
	case strings.Contains(strings.ToLower(d.text), "@inspectfile"):
		return d.mistake("@inspectFile would run a program with the right to change the firewall")
	case setenv.MatchString(d.text):
		return d.mistake("setenv would change the daemon's own environment, for all requests: use setvar")
	}
	return nil
}

func (d *directive) changesRules() bool {
	return strings.HasPrefix(d.name, "secruleremoveby") || strings.HasPrefix(d.name, "secruleupdate")
}

func (d *directive) mistake(reason string) *Mistake { return &Mistake{d.path, d.line, reason} }
