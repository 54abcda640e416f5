package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/english"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/replay"
)

// This file has what top and advise share, which both read all requests of finished logs.

const logFormatFlag = "logformat"

func addLogFormatFlag(command *cobra.Command) {
	command.Flags().String(logFormatFlag, "", "the files' `format`: a preset, or the text of nginx's log_format (default: that of the jails)")
}

// replayOptions reads logs as the enabled jails and any further ones do, unless --logformat is given.
func replayOptions(in invocation, cfg *config.Config, further ...*jail.Settings) (replay.Options, error) {
	options := replay.Options{Settings: cfg.Pipeline(), Policy: cfg.Clients}
	options.Settings.Jails = append(options.Settings.Jails, further...)
	text := in.Flag(logFormatFlag).Value.String()
	if text == "" {
		return options, nil
	}
	format, err := nginxlog.Compile(text)
	if err != nil {
		return options, usageError{fmt.Errorf("--logformat: %w", err)}
	}
	for i, j := range options.Settings.Jails {
		own := *j
		own.LogSettings = nil
		own.Format = format
		options.Settings.Jails[i] = &own
	}
	return options, nil
}

// reportReading fails if there is nothing to go by.
func reportReading(p *printer, summary replay.Summary, requests uint64) error {
	for _, warning := range summary.Misread {
		p.remarkf("warning: %s", warning)
	}
	if summary.Unparsed > 0 {
		p.remarkf("%s read, %d not understood", english.Plural(summary.Lines, "line"), summary.Unparsed)
	}
	switch {
	case requests > 0:
		return nil
	case summary.Lines == 0:
		return errors.New("the log is empty: name the older ones too, as in access.log*, or try again when the site has had visitors")
	case len(summary.Misread) > 0:
		return errors.New("no line was understood: give the format with --logformat, or unpack a file that is neither plain text nor gzip")
	}
	return errors.New("there is no request in these files: name an access log, not an error log")
}
