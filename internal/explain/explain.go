// Package explain puts into words why a client is banned, or is not. The command and the status page both show them.
// They are plain text that may hold a client's, so whoever shows them must escape them.
package explain

import (
	"fmt"
	"slices"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/english"
	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/internal/jail"
)

// A Text is one explanation.
type Text struct {
	Verdict  string
	Sections []Section
	Steps    []Step
	Remarks  []string
}

// A Section has at least one item.
type Section struct {
	Heading string
	Items   []Item
}

// An Item is a sentence, and the log lines behind it.
type Item struct {
	Text  string
	Lines []string
}

// A Step is a command that the operator may want next. Arguments is all that follows the program's name, quoted for a shell.
type Step struct{ Purpose, Arguments string }

func (t *Text) add(heading string, items []Item) {
	if len(items) > 0 {
		t.Sections = append(t.Sections, Section{heading, items})
	}
}

// Wording says how times are written.
type Wording struct {
	Stamp func(time.Time) string
	Now   time.Time
}

// End words that of a ban, a lock or an exemption, which is nil if there is none.
func (w Wording) End(end *time.Time) string {
	switch {
	case end == nil:
		return "forever"
	case end.After(w.Now):
		return fmt.Sprintf("until %s (%s left)", w.Stamp(*end), duration.Format(end.Sub(w.Now)))
	}
	return "until " + w.Stamp(*end)
}

// Account explains one that has locks.
func (w Wording) Account(name string, locks control.LockList) Text {
	text := Text{Verdict: name + " is locked out of a login."}
	w.addLocks(&text, name, locks)
	return text
}

// Client explains an address or a prefix.
func (w Wording) Client(e control.Explanation) Text {
	text := Text{Verdict: verdict(e)}
	w.addLocks(&text, e.Client, e.LockList)
	inForce := "In force"
	if e.Suspended != "" {
		inForce = "Would be in force"
	}
	text.add(inForce, w.entries(e, e.Current))
	text.add("Earlier", w.entries(e, e.Past))
	text.add("Rules", matches(e.Rules))
	text.add("Counts", counts(e.Counts))
	text.Steps = append(text.Steps, unbans(e)...)
	if e.Omitted > 0 {
		text.Remarks = append(text.Remarks, fmt.Sprintf("These are the latest, and %d more are left out: edgeban list has all bans.", e.Omitted))
	}
	lacksAddress := func(spec string) bool { return !key.Spec(spec).MustParse().HasAddress() }
	if slices.ContainsFunc(e.LockoutKeys, lacksAddress) && !e.Banned {
		text.Remarks = append(text.Remarks, "An account can be locked out whatever its address: see edgeban locks ACCOUNT.")
	}
	return text
}

func verdict(e control.Explanation) string {
	if e.Suspended != "" {
		return suspendedVerdict(e)
	}
	rule, decides := lastWord(e.Rules)
	switch {
	case e.Banned:
		return e.Client + " is banned."
	case e.BannedWithin == 1:
		return fmt.Sprintf("1 client in %s is banned, though not the whole network.", e.Client)
	case e.BannedWithin > 1:
		return fmt.Sprintf("%d clients in %s are banned, though not the whole network.", e.BannedWithin, e.Client)
	case decides:
		return fmt.Sprintf("%s is not banned, but the rule %s %s it.", e.Client, rule.Name, verbs[rule.Action])
	case e.Challenged:
		return e.Client + " is not banned, but challenged: a browser can let itself in."
	case e.Spared != "":
		return fmt.Sprintf("%s is not banned, and cannot be: it is %s.", e.Client, e.Spared)
	case len(e.Locks) > 0:
		return e.Client + " is not banned, but locked out of a login."
	}
	return e.Client + " is not banned."
}

func suspendedVerdict(e control.Explanation) string {
	isObserved := func(entry control.Entry) bool { return entry.Client == e.Client && entry.Enforce == banner.Observe }
	switch {
	case e.Banned || e.Spared == "" && slices.ContainsFunc(e.Current, isObserved):
		return fmt.Sprintf("%s would be banned, but %s.", e.Client, e.Suspended)
	case e.BannedWithin > 0:
		return fmt.Sprintf("%s in %s would be banned, but %s.", english.Plural(e.BannedWithin, "client"), e.Client, e.Suspended)
	case e.Challenged:
		return fmt.Sprintf("%s would be challenged, but %s.", e.Client, e.Suspended)
	case len(e.Locks) > 0:
		return fmt.Sprintf("%s would be locked out of a login, but %s.", e.Client, e.Suspended)
	}
	e.Suspended = ""
	return verdict(e)
}

func (w Wording) addLocks(text *Text, value string, list control.LockList) {
	var items []Item
	for _, l := range list.Locks {
		items = append(items, Item{Text: fmt.Sprintf("on route %s by %s, %s", l.Route, l.Key, w.End(&l.Until))})
	}
	text.add("Locked out", items)
	if quoted, err := syntax.Quote(value, syntax.LangBash); err == nil && len(items) > 0 {
		text.Steps = append(text.Steps, Step{"To lift the lockout", "unlock --any " + quoted})
	}
	if list.Doubt != "" {
		text.Remarks = append(text.Remarks, list.Doubt)
	}
}

func (w Wording) entries(of control.Explanation, entries []control.Entry) (items []Item) {
	for _, e := range entries {
		item := Item{w.describe(e), e.Lines}
		isOthers := e.Kind == banner.Ban && e.Node != of.Node && e.Jail != jail.Manual && e.User == ""
		if isOthers && len(e.Lines) == 0 {
			item.Text += fmt.Sprintf(". Its lines are on %s: run edgeban explain %s there", e.Node, e.Client)
		}
		items = append(items, item)
	}
	return items
}

func (w Wording) describe(e control.Entry) string {
	var text string
	switch {
	case e.Kind == banner.Unban:
		text = "unban of " + e.Client
	case e.Kind == banner.Exemption:
		text = fmt.Sprintf("exemption of %s %s", e.Client, w.End(e.Until))
	case e.Enforce == banner.Observe:
		text = fmt.Sprintf("observed ban of %s in jail %s %s", e.Client, e.Jail, w.End(e.Until))
	case e.Enforce == banner.Challenge:
		text = fmt.Sprintf("challenge of %s in jail %s %s", e.Client, e.Jail, w.End(e.Until))
	default:
		text = fmt.Sprintf("ban of %s in jail %s on ports %s %s", e.Client, e.Jail, e.Ports, w.End(e.Until))
	}
	text += fmt.Sprintf(", issued %s on %s", w.Stamp(e.At), e.Node)
	if e.User != "" {
		text += " by " + e.User
	}
	if e.Reason != "" {
		text += ": " + e.Reason
	}
	return text
}

// unbans names the widest prefix with a ban, since lifting a part of it would leave the client banned.
func unbans(e control.Explanation) []Step {
	if !e.Banned && !e.Challenged && e.BannedWithin == 0 {
		return nil
	}
	widest, _ := client.ParsePrefix(e.Client) // the daemon wrote these
	for _, entry := range e.Current {
		banned, _ := client.ParsePrefix(entry.Client)
		if entry.Kind == banner.Ban && entry.Enforce != banner.Observe && banned.Bits() < widest.Bits() {
			widest = banned
		}
	}
	if name := client.Name(widest); name != e.Client {
		return []Step{{"To let only this client in", "allow " + e.Client + " --for 1d"}, {"To lift the ban of the whole network", "unban " + name}}
	}
	return []Step{{"To lift that", "unban " + e.Client}}
}

func counts(all []jail.Count) (items []Item) {
	for _, c := range all {
		name := c.Jail
		if c.Network != "" {
			name += ", for all of " + c.Network
		}
		text := fmt.Sprintf("%s: %d of %d strikes in %s, %s remembered", name, c.Strikes, c.Needed, c.Window, english.Plural(c.Offences, "offence"))
		if c.Ignored {
			text = c.Jail + ": not counted, since ignoreip names it"
		}
		items = append(items, Item{text, c.Lines})
	}
	return items
}
