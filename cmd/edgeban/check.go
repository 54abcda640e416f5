package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/english"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/inspect"
	"github.com/edgeban/edgeban/internal/sshdconf"
	"github.com/edgeban/edgeban/internal/survey"
)

func newCheck() *cobra.Command {
	var dump string
	var strict bool
	command := &cobra.Command{
		Use:     "check",
		Short:   "Validate the configuration, compare it with nginx's, and warn of what will not work as meant",
		Example: "  sudo edgeban check\n  sudo edgeban check --strict\n  edgeban check -c ./staging --nginx nginx.dump",
		Args:    cobra.NoArgs,
	}
	command.Flags().StringVar(&dump, "nginx", "", "a saved `dump` of nginx -T, or - for standard input, in place of running that")
	command.Flags().BoolVar(&strict, "strict", false, "exit with status 1 on a warning")
	return action(command, true, func(in invocation) error {
		cfg, err := config.Load(in.configDir)
		mistakes, hasMistakes := errors.AsType[reader.Mistakes](err)
		if err != nil && !hasMistakes {
			return err
		}
		ofNginx, err := compareWithNginx(in, cfg, dump)
		if err != nil && !hasMistakes {
			return err
		}
		warnings := slices.Concat(inspect.LogFiles(cfg), asAdvice(cfg.Warnings), inspect.Lists(cfg), inspect.HostNames(in.Context(), cfg), inspect.Rights(cfg), ofNginx)
		if cfg.Dir == config.DefaultDir { // any other may be for another host
			warnings = append(warnings, inspect.SSHD(cfg, sshdconf.Folder)...)
		}
		if hasMistakes && in.asJSON {
			printFindings(in, "error", asAdvice(mistakes))
			printFindings(in, "warning", warnings)
			return errors.Join(err, fmt.Errorf("the configuration has %s", english.Plural(len(mistakes), "mistake")))
		}
		printFindings(in, "warning", warnings)
		if hasMistakes {
			return errors.Join(err, mistakes)
		}
		summary := in.linef
		if in.asJSON {
			summary = in.remarkf
		}
		summary("%s is valid: %s enabled, %s", cfg.Dir, english.Plural(len(cfg.Enabled()), "jail"), english.Plural(len(warnings), "warning"))
		if strict && len(warnings) > 0 {
			return errors.New("--strict allows no warning")
		}
		return nil
	})
}

// compareWithNginx fails only for a dump that was named, since check must also work where nginx cannot be asked.
func compareWithNginx(in invocation, cfg *config.Config, dump string) (survey.AdviceList, error) {
	nginx, err := readNginx(in, dump, cfg)
	var failed dumpError
	switch {
	case err == nil && dump == "":
		remarkOnUnloaded(in, inspect.Unloaded(nginx.Nginx))
		return append(inspect.Nginx(cfg, nginx), inspect.ErrorPages(nginx)...), nil
	case err == nil:
		return inspect.Nginx(cfg, nginx), nil
	case dump != "":
		return nil, err
	case errors.As(err, &failed) && !failed.blamesConfiguration():
		in.remarkf("nginx's configuration was not compared, since nginx -T failed (%v): run this as root, or with --nginx DUMP", failed.error)
		return nil, nil
	case errors.As(err, &failed):
		err = errors.New(strings.Join(strings.Fields(failed.complaints), " "))
	}
	return survey.AdviceList{{Position: ini.Position{File: "nginx -T"}, Problem: "nginx's configuration was not compared: " + err.Error()}}, nil
}

// remarkOnUnloaded gives no warning, since a deploy runs check --strict before it reloads nginx.
func remarkOnUnloaded(in invocation, files []string) {
	if len(files) == 0 {
		return
	}
	changed := files[0]
	if len(files) > 1 {
		changed += " and " + english.Plural(len(files)-1, "more file")
	}
	in.remarkf("the running nginx has not loaded the last change to %s: reload nginx, or read its error log if you did", changed)
}

func asAdvice(findings []reader.Finding) (advice survey.AdviceList) {
	for _, f := range findings {
		advice = append(advice, survey.Advice{Position: f.Position, Problem: f.Message})
	}
	return advice
}

func printFindings(in invocation, level string, findings survey.AdviceList) {
	for _, f := range findings {
		if in.asJSON {
			printJSON(in.printer, struct {
				Level string `json:"level"`
				survey.Advice
			}{level, f})
		} else {
			printAdvice(in.linef, level+": ", f)
		}
	}
}
