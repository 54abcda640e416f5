// Package wrapper takes off what Docker, the kubelet, syslog or the journal put around a program's line.
package wrapper

import (
	"bytes"
	"errors"
	"time"

	"github.com/edgeban/edgeban/internal/source"
)

// A Kind is a way to wrap lines.
type Kind string

// The kinds. Journal is the form in which that source hands on its entries, and cannot be chosen for a file.
const (
	None    Kind = ""
	Docker  Kind = "docker"
	CRI     Kind = "cri"
	Syslog  Kind = "syslog"
	Journal Kind = "journal"
)

// A Stream is one of the two logs that a wrapper mixes. They are kept apart, since a client can plant any line among errors.
type Stream int

// The streams.
const (
	Output Stream = iota
	Errors
)

// A Line is valid until the next is unwrapped.
type Line struct {
	// Text is what the program wrote.
	Text []byte
	// Tagged is "host program[pid]: text" for syslog and the journal, and otherwise nil. PID may be empty.
	Tagged, Program, PID []byte
	Stream               Stream
	// Time may be zero. Unless Zoned it is a reading of the writer's clock, and may lack the year.
	Time  time.Time
	Zoned bool
}

// What Unwrap says of a line that it does not return.
var (
	ErrPartial  = errors.New("it is a piece of a longer line")
	ErrTooLong  = errors.New("the line is longer than 64 KiB")
	ErrMismatch = errors.New("it is not wrapped as logwrapper says")
)

// An Unwrapper reads the lines of one log in order. It is not safe for concurrent use.
type Unwrapper struct {
	Kind   Kind
	pieces [2]pieces
	// The lines of one second have their date parsed once.
	lastStamp string
	lastTime  time.Time
}

// pieces is a line that a container runtime has split.
type pieces struct {
	text []byte
	// broken is true if some are missing. What is left must not pass for a line, since it may begin within a client's text.
	broken bool
}

// Unwrap takes a line of the log without its ending.
func (u *Unwrapper) Unwrap(raw []byte, line *Line) error {
	*line = Line{}
	var last bool
	var err error
	switch u.Kind {
	case Docker:
		last, err = cutDocker(raw, line)
	case CRI:
		last, err = cutCRI(raw, line)
	case Journal:
		last, err = true, cutJournal(raw, line)
	default:
		last, err = true, u.cutSyslog(raw, line)
	}
	if err != nil {
		return err
	}
	line.Text, err = u.pieces[line.Stream].join(line.Text, last)
	return err
}

// NoteLoss is called when lines of the log were dropped, which may have been pieces.
func (u *Unwrapper) NoteLoss() {
	if u.Kind == Docker || u.Kind == CRI {
		u.pieces[Output].broken = true
		u.pieces[Errors].broken = true
	}
}

func (p *pieces) join(piece []byte, last bool) ([]byte, error) {
	p.broken = p.broken || len(p.text)+len(piece) > source.MaxLine
	if !p.broken && (!last || len(p.text) > 0) {
		p.text = append(p.text, piece...)
		piece = p.text
	}
	if !last {
		return nil, ErrPartial
	}
	broken := p.broken
	*p = pieces{text: p.text[:0]}
	if broken {
		return nil, ErrTooLong
	}
	return piece, nil
}

// Fits reports whether a line is wrapped in this way.
func (k Kind) Fits(raw []byte) bool {
	u := Unwrapper{Kind: k}
	return k != None && !errors.Is(u.Unwrap(raw, &Line{}), ErrMismatch)
}

// Clone returns a copy that stays valid.
func (l *Line) Clone() *Line {
	clone := *l
	clone.Text = bytes.Clone(l.Text)
	clone.Tagged = bytes.Clone(l.Tagged)
	clone.Program = bytes.Clone(l.Program)
	clone.PID = bytes.Clone(l.PID)
	return &clone
}
