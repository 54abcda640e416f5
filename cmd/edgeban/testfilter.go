package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/english"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/replay"
	"github.com/edgeban/edgeban/internal/safetext"
)

type filterMatch struct {
	Line   int       `json:"line"`
	Client string    `json:"client"`
	Time   time.Time `json:"time,omitzero"`
}

func newTestFilter() *cobra.Command {
	var format string
	command := &cobra.Command{
		Use:   "test-filter FILTER FILE",
		Short: "Show which lines a filter matches, and why the others do not",
		Long:  "Show which lines a filter matches, and why the others do not. FILTER is a name or the path of a file,\nwith any [option=value] behind it.",
		Example: `  edgeban test-filter nginx-login /var/log/nginx/access.log
  tail /var/log/nginx/access.log | edgeban test-filter ./probes.conf -`,
		Args: cobra.ExactArgs(2),
	}
	command.Flags().StringVar(&format, "logformat", "", "the log's `format` (default: that of the filter's jail)")
	return action(command, true, func(in invocation) error {
		cfg, jail, err := config.LoadFilter(in.configDir, in.args[0])
		if err != nil {
			return err
		}
		if format != "" {
			jail.LogSettings = nil
			jail.Format, err = nginxlog.Compile(format)
			if err != nil {
				return usageError{fmt.Errorf("--logformat: %w", err)}
			}
		}
		logs, err := openLogs(in.args[1:], false)
		defer logs.close()
		if err != nil {
			return err
		}
		settings := cfg.Pipeline()
		settings.Jails = append(settings.Jails, jail)
		var lines, matches, unparsed int
		err = replay.Try(jail, settings, cfg.Clients, logs.inputs[0], func(f replay.Finding) {
			lines++
			if f.WhyNot == "" {
				matches++
			} else if !f.Understood {
				unparsed++
			}
			printFinding(in.printer, f)
		})
		in.remarkf("%s read, %d matched, %d not understood", english.Plural(lines, "line"), matches, unparsed)
		return err
	})
}

func printFinding(p *printer, f replay.Finding) {
	switch {
	case f.WhyNot == "" && p.asJSON:
		printJSON(p, filterMatch{f.Number, f.Client.String(), f.Time})
	case f.WhyNot == "":
		p.linef("%d: MATCH %s | %s", f.Number, f.Client, safetext.Excerpt(f.Raw))
	case !p.asJSON:
		p.linef("%d: no: %s | %s", f.Number, f.WhyNot, safetext.Excerpt(f.Raw))
	}
}
