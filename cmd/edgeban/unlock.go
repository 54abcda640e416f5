package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/control"
)

func newUnlock() *cobra.Command {
	command := &cobra.Command{
		Use:   "unlock VALUE...",
		Short: "Lift a login lockout, and clear its failures",
		Long:  "Lift the lockout of one address or account on every route, and clear its failures.\nGive several values only for a lockout_key that joins as many.",
		Example: `  edgeban unlock alice@example.com
  edgeban unlock 203.0.113.9
  edgeban unlock 203.0.113.9 alice    for lockout_key = ip+field:username`,
		Args: cobra.MinimumNArgs(1),
	}
	return action(command, true, func(in invocation) error {
		unlocked, err := ask(in, control.Unlock, in.args)
		switch {
		case err != nil:
		case in.asJSON:
			printJSON(in.printer, unlocked)
		case len(unlocked.Routes) == 0:
			in.linef("that was not locked; any failures are cleared")
			in.remarkf("give a value for each part of a lockout_key, in its order: %s", cmp.Or(strings.Join(unlocked.Keys, ", "), "none is in use"))
		default:
			in.linef("unlocked on %s", strings.Join(unlocked.Routes, ", "))
		}
		return err
	})
}
