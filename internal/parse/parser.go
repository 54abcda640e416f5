package parse

import (
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
)

// A Parser reads the lines of one log. It decides the log's kind once and never line by line,
// because a client can plant lines of any kind in an error log.
type Parser struct {
	declared Kind
	formats  []*nginxlog.Format
	// mayBeText is true if nothing says that the log is nginx's.
	mayBeText bool

	kind Kind
	// begun is true once a line was read. beganAsText marks an application's log, which no later line makes nginx's error log.
	begun, beganAsText bool
	// ofErrors is true of a stream of errors, which is never an access log.
	ofErrors bool
	line     nginxlog.Line
}

// Configure takes the log's declared kind, which may be empty, and the formats to try on its access lines.
func (p *Parser) Configure(declared Kind, formats []*nginxlog.Format, mayBeText bool) {
	if declared != p.declared {
		p.kind = declared
	}
	p.declared = declared
	p.formats = formats
	p.mayBeText = mayBeText
}

// Kind is empty until it is declared or decided.
func (p *Parser) Kind() Kind { return p.kind }

// DecideKind takes the beginning of the log, if that is known, and the lines that are to be parsed next.
// It goes by the first line of an application's log, or by an error line among access lines.
func (p *Parser) DecideKind(head, lines []byte) {
	if p.kind != "" {
		return
	}
	if len(head) == 0 {
		head = lines
	}
	if !p.begun {
		p.beganAsText = p.mayBeText && nginxlog.BeginsWithOtherText(p.formats, head)
	}
	if !nginxlog.HoldsErrorLine(head) && !nginxlog.HoldsErrorLine(lines) {
		return
	}
	p.kind = Error
	if p.beganAsText {
		p.kind = Text
	}
}

// Expect is DecideKind for a wrapped line, which is to be parsed next. A parser must be given the lines of only one stream.
func (p *Parser) Expect(line *wrapper.Line) {
	p.ofErrors = line.Stream == wrapper.Errors
	// With a terminal, or error_log /dev/stdout, a container's errors are mixed into its output.
	if p.kind == Access && (p.ofErrors || nginxlog.IsErrorLine(line.Text)) {
		p.kind = Error
	}
	p.DecideKind(nil, line.Text)
}

// Fork returns a parser that reads the last line as this one did, and shares nothing with it that changes.
func (p *Parser) Fork() *Parser {
	return &Parser{declared: p.declared, formats: p.formats, kind: p.kind, ofErrors: p.ofErrors}
}

// Parse reads a line without its ending. After an error the event is that line as Text.
func (p *Parser) Parse(raw []byte, event *Event) error {
	p.begun = true
	event.Raw = raw
	if err := p.parseNginx(raw); err != nil {
		event.Kind = Text
		event.Nginx = nil
		return err
	}
	event.Kind = p.kind
	event.Nginx = &p.line
	return nil
}

func (p *Parser) parseNginx(raw []byte) error {
	switch {
	case p.kind == Error:
		return nginxlog.ParseError(raw, &p.line)
	case p.kind == Text || p.ofErrors:
		return nginxlog.ErrMismatch
	}
	err := nginxlog.ParseAccess(p.formats, raw, &p.line)
	if err == nil {
		p.kind = Access
	}
	return err
}

// Suggest says what would make a line that is not understood readable.
func Suggest(raw []byte) string {
	for _, kind := range []wrapper.Kind{wrapper.Docker, wrapper.CRI, wrapper.Syslog} {
		if kind.Fits(raw) {
			return "if they are nginx's, set logwrapper = " + string(kind)
		}
	}
	return nginxlog.Suggest(raw)
}
