package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/english"
	"github.com/edgeban/edgeban/internal/hostnames"
	"github.com/edgeban/edgeban/internal/replay"
)

type replayedBan struct {
	Client string    `json:"client"`
	Jail   string    `json:"jail"`
	At     time.Time `json:"at"`
	// Seconds is -1 for a ban without end.
	Seconds int64              `json:"seconds"`
	Enforce banner.Enforcement `json:"enforce"`
}

func newReplay() *cobra.Command {
	var jails []string
	command := &cobra.Command{
		Use:   "replay FILE...",
		Short: "Show the bans that logs would have earned",
		Long: "Show the bans that logs would have earned, and change nothing. The files are plain, gzip or - for\n" +
			"standard input. They are merged by time, and stand in for every logpath and witness.",
		Example: `  edgeban replay /var/log/nginx/access.log /var/log/nginx/error.log
  edgeban replay --jail nginx-login --json /var/log/nginx/access.log*`,
		Args: cobra.MinimumNArgs(1),
	}
	command.Flags().StringSliceVar(&jails, "jail", nil, "run only the jail of this `name`, even if it is disabled; may be repeated")
	return action(command, true, func(in invocation) error {
		cfg, err := config.LoadJails(in.configDir, jails...)
		if err != nil {
			return err
		}
		logs, err := openLogs(in.args, true)
		defer logs.close()
		if err != nil {
			return err
		}
		resolved, unresolved := hostnames.LookUp(in.Context(), cfg.HostNames(), nil)
		for _, problem := range unresolved {
			in.remarkf("warning: %s", problem.Message)
		}
		bans := 0
		options := replay.Options{Settings: cfg.Pipeline(), Policy: cfg.Clients, Resolved: resolved, OnBan: func(ban banner.Record) {
			bans++
			printReplayed(in.printer, ban)
			if logs.bar != nil {
				logs.clearBar()
				in.err = in.flush()
			}
		}}
		summary, err := replay.Run(in.Context(), options, logs.inputs)
		logs.clearBar()
		printSummary(in.printer, summary)
		switch {
		case err != nil || summary.Lines == 0:
		case summary.Unparsed == summary.Lines:
			in.remarkf("no line was understood, so this says nothing of who would be banned")
		case bans == 0:
			in.remarkf("Nobody was banned, which does not mean that nobody attacked: by default only what nginx refuses is a strike.")
			in.remarkf("On an access log, edgeban advise proposes the limits that fit, and edgeban top shows who sends most.")
		}
		return err
	})
}

func printReplayed(p *printer, ban banner.Record) {
	length := ban.Until.Sub(ban.At)
	if p.asJSON {
		seconds := int64(length / time.Second)
		if ban.Permanent() {
			seconds = -1
		}
		printJSON(p, replayedBan{client.Name(ban.Client), ban.Jail, ban.At, seconds, ban.Enforce})
		return
	}
	note := ""
	switch ban.Enforce {
	case banner.Observe:
		note = " (observed)"
	case banner.Challenge:
		note = " (challenged)"
	}
	p.linef("%s  %-20s %-16s %s%s", showTime(ban.At), client.Name(ban.Client), ban.Jail, duration.Format(length), note)
}

func printSummary(p *printer, summary replay.Summary) {
	for _, warning := range summary.Warnings {
		p.remarkf("warning: %s", warning)
	}
	p.remarkf("%s read, %d not understood", english.Plural(summary.Lines, "line"), summary.Unparsed)
	for _, j := range summary.Jails {
		p.remarkf("  %s: %s from %s", j.Name, english.Plural(j.Bans, "ban"), english.Plural(j.Strikes, "strike"))
	}
}
