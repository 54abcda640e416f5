package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/control"
)

func newTier() *cobra.Command {
	return group("tier", "Override the numbers of tiers, on every host", newTierSet(), newTierReset(), newTierList())
}

func newTierSet() *cobra.Command {
	var change control.TierChange
	command := &cobra.Command{
		Use: "set NAME", Short: "Override a tier's numbers until they are reset", Args: cobra.ExactArgs(1),
		Example: "  edgeban tier set free --rate 2r/s --burst 5\n  edgeban tier set gold --quota none",
	}
	command.Flags().StringVar(&change.Rate, "rate", "", "a `rate` such as 5r/s")
	burst := command.Flags().Int("burst", 0, "the requests beyond the first that pass at once")
	command.Flags().StringVar(&change.Quota, "quota", "", "a `quota` such as 10000/d, 1000000/mo or none")
	command.MarkFlagsOneRequired("rate", "burst", "quota")
	return action(command, false, func(in invocation) error {
		change.Name = in.args[0]
		if in.Flags().Changed("burst") {
			change.Burst = burst
		}
		return askAndConfirm(in, control.SetTier, change, "overrode "+change.Name)
	})
}

func newTierReset() *cobra.Command {
	command := &cobra.Command{Use: "reset NAME", Short: "Go back to the configured numbers", Example: "  edgeban tier reset free", Args: cobra.ExactArgs(1)}
	return action(command, false, func(in invocation) error {
		return askAndConfirm(in, control.SetTier, control.TierChange{Name: in.args[0], Reset: true}, "reset "+in.args[0])
	})
}

func newTierList() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List the numbers that hold now", Example: "  edgeban tier list", Args: cobra.NoArgs}
	return action(command, true, func(in invocation) error {
		tiers, err := ask(in, control.ListTiers, control.None{})
		if err == nil {
			printTable(in.printer, tiers, []string{"NAME", "RATE", "BURST", "QUOTA", "FROM"}, func(t control.TierStatus) []string {
				from := "limit.d"
				if t.Overridden {
					from = "an override"
				}
				return []string{t.Name, t.Rate, fmt.Sprint(t.Burst), t.Quota, from}
			})
		}
		return err
	})
}
