package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// packageVersion is set by the Makefile when it builds a package.
var packageVersion string

// version is otherwise what the Go toolchain derived from the repository's tags.
func version() string {
	if packageVersion != "" {
		return packageVersion
	}
	if info, found := debug.ReadBuildInfo(); found && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func newVersion() *cobra.Command {
	command := &cobra.Command{Use: "version", Short: "Print the version", Example: "  edgeban version", Args: cobra.NoArgs}
	return action(command, true, func(in invocation) error {
		if in.asJSON {
			printJSON(in.printer, struct {
				Version string `json:"version"`
				Go      string `json:"go"`
			}{version(), runtime.Version()})
		} else {
			in.linef("edgeban %s (%s)", version(), runtime.Version())
		}
		return nil
	})
}
