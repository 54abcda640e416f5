package main

import (
	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/control"
)

func newAlert() *cobra.Command {
	test := &cobra.Command{Use: "test", Short: "Have the daemon send an alert to each receiver", Example: "  edgeban alert test", Args: cobra.NoArgs}
	return group("alert", "Try out alerts", action(test, false, func(in invocation) error {
		outcome, err := ask(in, control.TestAlert, control.None{})
		if err != nil {
			return err
		}
		return reportOutcome(in, outcome)
	}))
}
