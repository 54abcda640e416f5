// Edgeban bans the clients that keep abusing nginx. This package holds only flags and printing.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/fail2ban"
	"github.com/edgeban/edgeban/internal/safetext"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// A failure is an error of a command that was used rightly. Any other error is wrong usage.
type failure struct{ error }

// A usageError is wrong usage that only the command itself can see.
type usageError struct{ error }

// checkLimit takes the value of --limit.
func checkLimit(rows int) error {
	if rows < 1 {
		return usageError{errors.New("--limit must be at least 1")}
	}
	return nil
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	root := newRoot()
	if filepath.Base(os.Args[0]) == fail2ban.ClientName {
		root.SetArgs(append([]string{fail2ban.ClientName}, os.Args[1:]...))
	}
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return
	}
	for line := range strings.Lines(err.Error()) {
		fmt.Fprintln(os.Stderr, "edgeban:", safetext.Escape(strings.TrimSpace(line)))
	}
	if command.Name() == fail2ban.ClientName {
		os.Exit(exitAsFail2ban)
	}
	if errors.As(err, new(failure)) {
		os.Exit(exitFailure)
	}
	fmt.Fprintf(os.Stderr, "See %s --help.\n", command.CommandPath())
	os.Exit(exitUsage)
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "edgeban",
		Short: "Ban the clients that keep abusing nginx",
		Example: `  edgeban advise /var/log/nginx/access.log    which rate limits fit this site
  edgeban replay /var/log/nginx/access.log    who would have been banned
  edgeban run                                 follow the logs and ban
  edgeban explain 203.0.113.9                 why a client is banned, or is not`,
		SilenceErrors: true, SilenceUsage: true,
	}
	root.PersistentFlags().StringP("config", "c", config.DefaultDir, "the configuration `folder`")
	root.AddCommand(
		newRun(), newInit(), newReplay(), newAdvise(), newTop(), newTestFilter(), newCheck(), newStatus(), newList(), newExplain(),
		newBan(), newUnban(), newAllow(), newWAF(), newLocks(), newUnlock(), newHistory(), newMode(), newKey(), newTier(), newAlert(), newReload(), newVersion(),
		newFail2banClient(), newImport(),
	)
	return root
}

// group makes a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs}
	var names, examples []string
	for _, command := range commands {
		names = append(names, command.Name())
		examples = append(examples, command.Example)
	}
	parent.Example = strings.Join(examples, "\n")
	parent.RunE = func(*cobra.Command, []string) error {
		return errors.New("say what to do: " + strings.Join(names, ", "))
	}
	parent.AddCommand(commands...)
	return parent
}

// An invocation is one run of a command.
type invocation struct {
	*cobra.Command
	*printer
	args      []string
	configDir string
}

// action makes a command do something. If it prints data, it also takes --json.
func action(command *cobra.Command, printsData bool, do func(invocation) error) *cobra.Command {
	var asJSON bool
	if printsData {
		command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		in := invocation{command, newPrinter(command.OutOrStdout(), command.ErrOrStderr(), asJSON), args, command.Flag("config").Value.String()}
		err := errors.Join(do(in), in.flush())
		if err == nil || errors.As(err, new(usageError)) {
			return err
		}
		return failure{err}
	}
	return command
}
