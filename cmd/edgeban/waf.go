package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/english"
	"github.com/edgeban/edgeban/internal/findings"
)

func newWAF() *cobra.Command {
	var most int
	command := &cobra.Command{
		Use:   "waf [ROUTE]",
		Short: "Show which WAF rules have matched which fields, with the exclusions to paste",
		Long: "Show which WAF rules have matched on this host since edgeban started, and which fields did not fit an openapi_file.\n" +
			"Those with the most clients come first, since they are the likeliest false alarms. No value of a field is kept.",
		Example: "  edgeban waf\n  edgeban waf shop --limit 100\n  edgeban waf --json | jq -r 'select(.field == \"ARGS:password\").exclusion'",
		Args:    cobra.MaximumNArgs(1),
	}
	command.Flags().IntVar(&most, "limit", 20, "the most rows to list; --json has them all")
	return action(command, true, func(in invocation) error {
		if err := checkLimit(most); err != nil {
			return err
		}
		report, err := ask(in, control.Findings, control.None{})
		if err != nil {
			return err
		}
		rows := slices.DeleteFunc(report.Rows, func(r findings.Row) bool { return len(in.args) > 0 && !strings.EqualFold(r.Route, in.args[0]) })
		switch {
		case in.asJSON:
			for _, row := range rows {
				printJSON(in.printer, row)
			}
		case len(rows) == 0 && len(in.args) > 0:
			in.linef("nothing has matched on a route named %q since edgeban started", in.args[0])
		case len(rows) == 0:
			in.linef("nothing has matched since edgeban started")
		default:
			printMatches(in.printer, rows, most)
		}
		if report.Forgotten > 0 {
			in.remarkf("there was no room for %s with few clients", english.Plural(report.Forgotten, "row"))
		}
		return nil
	})
}

func printMatches(p *printer, rows []findings.Row, most int) {
	for _, r := range rows[:min(len(rows), most)] {
		rule := string(r.By)
		if r.Rule != 0 {
			rule = fmt.Sprint("rule ", r.Rule)
		}
		clients := english.Plural(r.Clients, "client")
		if r.Clients == findings.MaxClients {
			clients += " or more"
		}
		p.linef("route %s, %s, %s: %s", r.Route, rule, r.Field, r.Message)
		p.linef("  %s from %s: %d refused, %d would have been", english.Plural(r.Matches, "request"), clients, r.Refused, r.Detected)
		p.linef("  last %s ago, from %s, at %s", duration.Format(max(time.Since(r.Last), time.Second)), r.LastClient, r.LastPath)
		if r.Exclusion != "" {
			p.linef("    %s", r.Exclusion)
		}
		p.row()
	}
	if more := len(rows) - most; more > 0 {
		p.linef("... and %d more: raise --limit", more)
	}
	if slices.ContainsFunc(rows, func(r findings.Row) bool { return r.Exclusion != "" }) {
		p.linef("If honest requests cause a match, paste its last line into that route's waf_rules_file, and run edgeban reload.")
		p.linef("Leave the others: they are attacks. SecRuleRemoveById turns a rule off for all fields.")
	}
}
