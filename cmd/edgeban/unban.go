package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/control"
)

func newUnban() *cobra.Command {
	var request control.BanRequest
	command := &cobra.Command{
		Use:   "unban ADDR... | --all",
		Short: "Lift bans, and clear strikes and offences",
		Example: `  edgeban unban 203.0.113.9
  edgeban unban 198.51.100.0/24    every ban within the prefix
  edgeban unban --all`,
	}
	command.Flags().BoolVar(&request.All, "all", false, "lift every ban")
	command.Flags().StringVar(&request.Reason, "reason", "", "why, for explain")
	return action(command, true, func(in invocation) error {
		if request.All == (len(in.args) > 0) {
			return usageError{errors.New("give either addresses or --all")}
		}
		return sendBanRequest(in, control.Unban, request)
	})
}
