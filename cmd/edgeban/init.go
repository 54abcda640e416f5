package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/nginxconf"
)

const maxDump = 64 << 20

func newInit() *cobra.Command {
	var onlyPrint bool
	command := &cobra.Command{
		Use:   "init [DUMP]",
		Short: "Write a configuration from nginx's, and point out what to mend there",
		Long: "Write the logs, their formats and the trusted proxies that nginx -T shows, and point out what to mend\n" +
			"in nginx. DUMP is a saved output of nginx -T, or - for standard input. No file is overwritten.",
		Example: "  sudo edgeban init --print\n  sudo edgeban init\n  ssh edge-1 sudo nginx -T | edgeban init -c ./edge-1 -",
		Args:    cobra.MaximumNArgs(1),
	}
	command.Flags().BoolVar(&onlyPrint, "print", false, "show the files, and write nothing")
	return action(command, false, func(in invocation) error {
		dump, err := readDump(in)
		if err != nil {
			return err
		}
		survey, err := nginxconf.Read(string(dump))
		if err != nil {
			return err
		}
		if config.SetsHeader(in.configDir) {
			survey.Header = ""
		}
		for _, advice := range survey.Advice {
			in.remarkf("%s: %s", advice.Position, advice.Problem)
			for _, line := range advice.Fix {
				in.remarkf("    %s", line)
			}
		}
		if len(survey.AccessLogs) == 0 {
			return errors.New("nginx writes no access log that edgeban can read: add access_log /var/log/nginx/access.log; to its http block")
		}
		if !onlyPrint {
			return writeFiles(in, survey.Files())
		}
		for _, file := range survey.Files() {
			in.linef("# %s", filepath.Join(in.configDir, file.Name))
			for line := range strings.SplitSeq(file.Text, "\n") {
				in.row(line)
			}
		}
		return nil
	})
}

func readDump(in invocation) ([]byte, error) {
	if len(in.args) > 0 {
		return readInput(in, in.args[0], maxDump)
	}
	var complaints bytes.Buffer
	nginx := exec.CommandContext(in.Context(), "nginx", "-T")
	nginx.Stderr = &complaints
	dump, err := nginx.Output()
	if err != nil {
		err = fmt.Errorf("%snginx -T failed (%w): run this as root, or name a saved dump", &complaints, err)
	}
	return dump, err
}

// writeFiles writes none if one is in the way.
func writeFiles(in invocation, files []nginxconf.File) error {
	for _, file := range files {
		path := filepath.Join(in.configDir, file.Name)
		if text, err := os.ReadFile(path); err == nil && string(text) != file.Text {
			return fmt.Errorf("%s exists, so nothing was written: compare it with edgeban init --print, or move it away", path)
		}
	}
	for _, file := range files {
		path := filepath.Join(in.configDir, file.Name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if errors.Is(err, fs.ErrExist) {
			in.linef("%s is up to date", path)
			continue
		} else if err != nil {
			return err
		}
		_, err = out.WriteString(file.Text)
		if err := errors.Join(err, out.Close()); err != nil {
			return err
		}
		in.linef("wrote %s", path)
	}
	in.linef("next: edgeban check, and edgeban reload if it runs")
	return nil
}
