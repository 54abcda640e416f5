package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/english"
)

// shownID is enough of a lock's hash to tell it from the others.
const shownID = 8

func newLocks() *cobra.Command {
	command := &cobra.Command{
		Use:     "locks [VALUE]",
		Short:   "List the login lockouts, or those of one address or account",
		Long:    "List the lockouts in force, or those that have an address or account as any part of their key.\nValues are stored hashed, so they can be searched for, but not shown.",
		Example: "  edgeban locks\n  edgeban locks alice@example.com\n  edgeban locks 203.0.113.9",
		Args:    cobra.MaximumNArgs(1),
	}
	return action(command, true, func(in invocation) error {
		list, err := ask(in, control.Locks, in.args)
		if err != nil {
			return err
		}
		printTable(in.printer, list.Locks, []string{"ROUTE", "KEY", "UNTIL", "LEFT", "ID"}, func(l control.Lock) []string {
			return []string{l.Route, l.Key, showTime(l.Until), duration.Format(time.Until(l.Until)), l.ID[:shownID]}
		})
		if list.Doubt != "" {
			return errors.New(list.Doubt)
		}
		return nil
	})
}

func newUnlock() *cobra.Command {
	var anyPart bool
	command := &cobra.Command{
		Use:   "unlock VALUE...",
		Short: "Lift a login lockout, and clear its failures",
		Long:  "Lift the lockout of one address or account on every route, and clear its failures.\nGive several values only for a lockout_key that joins as many.",
		Example: `  edgeban unlock --any alice@example.com    every lock that has this part
  edgeban unlock 203.0.113.9
  edgeban unlock 203.0.113.9 alice          for lockout_key = ip+field:username`,
		Args: cobra.MinimumNArgs(1),
	}
	command.Flags().BoolVar(&anyPart, "any", false, "lift every lock that has the value as any part of its key")
	return action(command, true, func(in invocation) error {
		var unlocked control.Unlocked
		var err error
		switch {
		case anyPart && len(in.args) > 1:
			return usageError{fmt.Errorf("--any takes one value, not %d: put one with spaces in quotes", len(in.args))}
		case anyPart:
			unlocked, err = ask(in, control.UnlockAny, in.args[0])
		default:
			unlocked, err = ask(in, control.Unlock, in.args)
		}
		if err != nil {
			return err
		}
		printUnlocked(in, unlocked, anyPart)
		return nil
	})
}

func printUnlocked(in invocation, unlocked control.Unlocked, anyPart bool) {
	switch {
	case in.asJSON:
		printJSON(in.printer, unlocked)
		return
	case len(unlocked.Routes) > 0:
		in.linef("unlocked on %s", strings.Join(unlocked.Routes, ", "))
	case anyPart:
		in.linef("no lock in force has that part")
	case unlocked.Remaining > 0:
		in.linef("that alone was not locked")
	default:
		in.linef("that was not locked; any failures are cleared")
		in.remarkf("give a value for each part of a lockout_key, in its order: %s", cmp.Or(strings.Join(unlocked.Keys, ", "), "none is in use"))
	}
	if unlocked.Remaining > 0 {
		in.remarkf("it is part of %s still in force: add --any to lift all", english.Plural(unlocked.Remaining, "lock"))
	}
}
