package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/registry"
)

func newMode() *cobra.Command {
	var change control.ModeChange
	var length string
	command := &cobra.Command{
		Use:   "mode [attack|observe|normal]",
		Short: "Tighten or suspend enforcement on every host, for a while",
		Long:  "attack divides the thresholds of jails, lockouts and zones by attack_factor, and puts the rules with when = attack in force.\nobserve suspends all bans, limits and rules. Either ends by itself, or with normal. Without a mode this shows the one in force.",
		Example: `  edgeban mode attack --for 30m
  edgeban mode observe --for 15m --reason "customers report being blocked"
  edgeban mode normal`,
		ValidArgs: []string{string(registry.Attack), string(registry.Observe), string(registry.Normal)},
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
	}
	command.Flags().StringVar(&length, "for", "30m", "how long: a `duration` of up to 1w")
	command.Flags().StringVar(&change.Reason, "reason", "", "why, for history")
	return action(command, false, func(in invocation) (err error) {
		change.For, err = duration.Parse(length)
		if err != nil {
			return usageError{fmt.Errorf("--for: %w", err)}
		}
		var outcome control.Outcome
		if len(in.args) > 0 {
			change.Mode = registry.ModeName(in.args[0])
			outcome, err = ask(in, control.SetMode, change)
			if err != nil {
				return err
			}
		}
		status, err := ask(in, control.GetStatus, control.None{})
		if err != nil {
			return err
		}
		in.row(showMode(status))
		return reportOutcome(in, outcome)
	})
}

func showMode(s control.Status) string {
	if s.ModeUntil.IsZero() {
		return "the mode is " + string(s.Mode)
	}
	return fmt.Sprintf("the mode is %s %s", s.Mode, showEnd(control.Entry{Until: &s.ModeUntil}))
}
