package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/edgeban/edgeban/internal/replay"
)

// logs are the files that a command was given, and a progress bar if there is a terminal for it.
type logs struct {
	inputs []*replay.Input
	files  []*os.File
	bar    *progressbar.ProgressBar
}

// openLogs takes - for standard input. The result must be closed, even after an error.
func openLogs(paths []string, showProgress bool) (*logs, error) {
	l := &logs{}
	var infos []os.FileInfo
	var total int64
	for _, path := range paths {
		file := os.Stdin
		if path != "-" {
			var err error
			file, err = os.Open(path)
			if err != nil {
				return l, err
			}
		}
		l.files = append(l.files, file)
		info, err := file.Stat()
		switch {
		case err != nil:
			return l, err
		case info.IsDir():
			return l, fmt.Errorf("%s is a folder: name the logs in it", path)
		case slices.ContainsFunc(infos, func(other os.FileInfo) bool { return os.SameFile(info, other) }):
			return l, usageError{errors.New(path + " is given twice, which would count each line twice")}
		case !info.Mode().IsRegular() || total < 0:
			total = -1 // a spinner
		default:
			total += info.Size()
		}
		infos = append(infos, info)
	}
	if showProgress && total != 0 && term.IsTerminal(int(os.Stderr.Fd())) {
		l.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionShowBytes(true),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(), progressbar.OptionSetRenderBlankState(true))
	}
	for i, file := range l.files {
		var reader io.Reader = file
		if l.bar != nil {
			reader = io.TeeReader(file, progress{l.bar})
		}
		input, err := replay.NewInput(paths[i], reader)
		if err != nil {
			return l, err
		}
		l.inputs = append(l.inputs, input)
	}
	return l, nil
}

// progress hides the bar's complaint about a log that grew past its size while it was read.
type progress struct{ bar *progressbar.ProgressBar }

func (p progress) Write(read []byte) (int, error) {
	_ = p.bar.Add(len(read))
	return len(read), nil
}

func (l *logs) clearBar() {
	if l.bar != nil {
		_ = l.bar.Clear() // only a decoration
	}
}

func (l *logs) close() {
	l.clearBar()
	for _, file := range l.files {
		_ = file.Close() // only read from
	}
}

// readInput takes - for standard input.
func readInput(in invocation, name string, limit int64) ([]byte, error) {
	source := in.InOrStdin()
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	text, err := io.ReadAll(io.LimitReader(source, limit+1))
	if int64(len(text)) > limit {
		return nil, fmt.Errorf("%s is larger than %d MiB, which is the limit", name, limit>>20)
	}
	return text, err
}
