package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/duration"
)

func newBan() *cobra.Command {
	var request control.BanRequest
	var length string
	command := &cobra.Command{
		Use:   "ban ADDR...",
		Short: "Ban addresses or prefixes by hand",
		Long:  "Ban addresses or prefixes by hand. An IPv6 address stands for its whole ipv6_prefix, and - for a list on standard input.",
		Example: `  edgeban ban 203.0.113.9 --for 2d --reason "card testing"
  edgeban ban 198.51.100.0/24 --port all
  edgeban ban - --for 1w < blocklist.txt`,
		Args: cobra.MinimumNArgs(1),
	}
	command.Flags().StringVar(&length, "for", "1h", "how long: a `duration` such as 90s, 1h30m or 2d, or forever")
	command.Flags().StringVar(&request.Ports, "port", "", "which `ports`: names, numbers, ranges or all (default: http, https and the ports in [nginx])")
	command.Flags().StringVar(&request.Reason, "reason", "", "why, for list and explain")
	command.Flags().BoolVar(&request.Force, "force", false, "allow a prefix wider than /16 (IPv6: /32), or your own address")
	return action(command, true, func(in invocation) (err error) {
		request.For, err = duration.ParseBanTime(length)
		if err != nil {
			return usageError{fmt.Errorf("--for: %w", err)}
		}
		if _, err := banner.ParsePorts(request.Ports); err != nil && command.Flags().Changed("port") {
			return usageError{fmt.Errorf("--port: %w", err)}
		}
		return sendBanRequest(in, control.Ban, request)
	})
}
