package survey

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/nginxconf"
)

// Advice is something that will not work as meant, and the lines that mend it.
type Advice struct {
	ini.Position
	Problem string   `json:"message"`
	Fix     []string `json:"fix,omitempty"`
	// Also has the further places with the same problem.
	Also []ini.Position `json:"also,omitempty"`
	// IsTip is true of what does no harm as it is.
	IsTip bool `json:"-"`
}

// An AdviceList says each thing once, however many places it holds for.
type AdviceList []Advice

// Warn adds something that is wrong.
func (l *AdviceList) Warn(at *nginxconf.Directive, problem string, fix ...string) {
	l.Add(Advice{Position: operatorsLine(at), Problem: problem, Fix: fix})
}

// Tip adds something that could be better.
func (l *AdviceList) Tip(at *nginxconf.Directive, problem string, fix ...string) {
	l.Add(Advice{Position: operatorsLine(at), Problem: problem, Fix: fix, IsTip: true})
}

// Add keeps the fix of the first place.
func (l *AdviceList) Add(advice Advice) {
	i := slices.IndexFunc(*l, func(other Advice) bool { return other.Problem == advice.Problem && other.IsTip == advice.IsTip })
	if i < 0 {
		*l = append(*l, advice)
	} else if first := &(*l)[i]; first.Position != advice.Position && !slices.Contains(first.Also, advice.Position) {
		first.Also = append(first.Also, advice.Position)
	}
}

// Warnings leaves out the tips.
func (l AdviceList) Warnings() AdviceList {
	return slices.DeleteFunc(slices.Clone(l), func(a Advice) bool { return a.IsTip })
}

// InSnippet reports whether a directive stands in one of edgeban's own files.
func InSnippet(d *nginxconf.Directive) bool {
	return d.Include != nil && strings.HasPrefix(filepath.Base(d.File), "edgeban-")
}

// operatorsLine is never in a snippet, since an upgrade would undo a change there.
func operatorsLine(d *nginxconf.Directive) ini.Position {
	for InSnippet(d) {
		d = d.Include
	}
	return d.Position
}
