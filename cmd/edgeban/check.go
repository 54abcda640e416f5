package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/config"
)

func newCheck() *cobra.Command {
	command := &cobra.Command{
		Use:     "check",
		Short:   "Validate the configuration, and warn of what will not work as meant",
		Example: "  edgeban check\n  edgeban check -c ./staging",
		Args:    cobra.NoArgs,
	}
	return action(command, true, func(in invocation) error {
		cfg, err := config.Load(in.configDir)
		var mistakes config.Mistakes
		if errors.As(err, &mistakes) && in.asJSON {
			printFindings(in, "error", mistakes)
			return fmt.Errorf("the configuration has %s", plural(len(mistakes), "mistake"))
		} else if err != nil {
			return err
		}
		warnings := append(cfg.InspectLogs(), cfg.Warnings...)
		printFindings(in, "warning", warnings)
		summary := in.linef
		if in.asJSON {
			summary = in.remarkf
		}
		summary("%s is valid: %s enabled, %s", cfg.Dir, plural(len(cfg.Enabled()), "jail"), plural(len(warnings), "warning"))
		return nil
	})
}

func printFindings(in invocation, level string, findings []config.Finding) {
	for _, f := range findings {
		if in.asJSON {
			printJSON(in.printer, struct {
				Level string `json:"level"`
				config.Finding
			}{level, f})
		} else {
			in.linef("%s: %s", level, f)
		}
	}
}
