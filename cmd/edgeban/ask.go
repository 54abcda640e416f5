package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/control"
)

// maxShown is how many clients of one request get a line each, unless the output is JSON.
const maxShown = 20

func ask[Request, Reply any](in invocation, endpoint control.Endpoint[Request, Reply], request Request) (reply Reply, err error) {
	socket, err := config.ControlSocket(in.configDir)
	if err != nil {
		return reply, err
	}
	return endpoint.Call(in.Context(), socket, request)
}

// askAndConfirm says done if the daemon has taken the request.
func askAndConfirm[Request any](in invocation, endpoint control.Endpoint[Request, control.Outcome], request Request, done string) error {
	outcome, err := ask(in, endpoint, request)
	if err != nil {
		return err
	}
	in.row(done)
	return reportOutcome(in, outcome)
}

// sendBanRequest sends a request about the clients that the arguments name, and prints what became of it.
func sendBanRequest(in invocation, endpoint control.Endpoint[control.BanRequest, control.Outcome], request control.BanRequest) (err error) {
	request.Clients, err = readClients(in)
	if err != nil {
		return err
	}
	request.Operator = operatorAddr()
	if !in.asJSON {
		request.Shown = maxShown
	}
	outcome, err := ask(in, endpoint, request)
	if err != nil {
		return err
	}
	for _, e := range outcome.Done {
		switch {
		case in.asJSON:
			printJSON(in.printer, e)
		case e.Kind == banner.Ban:
			in.linef("banned %s on ports %s %s", e.Client, e.Ports, showEnd(e))
		case e.Kind == banner.Exemption && request.For == 0:
			in.linef("ended the exemption of %s", e.Client)
		case e.Kind == banner.Exemption:
			in.linef("exempted %s %s", e.Client, showEnd(e))
		case slices.Contains(outcome.NotBanned, e.Client): // a note says so
		default:
			in.linef("unbanned %s", e.Client)
		}
	}
	if more := outcome.Count - len(outcome.Done); more > 0 {
		in.linef("... and %d more", more)
	}
	return reportOutcome(in, outcome)
}

func reportOutcome(in invocation, outcome control.Outcome) error {
	for _, note := range abridge(outcome.Notes) {
		in.remarkf("%s", note)
	}
	if len(outcome.Failures) > 0 {
		return errors.New(strings.Join(abridge(outcome.Failures), "\n"))
	}
	return nil
}

// abridge keeps the last message too, which speaks of the request as a whole.
func abridge(messages []string) []string {
	if n := len(messages); n > maxShown+1 {
		return append(messages[:maxShown:maxShown], fmt.Sprintf("... and %d more", n-maxShown-1), messages[n-1])
	}
	return messages
}
