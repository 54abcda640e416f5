package main

import (
	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/control"
)

func newReload() *cobra.Command {
	command := &cobra.Command{
		Use:   "reload",
		Short: "Make the daemon read its configuration again",
		Long: "Make the daemon read its configuration again, as SIGHUP does. Counts are kept, and a wrong configuration changes nothing.\n" +
			"A change of [listen], state_dir, node, the address of Redis or a systemd credential needs a restart.",
		Example: "  edgeban check && edgeban reload",
		Args:    cobra.NoArgs,
	}
	return action(command, false, func(in invocation) error {
		return askAndConfirm(in, control.Reload, control.None{}, "reloaded")
	})
}
