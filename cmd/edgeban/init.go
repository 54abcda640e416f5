package main

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/snippet"
	"github.com/edgeban/edgeban/internal/sshdconf"
	"github.com/edgeban/edgeban/internal/survey"
	"github.com/edgeban/edgeban/internal/survey/initfiles"
)

var routePath = regexp.MustCompile(`^(/[\w.~@+-]+)+/?$`)

func newInit() *cobra.Command {
	var options initOptions
	var route string
	command := &cobra.Command{
		Use:   "init [DUMP]",
		Short: "Write a configuration from nginx's, and point out what to fix there",
		Long: "Write the logs, formats, zones, ports and trusted proxies that nginx -T shows, and point out what to fix in nginx.\n" +
			"DUMP is a saved output of nginx -T, or - for standard input. Only --update overwrites files, and only init's own.",
		Example: "  sudo edgeban init\n  sudo edgeban init --update          after a change in nginx\n" +
			"  sudo edgeban init --route /login    the lines that guard a path\n  ssh edge-1 sudo nginx -T | edgeban init -c ./edge-1 -",
		Args: cobra.MaximumNArgs(1),
	}
	command.Flags().BoolVar(&options.onlyPrint, "print", false, "show the files, and write nothing")
	command.Flags().BoolVar(&options.update, "update", false, "rewrite the files that init wrote")
	command.Flags().BoolVar(&options.sshd, "sshd", false, "also turn on the jail for sshd, on the ports that this host's listens on")
	command.Flags().StringVar(&route, "route", "", "show the lines that send a `path` through the proxy, and write nothing")
	return action(command, false, func(in invocation) error {
		if command.Flags().Changed("route") && !routePath.MatchString(route) {
			return usageError{errors.New("--route takes a path without host, query or wildcard, such as /login")}
		}
		if route != "" && options.update {
			return usageError{errors.New("--route writes nothing, so run --update by itself")}
		}
		cfg, _ := config.LoadJails(in.configDir) // which need not exist or be right yet
		nginx, err := readNginx(in, strings.Join(in.args, ""), cfg)
		if err != nil {
			return err
		}
		if route != "" {
			return printPlan(in.printer, snippet.PlanRoute(nginx, route), route)
		}
		return initialize(in, nginx, cfg, options)
	})
}

type initOptions struct{ onlyPrint, update, sshd bool }

func initialize(in invocation, nginx *survey.Survey, cfg *config.Config, options initOptions) error {
	if config.SetsHeader(in.configDir) {
		nginx.Header = ""
	}
	advice := slices.Clone(nginx.Advice)
	snippet.Advise(nginx, &advice)
	snippet.Offer(nginx, &advice)
	for _, a := range advice {
		printAdvice(in.remarkf, "", a)
	}
	if len(nginx.AccessLogs) == 0 {
		return errors.New("nginx writes no access log that edgeban can read: add access_log /var/log/nginx/access.log; to its http block")
	}
	files := append(initfiles.For(nginx), offerSSHD(in, cfg, options)...)
	if !options.onlyPrint {
		return writeFiles(in, files, options.update)
	}
	for _, file := range files {
		in.linef("# %s", filepath.Join(in.configDir, file.Name))
		for line := range strings.SplitSeq(file.Text, "\n") {
			in.row(line)
		}
	}
	return nil
}

// offerSSHD returns the file that turns the jail on, if that is asked for or was before.
func offerSSHD(in invocation, cfg *config.Config, options initOptions) []initfiles.File {
	ports, _ := sshdconf.Ports(sshdconf.Folder)
	file := initfiles.ForSSHD(ports)
	earlier, _ := os.ReadFile(filepath.Join(in.configDir, file.Name)) // there may be none
	if options.sshd || options.update && initfiles.AuthorOf(string(earlier)) == initfiles.Init {
		return []initfiles.File{file}
	}
	if cfg == nil || !slices.ContainsFunc(cfg.Enabled(), func(j *jail.Settings) bool { return j.FilterName == "sshd" }) {
		in.remarkf("The jail for sshd is off. To ban those who guess passwords there too, run edgeban init --sshd.")
	}
	return nil
}

func printPlan(p *printer, plan snippet.Plan, path string) error {
	for _, why := range plan.Skipped {
		p.remarkf("%s, so it is left out", why)
	}
	if len(plan.Edits) == 0 {
		return errors.New("no server has a proxy_pass for " + path + " that edgeban's proxy could take over")
	}
	for _, line := range plan.Text() {
		p.row(line)
	}
	return nil
}
