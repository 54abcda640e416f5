package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/survey/initfiles"
)

// writeFiles writes none if one is in the way.
func writeFiles(in invocation, files []initfiles.File, update bool) error {
	before := map[string]string{}
	for _, file := range files {
		path := filepath.Join(in.configDir, file.Name)
		text, err := os.ReadFile(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return err
		case string(text) == file.Text:
		case initfiles.AuthorOf(string(text)) == initfiles.Operator:
			return fmt.Errorf("%s exists, so nothing was written: init did not write it, so give it another name", path)
		case !update:
			return fmt.Errorf("%s exists, so nothing was written: edgeban init --update rewrites it", path)
		}
		before[path] = string(text)
	}
	for _, file := range files {
		path := filepath.Join(in.configDir, file.Name)
		if err := writeFile(in.printer, path, before[path], file.Text); err != nil {
			return err
		}
	}
	in.linef("next: edgeban check, and edgeban reload if it runs")
	return nil
}

func writeFile(p *printer, path, before, text string) error {
	if before == text {
		p.linef("%s is up to date", path)
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if initfiles.AuthorOf(before) == initfiles.InitThenOperator {
		backup := path + time.Now().Format(".20060102-150405") + ".old"
		if err := replaceFile(backup, before); err != nil {
			return err
		}
		p.linef("kept %s: move any lines of your own from there to another file", backup)
	}
	if err := replaceFile(path, text); err != nil {
		return err
	}
	p.linef("wrote %s", path)
	if before != "" {
		printMissing(p, "-", before, text)
		printMissing(p, "+", text, before)
	}
	return nil
}

// replaceFile never shows half a file to a reload. The daemon is another user, so the umask must not apply.
func replaceFile(path, text string) error {
	temporary := filepath.Join(filepath.Dir(path), "."+filepath.Base(path))
	if err := os.WriteFile(temporary, []byte(text), 0o644); err != nil {
		return err
	}
	return errors.Join(os.Chmod(temporary, 0o644), os.Rename(temporary, path))
}

// printMissing prints the settings of one text that the other lacks.
func printMissing(p *printer, sign, text, other string) {
	others := ini.SplitLines(other)
	for _, line := range ini.SplitLines(text) {
		if !strings.HasPrefix(line, "#") && !slices.Contains(others, line) {
			p.linef("  %s %s", sign, line)
		}
	}
}
