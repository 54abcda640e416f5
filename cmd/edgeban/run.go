package main

import (
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/daemon"
)

func newRun() *cobra.Command {
	options := daemon.Options{Version: version()}
	command := &cobra.Command{
		Use:   "run",
		Short: "Follow the logs and ban",
		Long:  "Follow the logs and ban, until stopped. Bans then stay in the kernel and expire by themselves.",
		Example: `  edgeban run              a stock nginx needs no configuration
  edgeban run --dry-run    only log who would be banned`,
		Args: cobra.NoArgs,
	}
	command.Flags().BoolVar(&options.DryRun, "dry-run", false, "enforce nothing; needs no privileges")
	return action(command, false, func(in invocation) error {
		reloads := make(chan os.Signal, 1)
		signal.Notify(reloads, syscall.SIGHUP)
		signal.Ignore(syscall.SIGPIPE) // a log reader that goes away must not end the daemon
		cfg, err := config.Load(in.configDir)
		if err != nil {
			return err
		}
		options.Log = slog.New(slog.NewTextHandler(in.ErrOrStderr(), nil))
		options.Reloads = reloads
		shrink()
		return daemon.Run(in.Context(), cfg, options)
	})
}
