package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/explain"
)

func newExplain() *cobra.Command {
	command := &cobra.Command{
		Use:     "explain ADDR|ACCOUNT",
		Short:   "Say why a client is banned or locked out, or is not",
		Example: "  edgeban explain 203.0.113.9\n  edgeban explain 2001:db8:1:2::7\n  edgeban explain alice@example.com",
		Args:    cobra.ExactArgs(1),
	}
	return action(command, true, func(in invocation) error {
		if _, err := client.ParsePrefix(client.WithoutPort(in.args[0])); err != nil {
			return explainAccount(in, err)
		}
		explanation, err := ask(in, control.Explain, in.args[0])
		if err != nil {
			return err
		}
		if in.asJSON {
			printJSON(in.printer, explanation)
		} else {
			printExplanation(in.printer, wording().Client(explanation))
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
		printExplanation(in.printer, wording().Account(in.args[0], list))
	}
	return nil
}

func unsearchedAccount(notAnAddress, why error) error {
	return usageError{fmt.Errorf("%w; and as an account it cannot be looked up: %w", notAnAddress, why)}
}

func printExplanation(p *printer, text explain.Text) {
	p.row(text.Verdict)
	for _, section := range text.Sections {
		p.row()
		p.linef("%s:", section.Heading)
		for _, item := range section.Items {
			p.linef("  %s", item.Text)
			for _, line := range item.Lines {
				p.linef("    | %s", line)
			}
		}
	}
	for _, step := range text.Steps {
		p.remarkf("%s: edgeban %s", step.Purpose, step.Arguments)
	}
	for _, remark := range text.Remarks {
		p.remarkf("%s", remark)
	}
}
