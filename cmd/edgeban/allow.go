package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/duration"
)

func newAllow() *cobra.Command {
	var request control.BanRequest
	var length string
	command := &cobra.Command{
		Use:   "allow ADDR...",
		Short: "Exempt clients from bans for a while",
		Long:  "Exempt clients from bans for a while, and lift those they have. For good, use allow in [clients].",
		Example: `  edgeban allow 203.0.113.9 --for 7d --reason "load test"
  edgeban allow 203.0.113.9 --for 0    end the exemption now
  edgeban list --exemptions`,
		Args: cobra.MinimumNArgs(1),
	}
	command.Flags().StringVar(&length, "for", "1d", "how long: a `duration` such as 2h or 7d")
	command.Flags().StringVar(&request.Reason, "reason", "", "why, for list and explain")
	command.Flags().BoolVar(&request.Force, "force", false, "allow a prefix wider than /16 (IPv6: /32)")
	return action(command, true, func(in invocation) (err error) {
		request.For, err = duration.Parse(length)
		if err != nil {
			return usageError{fmt.Errorf("--for: %w", err)}
		}
		return sendBanRequest(in, control.Allow, request)
	})
}
