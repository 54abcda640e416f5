// Package parse turns a line of a log into an event, by a format that is declared, or decided from what
// no client can write. It knows nothing of what an event means.
package parse

import (
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
)

// A Kind is one of nginx's two logs, or another program's.
type Kind string

// The kinds of log, and of the events in them.
const (
	Access Kind = "access"
	Error  Kind = "error"
	Text   Kind = "text"
)

// An Event is one line as filters see it. It is valid until its parser reads the next.
type Event struct {
	// Kind is Text for a line that is not nginx's, whatever its log is.
	Kind Kind
	Raw  []byte
	// Nginx has the fields of an access or error line, and is otherwise nil.
	Nginx *nginxlog.Line
	// Wrapped has what stood around Raw, and is nil in a log without a wrapper.
	Wrapped *wrapper.Line
}

// Shown is the line as evidence has it: with the program's name, if that stood around it.
func (e *Event) Shown() []byte {
	if e.Kind == Text && e.Wrapped != nil && e.Wrapped.Tagged != nil {
		return e.Wrapped.Tagged
	}
	return e.Raw
}
