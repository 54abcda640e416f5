package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/ini"
)

// readClients checks every address before any is sent, so that a mistake changes nothing.
func readClients(in invocation) (clients []string, err error) {
	for _, arg := range in.args {
		found, err := readArgument(in, arg)
		if err != nil {
			return nil, err
		}
		clients = append(clients, found...)
	}
	if len(clients) == 0 && len(in.args) > 0 {
		return nil, errors.New("no address was given")
	}
	return clients, nil
}

func readArgument(in invocation, arg string) ([]string, error) {
	if arg == "-" {
		return readList(in.InOrStdin())
	}
	clients, err := splitClients(arg)
	if err != nil {
		return nil, usageError{err}
	}
	return clients, nil
}

func readList(r io.Reader) (clients []string, err error) {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, 16<<20)
	for number := 1; lines.Scan(); number++ {
		line := strings.TrimPrefix(lines.Text(), "\uFEFF")
		if comment := strings.IndexAny(line, "#;"); comment >= 0 {
			line = line[:comment]
		}
		found, err := splitClients(line)
		if err != nil {
			return nil, fmt.Errorf("line %d of standard input: %w; nothing was changed", number, err)
		}
		clients = append(clients, found...)
		if len(clients) > banner.MaxClients {
			return nil, fmt.Errorf("more than %d addresses, which is the limit", banner.MaxClients)
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return nil, errors.New("a line of standard input is longer than 16 MiB, which is the limit")
	} else if err != nil {
		return nil, fmt.Errorf("reading standard input: %w", err)
	}
	return clients, nil
}

func splitClients(text string) ([]string, error) {
	clients := ini.List(text)
	for _, name := range clients {
		if _, err := client.ParsePrefix(name); err != nil {
			return nil, err
		}
	}
	return clients, nil
}
