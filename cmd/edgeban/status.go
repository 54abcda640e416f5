package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/english"
)

func newStatus() *cobra.Command {
	var failOnProblem bool
	command := &cobra.Command{
		Use:     "status",
		Short:   "Show the daemon's health",
		Long:    "Show the daemon's health. The exit status is 0 whenever the daemon answers, unless --check is given.",
		Example: "  edgeban status\n  edgeban status --json | jq .problems\n  edgeban status --check >/dev/null || echo 'edgeban needs attention'",
		Args:    cobra.NoArgs,
	}
	command.Flags().BoolVar(&failOnProblem, "check", false, "exit with 1 if there is a problem")
	return action(command, true, func(in invocation) error {
		status, err := ask(in, control.GetStatus, control.None{})
		if err != nil {
			return err
		}
		if in.asJSON {
			printJSON(in.printer, status)
		} else {
			printStatus(in.printer, status)
		}
		if failOnProblem && !status.Healthy {
			return fmt.Errorf("the daemon has %s", english.Plural(len(status.Problems), "problem"))
		}
		return nil
	})
}

func printStatus(p *printer, s control.Status) {
	p.linef("edgeban %s on %s, up %s", s.Version, s.Node, duration.Format(time.Since(s.Started)))
	if s.DryRun {
		p.linef("dry run: nothing is enforced")
	}
	if !s.ModeUntil.IsZero() {
		p.row(showMode(s))
	}
	state := "in force"
	if control.Suspension(s.DryRun, s.Mode) != "" {
		state = "would be in force"
	}
	p.linef("%s %s, %d more only observed", english.Plural(s.Bans, "ban"), state, s.Observed)
	printGateAndCrowd(p, s)
	p.row()
	p.row("JAIL", "ENFORCE", "STRIKES", "CLIENTS", "BANS")
	for _, j := range s.Jails {
		p.row(j.Name, string(j.Enforce), fmt.Sprint(j.Strikes), fmt.Sprint(j.Clients), fmt.Sprint(j.Bans))
	}
	p.row()
	p.row("LOG", "KIND", "LINES", "UNPARSED", "BYTES BEHIND")
	for _, log := range s.Logs {
		p.row(log.Path, cmp.Or(string(log.Kind), "-"), fmt.Sprint(log.Lines), fmt.Sprint(log.Unparsed), fmt.Sprint(log.Lag))
	}
	p.row()
	if len(s.Routes) > 0 {
		p.row("ROUTE", "ALLOWED", "REFUSED", "DENIED", "FAILED LOGINS")
		for _, r := range s.Routes {
			p.row(r.Name, fmt.Sprint(r.Allowed), fmt.Sprint(r.Refused), fmt.Sprint(r.Denied), fmt.Sprint(r.FailedLogins))
		}
		p.row()
	}
	printRules(p, s.Status)
	if s.Cluster != nil {
		p.row("HOST", "VERSION", "LAST CONTACT", "CLOCK OFFSET")
		for _, host := range s.Cluster.Hosts {
			p.row(host.Node, host.Version, duration.Format(max(time.Since(host.Seen)-time.Second, 0))+" ago", fmt.Sprintf("%+.3f s", host.Offset))
		}
		p.row()
	}
	for _, a := range s.Alerts {
		p.linef("alert %s, since %s: %s", a.Name, showTime(a.Began), a.Summary)
	}
	if s.Healthy {
		p.linef("no problems")
	}
	for _, problem := range s.Problems {
		p.linef("problem: %s", strings.ReplaceAll(problem.Message, "\n", "; "))
	}
}
