package main

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

const refreshInterval = 2 * time.Second

// What terminals understand. With wrapping off, they cut a long line themselves.
const (
	cursorHome, clearLine, clearBelow = "\x1b[H", "\x1b[K", "\x1b[J"
	wrapOff, wrapOn                   = "\x1b[?7l", "\x1b[?7h"
)

// A screen is a terminal that a command draws again and again.
type screen struct{ *os.File }

// screenOf returns nil if the output goes elsewhere.
func screenOf(in invocation) *screen {
	file, isFile := in.OutOrStdout().(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return nil
	}
	return &screen{file}
}

// keepShowing leaves the last picture standing, so that an address can be copied from it.
// Once there has been one, it outlasts a restart of the daemon.
func (s *screen) keepShowing(in invocation, show func(*printer) error) error {
	for first := true; ; first = false {
		var picture bytes.Buffer
		p := newPrinter(&picture, &picture, false)
		err := show(p)
		switch {
		case in.Context().Err() != nil:
			return nil
		case err != nil && first:
			return err
		case err != nil:
			p.remarkf("%v", err)
		}
		_ = p.flush() // to a buffer
		if err := s.draw(picture.String()); err != nil {
			return err
		}
		select {
		case <-in.Context().Done():
			return nil
		case <-time.After(refreshInterval):
		}
	}
}

func (s *screen) draw(picture string) error {
	lines := strings.Split(strings.TrimSuffix(picture, "\n"), "\n")
	if _, height, err := term.GetSize(int(s.Fd())); err == nil && height > 1 {
		lines = lines[:min(len(lines), height-1)]
	}
	_, err := fmt.Fprint(s, cursorHome, wrapOff, clearLine, strings.Join(lines, "\n"+clearLine), "\n", wrapOn, clearBelow)
	return err
}
