package rules

import (
	"net/netip"
	"slices"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/rules/lists"
)

// Terms are what a rule does, and whether it does so now.
type Terms struct {
	Name    string `json:"name"`
	Action  Action `json:"action"`
	DryRun  bool   `json:"dry_run"`
	InForce bool   `json:"in_force"`
}

// State is a word or two for operators.
func (t Terms) State() string {
	switch {
	case !t.InForce:
		return "waiting"
	case t.DryRun:
		return "dry run"
	}
	return "in force"
}

func (r *rule) terms() Terms { return Terms{r.Name, r.Action, r.DryRun, r.inForce} }

// A RuleStatus counts since the start: the requests that a rule has matched, the refused ones among them, and packets in the kernel.
type RuleStatus struct {
	Terms
	Matched uint64 `json:"matched"`
	Refused uint64 `json:"refused"`
	Packets uint64 `json:"packets"`
}

// Status is what the engine has done since the start.
type Status struct {
	Rules []RuleStatus   `json:"rules,omitempty"`
	Lists []lists.Status `json:"lists,omitempty"`
	// Challenges counts those that were set for a pass, and Passes the right answers.
	Challenges uint64 `json:"challenges,omitempty"`
	Passes     uint64 `json:"passes,omitempty"`
}

// Status has the rules in their order.
func (e *Engine) Status() Status {
	status := Status{Lists: e.lists.Status(), Challenges: e.challenges.Load(), Passes: e.passes.Load()}
	for _, r := range e.current.Load().rules {
		counted := RuleStatus{Terms: r.terms(), Matched: r.matched.Load(), Refused: r.refused.Load()}
		if e.options.Kernel != nil {
			counted.Packets = e.options.Kernel.ListPackets(r.Name)
		}
		status.Rules = append(status.Rules, counted)
	}
	return status
}

// Problems names the lists that fail, and drops that the kernel lacks.
func (e *Engine) Problems() []health.Problem {
	problems := e.lists.Problems()
	if err := e.dropErr.Load(); err != nil {
		problems = append(problems, health.Problem{Kind: health.List, Message: "no rule drops in the kernel, since " + (*err).Error() + ": give the largest action = deny"})
	}
	return problems
}

// A Match is a rule that takes an address, perhaps only with some requests.
type Match struct {
	Terms
	// Fields are those of a request that it tests besides.
	Fields []Field `json:"fields,omitempty"`
	// Lists are those of its lists, countries and ASNs that have the address.
	Lists []string `json:"lists,omitempty"`
}

// Decides reports whether the rule has the last word on every request that gets to it.
func (m Match) Decides() bool { return m.InForce && !m.DryRun && len(m.Fields) == 0 }

// Explain lists the rules that can match a client's request, up to the first that always does.
func (e *Engine) Explain(addr netip.Addr) (matches []Match) {
	for _, r := range e.current.Load().rules {
		if !r.takesAddress(addr, e.options.Clients()) {
			continue
		}
		m := Match{Terms: r.terms()}
		for _, condition := range r.Request {
			m.Fields = append(m.Fields, condition.Field)
		}
		m.Fields = slices.Compact(m.Fields)
		for _, condition := range r.Addresses {
			for _, name := range condition.Lists {
				if set := e.lists.Addresses(name); set != nil && set.Contains(addr) {
					m.Lists = append(m.Lists, name)
				}
			}
		}
		matches = append(matches, m)
		if m.Decides() {
			break
		}
	}
	return matches
}
