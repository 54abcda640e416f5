package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/store"
)

func newHistory() *cobra.Command {
	var request control.HistoryRequest
	var since string
	command := &cobra.Command{
		Use:     "history [ADDR|ACCOUNT]",
		Short:   "Show who banned, unbanned, locked, exempted or changed what, and why",
		Example: "  edgeban history 203.0.113.9\n  edgeban history --since 2h --json",
		Args:    cobra.MaximumNArgs(1),
	}
	command.Flags().StringVar(&since, "since", "forever", "only the events of the last `duration`")
	command.Flags().IntVar(&request.Most, "limit", 1000, "the most events to show, which are the latest")
	return action(command, true, func(in invocation) error {
		age, err := duration.ParseBanTime(since)
		request.Since = time.Now().Add(-age)
		if err != nil {
			return usageError{fmt.Errorf("--since: %w", err)}
		}
		if err := checkLimit(request.Most); err != nil {
			return err
		}
		var notAnAddress error
		if len(in.args) > 0 {
			request.Client = client.WithoutPort(in.args[0])
			_, notAnAddress = client.ParsePrefix(request.Client)
		}
		events, err := ask(in, control.History, request)
		switch {
		case err != nil && notAnAddress != nil:
			return unsearchedAccount(notAnAddress, err)
		case err != nil:
			return err
		case notAnAddress != nil && (len(events) == 0 || request.Client == ""):
			return usageError{fmt.Errorf("%w; nor has this host's history a lock on an account of that name", notAnAddress)}
		}
		printTable(in.printer, events, []string{"TIME", "ACTION", "OF", "FOR", "BY", "NODE", "REASON"}, func(e store.Event) []string {
			length := "-"
			if !e.Until.IsZero() {
				length = duration.Format(e.Until.Sub(e.At))
			}
			by := "jail " + e.Jail
			if e.Action == "lock" {
				by = "route " + e.Route
			}
			return []string{showTime(e.At), e.Action, e.Client + e.Subject, length, cmp.Or(e.User, by), e.Node, e.Reason}
		})
		if len(events) == request.Most {
			in.remarkf("there may be earlier ones: raise --limit")
		}
		return nil
	})
}
