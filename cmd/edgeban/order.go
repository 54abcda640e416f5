package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/ini"
)

// maxShown is how many clients of one order get a line each, unless the output is JSON.
const maxShown = 20

func ask[Request, Reply any](in invocation, endpoint control.Endpoint[Request, Reply], request Request) (reply Reply, err error) {
	socket, err := config.ControlSocket(in.configDir)
	if err != nil {
		return reply, err
	}
	return endpoint.Call(in.Context(), socket, request)
}

// instruct says done if the daemon has taken the request.
func instruct[Request any](in invocation, endpoint control.Endpoint[Request, control.Outcome], request Request, done string) error {
	outcome, err := ask(in, endpoint, request)
	if err != nil {
		return err
	}
	in.row(done)
	return conclude(in, outcome)
}

// give sends an order on the clients that the arguments name, and prints what became of it.
func give(in invocation, endpoint control.Endpoint[control.Order, control.Outcome], order control.Order) (err error) {
	order.Clients, err = readClients(in)
	if err != nil {
		return err
	}
	order.Operator = operatorAddr()
	if !in.asJSON {
		order.Shown = maxShown
	}
	outcome, err := ask(in, endpoint, order)
	if err != nil {
		return err
	}
	for _, e := range outcome.Done {
		switch {
		case in.asJSON:
			printJSON(in.printer, e)
		case e.Kind == banner.Ban:
			in.linef("banned %s on ports %s %s", e.Client, e.Ports, showEnd(e))
		case e.Kind == banner.Exemption && order.For == 0:
			in.linef("ended the exemption of %s", e.Client)
		case e.Kind == banner.Exemption:
			in.linef("exempted %s %s", e.Client, showEnd(e))
		default:
			in.linef("unbanned %s", e.Client)
		}
	}
	if more := outcome.Count - len(outcome.Done); more > 0 {
		in.linef("... and %d more", more)
	}
	return conclude(in, outcome)
}

func conclude(in invocation, outcome control.Outcome) error {
	for _, note := range abridge(outcome.Notes) {
		in.remarkf("%s", note)
	}
	if len(outcome.Failures) > 0 {
		return errors.New(strings.Join(abridge(outcome.Failures), "\n"))
	}
	return nil
}

// abridge keeps the last message too, which speaks of the order as a whole.
func abridge(messages []string) []string {
	if n := len(messages); n > maxShown+1 {
		return append(messages[:maxShown:maxShown], fmt.Sprintf("... and %d more", n-maxShown-1), messages[n-1])
	}
	return messages
}

// readClients checks every address before any is sent, so that a mistake changes nothing.
func readClients(in invocation) (clients []string, err error) {
	for _, arg := range in.args {
		var found []string
		if arg == "-" {
			found, err = readList(in.InOrStdin())
		} else if found, err = splitClients(arg); err != nil {
			err = usageError{err}
		}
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
