package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/control"
)

func newList() *cobra.Command {
	var request control.ListRequest
	command := &cobra.Command{
		Use:   "list",
		Short: "List the enforced bans",
		Example: `  edgeban list
  edgeban list --observed    what jails with enforce = observe would have banned
  edgeban list --json | jq -r .client`,
		Args: cobra.NoArgs,
	}
	command.Flags().BoolVar(&request.Observed, "observed", false, "list the bans that are only observed")
	command.Flags().BoolVar(&request.Exemptions, "exemptions", false, "list the exemptions")
	command.Flags().StringVar(&request.Jail, "jail", "", "list only this jail's bans")
	command.MarkFlagsMutuallyExclusive("observed", "exemptions")
	return action(command, true, func(in invocation) error {
		entries, err := ask(in, control.List, request)
		if err != nil {
			return err
		}
		printTable(in.printer, entries, []string{"CLIENT", "JAIL", "PORTS", "SINCE", "LASTS", "NODE", "REASON"}, func(e control.Entry) []string {
			ports := cmp.Or(string(e.Ports), "-")
			if e.Enforce == banner.Challenge {
				ports = string(banner.Challenge)
			}
			return []string{e.Client, cmp.Or(e.Jail, "-"), ports, showTime(e.At), showEnd(e), e.Node, e.Reason}
		})
		return nil
	})
}
