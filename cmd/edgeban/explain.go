package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/english"
	"github.com/edgeban/edgeban/internal/guard/key"
)

func newExplain() *cobra.Command {
	command := &cobra.Command{
		Use:     "explain ADDR|ACCOUNT",
		Short:   "Say why a client is banned or locked out, or is not",
		Example: "  edgeban explain 203.0.113.9\n  edgeban explain 2001:db8:1:2::7\n  edgeban explain alice@example.com",
		Args:    cobra.ExactArgs(1),
	}
	return action(command, true, func(in invocation) error {
		if _, err := client.ParsePrefix(in.args[0]); err != nil {
			return explainAccount(in, err)
		}
		explanation, err := ask(in, control.Explain, in.args[0])
		if err != nil {
			return err
		}
		if in.asJSON {
			printJSON(in.printer, explanation)
		} else {
			printExplanation(in.printer, explanation)
		}
		return nil
	})
}

// explainAccount takes a value that no lock has for a mistyped address.
func explainAccount(in invocation, notAnAddress error) error {
	list, err := ask(in, control.Locks, in.args)
	switch {
	case err != nil:
		return unsearchedAccount(notAnAddress, err)
	case len(list.Locks) == 0 && list.Doubt != "":
		return unsearchedAccount(notAnAddress, errors.New(list.Doubt))
	case len(list.Locks) == 0:
		return usageError{fmt.Errorf("%w; nor is an account of that name locked out", notAnAddress)}
	case in.asJSON:
		printJSON(in.printer, control.Explanation{Client: in.args[0], Current: []control.Entry{}, Past: []control.Entry{}, LockList: list})
	default:
		in.linef("%s is locked out of a login.", in.args[0])
		printLocks(in.printer, in.args[0], list)
	}
	return nil
}

func unsearchedAccount(notAnAddress, why error) error {
	return usageError{fmt.Errorf("%w; and as an account it cannot be looked up: %w", notAnAddress, why)}
}

func printExplanation(p *printer, e control.Explanation) {
	switch {
	case e.Banned:
		p.linef("%s is banned.", e.Client)
	case lastWord(e.Rules) != "":
		p.linef("%s is not banned, but %s.", e.Client, lastWord(e.Rules))
	case e.Challenged:
		p.linef("%s is not banned, but challenged: a browser can let itself in.", e.Client)
	case e.Spared != "":
		p.linef("%s is not banned, and cannot be: it is %s.", e.Client, e.Spared)
	case len(e.Locks) > 0:
		p.linef("%s is not banned, but locked out of a login.", e.Client)
	default:
		p.linef("%s is not banned.", e.Client)
	}
	printLocks(p, e.Client, e.LockList)
	printEntries(p, "In force:", e.Current)
	printEntries(p, "Earlier:", e.Past)
	printMatches(p, e.Rules)
	if len(e.Counts) > 0 {
		p.row()
		p.linef("Counts:")
	}
	for _, c := range e.Counts {
		if c.Ignored {
			p.linef("  %s: not counted, since ignoreip names it", c.Jail)
			continue
		}
		if c.Network != "" {
			c.Jail += ", for all of " + c.Network
		}
		p.linef("  %s: %d of %d strikes in %s, %s remembered", c.Jail, c.Strikes, c.Needed, c.Window, english.Plural(c.Offences, "offence"))
		printLines(p, c.Lines)
	}
	lacksAddress := func(spec string) bool { return !key.Spec(spec).MustParse().HasAddress() }
	if slices.ContainsFunc(e.LockoutKeys, lacksAddress) && !e.Banned {
		p.remarkf("An account can be locked out whatever its address: see edgeban locks ACCOUNT.")
	}
}

func printEntries(p *printer, heading string, entries []control.Entry) {
	if len(entries) > 0 {
		p.row()
		p.row(heading)
	}
	for _, e := range entries {
		p.linef("  %s", describeEntry(e))
		printLines(p, e.Lines)
	}
}

func describeEntry(e control.Entry) string {
	var text string
	switch {
	case e.Kind == banner.Unban:
		text = "unban of " + e.Client
	case e.Kind == banner.Exemption:
		text = fmt.Sprintf("exemption of %s %s", e.Client, showEnd(e))
	case e.Enforce == banner.Observe:
		text = fmt.Sprintf("observed ban of %s in jail %s %s", e.Client, e.Jail, showEnd(e))
	case e.Enforce == banner.Challenge:
		text = fmt.Sprintf("challenge of %s in jail %s %s", e.Client, e.Jail, showEnd(e))
	default:
		text = fmt.Sprintf("ban of %s in jail %s on ports %s %s", e.Client, e.Jail, e.Ports, showEnd(e))
	}
	text += fmt.Sprintf(", issued %s on %s", showTime(e.At), e.Node)
	if e.User != "" {
		text += " by " + e.User
	}
	if e.Reason != "" {
		text += ": " + e.Reason
	}
	return text
}

func printLines(p *printer, lines []string) {
	for _, line := range lines {
		p.linef("    | %s", line)
	}
}
