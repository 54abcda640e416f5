package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/english"
	"github.com/edgeban/edgeban/internal/ini/value"
	"github.com/edgeban/edgeban/internal/replay"
	"github.com/edgeban/edgeban/internal/traffic"
)

func newTop() *cobra.Command {
	var by, window string
	var rows int
	var once bool
	command := &cobra.Command{
		Use:   "top [FILE...]",
		Short: "Show who sends most, now or in logs",
		Long: "Show who sends most: to this host in the last minutes, or in files, which are plain, gzip or - for standard input.\n" +
			"Without files it refreshes on a terminal, until Ctrl-C. Refused counts 403, 429, 444, 503 and your limit_req_status.",
		Example: `  edgeban top
  edgeban top --by network --window 1m
  edgeban top --by agent --json /var/log/nginx/access.log*`,
	}
	command.Flags().StringVar(&by, "by", string(traffic.Client), "the `key` to group by: client, network, asn, country, host, path, agent or status")
	command.Flags().StringVar(&window, "window", "5m", "the last `duration`, of up to 15m. Files are read whole unless it is given, and then it may be longer")
	command.Flags().IntVar(&rows, "limit", 20, "the most rows to show")
	command.Flags().BoolVar(&once, "once", false, "do not refresh")
	addLogFormatFlag(command)
	return action(command, true, func(in invocation) error {
		query, err := parseQuery(by, window, rows)
		if err != nil {
			return usageError{err}
		}
		if len(in.args) > 0 {
			return topOfFiles(in, query)
		}
		if command.Flags().Changed(logFormatFlag) {
			return usageError{errors.New("--logformat is for files: name one")}
		}
		show := func(p *printer) error { return topOfDaemon(in, p, query) }
		if screen := screenOf(in); screen != nil && !once && !in.asJSON {
			return screen.keepShowing(in, show)
		}
		return show(in.printer)
	})
}

func parseQuery(by, window string, rows int) (q traffic.Query, err error) {
	q.By, err = value.OneOf(traffic.Dimensions...)(by)
	if err != nil {
		return q, fmt.Errorf("--by: %w", err)
	}
	q.Window, err = duration.ParseWindow(window)
	if err != nil {
		return q, fmt.Errorf("--window: %w", err)
	}
	q.Rows = rows
	return q, checkLimit(rows)
}

func topOfDaemon(in invocation, p *printer, query traffic.Query) error {
	report, err := ask(in, control.Top, query)
	if err != nil {
		return err
	}
	if query.Window > traffic.Memory {
		query.Window = traffic.Memory
		p.remarkf("the daemon remembers only %s: for more, name the log", duration.Format(traffic.Memory))
	}
	if report.Total.Requests == 0 {
		p.remarkf("no request in the last %s, in the logs that edgeban status lists", duration.Format(query.Window))
		return nil
	}
	printTop(p, query.By, report)
	return nil
}

func topOfFiles(in invocation, query traffic.Query) error {
	cfg, err := config.LoadJails(in.configDir)
	if err != nil {
		return err
	}
	options, err := replayOptions(in, cfg)
	if err != nil {
		return err
	}
	settings := cfg.Traffic()
	if err := settings.Lacks(query.By); err != nil {
		return err
	}
	if !in.Flags().Changed("window") {
		query.Window = 0
	}
	logs, err := openLogs(in.args, true)
	defer logs.close()
	if err != nil {
		return err
	}
	counter := traffic.NewForFiles(settings, query.By, query.Window)
	options.OnRequest = counter.Add
	summary, readErr := replay.Skim(in.Context(), options, logs.inputs)
	logs.clearBar()
	report, err := counter.Report(query, counter.Latest())
	if err := errors.Join(err, reportReading(in.printer, summary, report.Total.Requests)); err != nil {
		return errors.Join(readErr, err)
	}
	if query.By == traffic.Client {
		noteProtected(report.Rows, client.NewRules(cfg.Clients, nil))
	}
	printTop(in.printer, query.By, report)
	return readErr
}

func noteProtected(rows []traffic.Row, rules *client.Rules) {
	for i, row := range rows {
		if sender, err := client.ParsePrefix(row.Key); err == nil {
			rows[i].Note, _ = rules.Protects(sender)
		}
	}
}

// printTop puts the key last, since it may be long, and is the client's own text.
func printTop(p *printer, by traffic.Dimension, report traffic.Report) {
	if !p.asJSON {
		span := report.To.Sub(report.From) + time.Second
		p.linef("%s in %s up to %s, %d refused", english.Plural(report.Total.Requests, "request"), duration.Format(span), showTime(report.To), report.Total.Refused)
		p.row()
	}
	printTable(p, report.Rows, []string{"REQUESTS", "SHARE", "REFUSED", strings.ToUpper(string(by))}, func(r traffic.Row) []string {
		if r.Note != "" {
			r.Key += " (" + r.Note + ")"
		}
		return []string{fmt.Sprint(r.Requests), fmt.Sprintf("%.1f%%", r.ShareOf(report.Total)), fmt.Sprint(r.Refused), r.Key}
	})
	if variable := loggedAs[by]; variable != "" && len(report.Rows) == 1 && report.Rows[0].Key == traffic.Unknown {
		p.remarkf("no line names its %s: put %s in nginx's log_format, and in logformat", by, variable)
	}
	if report.Sampled {
		p.remarkf("the rows are estimates: there were so many requests that only a sample was grouped")
	}
	if report.Missed > 0 {
		p.remarkf("a row may be up to %d too low, since the smallest senders are forgotten", report.Missed)
	}
}

var loggedAs = map[traffic.Dimension]string{traffic.Host: "$host", traffic.Path: "$request", traffic.Agent: "$http_user_agent", traffic.Status: "$status"}
