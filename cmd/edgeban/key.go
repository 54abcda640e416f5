package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/english"
	"github.com/edgeban/edgeban/internal/ini"
)

const maxKeyFile = 64 << 20

func newKey() *cobra.Command {
	return group("key", "Manage API keys", newKeyAdd(), newKeyImport(), newKeySet(), newKeyRevoke(), newKeyList())
}

func tierFlag(command *cobra.Command, tier *string) {
	command.Flags().StringVar(tier, "tier", "", "the `name` of a [tier] in limit.d")
	_ = command.MarkFlagRequired("tier") // it exists
}

func newKeyAdd() *cobra.Command {
	var tier string
	command := &cobra.Command{
		Use: "add NAME", Short: "Make a key, and print it this once", Args: cobra.ExactArgs(1),
		Example: "  edgeban key add acme --tier gold\n  edgeban key add acme --tier gold --json | jq -r .key",
	}
	tierFlag(command, &tier)
	return action(command, true, func(in invocation) error {
		added, err := ask(in, control.AddKeys, []control.NewKey{{Name: in.args[0], Tier: tier}})
		if err != nil {
			return err
		}
		if key := added.Keys[0]; in.asJSON {
			printJSON(in.printer, key)
		} else {
			in.row(key.Key)
			in.remarkf("That is the key of %s. It is stored hashed, and cannot be shown again.", key.Name)
			in.remarkf("On signed routes, its secret is %s", key.Secret)
		}
		return reportOutcome(in, added.Outcome)
	})
}

func newKeyImport() *cobra.Command {
	var tier string
	command := &cobra.Command{
		Use: "import FILE", Short: "Take over keys that exist", Args: cobra.ExactArgs(1),
		Long:    "Take over keys that exist, all or none. Each line of FILE, or of standard input for -, is NAME KEY or NAME KEY TIER.\nWith --json it prints each key's secret for signed routes.",
		Example: "  edgeban key import keys.csv --tier free",
	}
	command.Flags().StringVar(&tier, "tier", "", "the tier's `name`, for lines that have none")
	return action(command, true, func(in invocation) error {
		text, err := readInput(in, in.args[0], maxKeyFile)
		if err != nil {
			return err
		}
		keys, err := parseKeys(string(text), tier)
		if err != nil {
			return err
		}
		added, err := ask(in, control.AddKeys, keys)
		if err != nil {
			return err
		}
		for _, key := range added.Keys {
			if in.asJSON {
				printJSON(in.printer, key)
			}
		}
		in.remarkf("imported %s", english.Plural(len(added.Keys), "key"))
		return reportOutcome(in, added.Outcome)
	})
}

func parseKeys(text, tier string) (keys []control.NewKey, err error) {
	csvMarks := strings.NewReplacer(`"`, "", ";", " ")
	for i, line := range ini.SplitLines(text) {
		fields := ini.List(csvMarks.Replace(line))
		heading := len(keys) == 0 && len(fields) > 1 && strings.EqualFold(fields[1], "key")
		if len(fields) == 0 || heading || strings.HasPrefix(fields[0], "#") {
			continue
		}
		if len(fields) == 2 && tier != "" {
			fields = append(fields, tier)
		}
		if len(fields) != 3 {
			return nil, fmt.Errorf("line %d is not NAME KEY TIER, or NAME KEY with --tier; nothing was changed", i+1)
		}
		keys = append(keys, control.NewKey{Name: fields[0], Key: fields[1], Tier: fields[2]})
	}
	if len(keys) == 0 {
		return nil, errors.New("no key was given")
	}
	return keys, nil
}

func newKeySet() *cobra.Command {
	command := &cobra.Command{Use: "set NAME", Short: "Move a key to another tier", Example: "  edgeban key set acme --tier free"}
	change := &control.KeyChange{}
	tierFlag(command, &change.Tier)
	return changingKey(command, change, "moved")
}

func newKeyRevoke() *cobra.Command {
	command := &cobra.Command{Use: "revoke NAME", Short: "Revoke a key for good", Example: `  edgeban key revoke acme --reason "leaked"`}
	return changingKey(command, &control.KeyChange{Revoke: true}, "revoked")
}

func changingKey(command *cobra.Command, change *control.KeyChange, done string) *cobra.Command {
	command.Args = cobra.ExactArgs(1)
	command.Flags().StringVar(&change.Reason, "reason", "", "why, for history")
	return action(command, false, func(in invocation) error {
		change.Name = in.args[0]
		return askAndConfirm(in, control.ChangeKey, *change, done+" "+change.Name)
	})
}

func newKeyList() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List the keys, without their texts", Example: "  edgeban key list", Args: cobra.NoArgs}
	return action(command, true, func(in invocation) error {
		keys, err := ask(in, control.ListKeys, control.None{})
		if err == nil {
			printTable(in.printer, keys, []string{"NAME", "TIER", "STATE", "CHANGED", "QUOTA USED"}, func(k control.KeyStatus) []string {
				state := "in use"
				if k.Revoked {
					state = "revoked"
				}
				return []string{k.Name, k.Tier, state, showTime(k.Changed), fmt.Sprint(k.Used)}
			})
		}
		return err
	})
}
