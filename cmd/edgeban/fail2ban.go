package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/english"
	"github.com/edgeban/edgeban/internal/fail2ban"
	"github.com/edgeban/edgeban/internal/safetext"
)

// exitAsFail2ban is the status with which fail2ban-client fails.
const exitAsFail2ban = 255

func newFail2banClient() *cobra.Command {
	command := &cobra.Command{
		Use:   fail2ban.ClientName + " COMMAND",
		Short: "Answer as fail2ban-client does, for scripts that call that",
		Long: "Answer as fail2ban-client does, with its text and its exit status 255. A link of that name to edgeban does the same. The commands:\n\n  " +
			strings.ReplaceAll(fail2ban.Usage, "\n", "\n  "),
		Example: "  edgeban fail2ban-client status sshd\n  sudo ln -s /usr/bin/edgeban /usr/local/bin/fail2ban-client",
		Args:    cobra.MinimumNArgs(1),
	}
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w. To test the configuration, run edgeban check. Of fail2ban's commands, edgeban takes:\n%s", err, fail2ban.Usage)
	})
	flags := command.Flags()
	flags.Bool("with-time", false, "with get JAIL banip: show when each ban began and ends")
	flags.Bool("all", false, "with unban: lift every ban")
	flags.Bool("if-exists", false, "with reload: pass over a jail that does not exist")
	flags.Bool("unban", false, "with reload: refused")
	flags.Bool("restart", false, "with reload: changes nothing")
	flags.BoolP("quiet", "q", false, "changes nothing")
	flags.BoolP("verbose", "v", false, "changes nothing")
	return action(command, false, func(in invocation) error {
		args := in.args[1:]
		for _, flag := range []string{"with-time", "all", "if-exists", "unban"} {
			if flags.Changed(flag) {
				args = append(args, "--"+flag)
			}
		}
		socket, err := config.ControlSocket(in.configDir)
		if err != nil {
			return err
		}
		client := fail2ban.Client{Socket: socket, Operator: operatorAddr()}
		answer, err := client.Answer(in.Context(), in.args[0], args)
		for _, note := range client.Notes {
			in.remarkf("%s", note)
		}
		if unknown, is := errors.AsType[fail2ban.UnknownJail](err); is {
			printWithTabs(in.printer, unknown.Error())
		} else if err == nil {
			printWithTabs(in.printer, answer)
		}
		return err
	})
}

// printWithTabs aligns nothing, since scripts cut the text at its tabs.
func printWithTabs(p *printer, text string) {
	for line := range strings.SplitSeq(text, "\n") {
		cells := strings.Split(line, "\t")
		for i, cell := range cells {
			cells[i] = safetext.Escape(cell)
		}
		fmt.Fprintln(p.out, strings.Join(cells, "\t"))
	}
}

func newImport() *cobra.Command {
	var database string
	command := &cobra.Command{
		Use:   "fail2ban",
		Short: "Take over fail2ban's bans in force, with their ends",
		Long: "Take over fail2ban's bans in force, with their ends, into the jails of the same names. It asks a running fail2ban,\n" +
			"or else reads its database with python3. Doing it again changes nothing.",
		Example: "  sudo edgeban import fail2ban",
		Args:    cobra.NoArgs,
	}
	command.Flags().StringVar(&database, "database", "", "read this `file`, and do not ask fail2ban (default: "+fail2ban.Database+" if it is stopped)")
	return group("import", "Take over from another program", action(command, false, func(in invocation) error {
		fetch := fail2ban.Bans
		if database != "" {
			fetch = func(ctx context.Context) ([]control.ImportedBan, error) { return fail2ban.ReadDatabase(ctx, database) }
		}
		bans, err := fetch(in.Context())
		if err != nil {
			return err
		}
		outcome, err := ask(in, control.Import, bans)
		if err != nil {
			return err
		}
		in.linef("took over %d of fail2ban's %s in force", outcome.Count, english.Plural(len(bans), "ban"))
		return reportOutcome(in, outcome)
	}))
}
