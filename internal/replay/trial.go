package replay

import (
	"cmp"
	"errors"
	"io"
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/source"
)

// A Finding is what a filter makes of one line.
type Finding struct {
	// Number counts lines from 1, blank ones too.
	Number int
	Raw    []byte
	// WhyNot is empty for a match.
	WhyNot     string
	Understood bool
	// Client is the address as found, before any never-ban rule or prefix. Time is zero if not logged.
	Client netip.Addr
	Time   time.Time
}

// Try runs a jail's filter over a log, and reports on every line that is not blank.
func Try(j *jail.Settings, settings pipeline.Settings, policy client.Policy, input *Input, report func(Finding)) error {
	t := trial{jail: j, rules: client.NewRules(policy, nil), matcher: j.Filter.NewMatcher()}
	for _, log := range j.LogSettings {
		t.formats = append(t.formats, log.Formats...)
	}
	t.formats = append(t.formats, j.Format)
	for i := range t.parsers {
		t.parsers[i].Configure("", t.formats, false)
	}
	t.parser = &t.parsers[wrapper.Output]
	for number := 0; ; {
		batch, err := input.Next()
		if number == 0 {
			t.unwrapper.Kind = wrapperOf(settings, input.Name, batch.Data, j.Wrapper)
		}
		if t.unwrapper.Kind == wrapper.None {
			t.decideKind(batch.Data)
		}
		for rest := batch.Data; len(rest) > 0; {
			var raw []byte
			number++
			raw, rest = nginxlog.CutLine(rest)
			if len(raw) > 0 {
				report(t.examine(number, raw))
			}
		}
		if batch.Dropped > 0 {
			number++
			report(Finding{Number: number, WhyNot: tooLong})
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

const (
	tooLong  = "the line is longer than 64 KiB"
	noClient = "the line names no client address"
)

type trial struct {
	jail    *jail.Settings
	formats []*nginxlog.Format
	rules   *client.Rules
	matcher filter.Matcher

	unwrapper wrapper.Unwrapper
	wrapped   wrapper.Line
	// parsers has one for each stream, and parser is that of the current line.
	parsers [2]parse.Parser
	parser  *parse.Parser
}

func (t *trial) examine(number int, raw []byte) Finding {
	f := Finding{Number: number, Raw: raw}
	var event parse.Event
	if t.unwrapper.Kind != wrapper.None {
		if err := t.unwrapper.Unwrap(raw, &t.wrapped); err != nil {
			f.WhyNot = err.Error()
			f.Understood = errors.Is(err, wrapper.ErrPartial)
			return f
		}
		raw = t.wrapped.Text
		event.Wrapped = &t.wrapped
		t.parser = &t.parsers[t.wrapped.Stream]
		t.parser.Expect(&t.wrapped)
	}
	f.WhyNot = t.parse(raw, &event)
	if f.WhyNot != "" {
		return f
	}
	f.Understood = true
	var found filter.Match
	f.WhyNot = t.match(&event, &found)
	if f.WhyNot != "" {
		return f
	}

	zone := cmp.Or(t.jail.Zone, time.Local)
	if event.Kind == parse.Text {
		if event.Wrapped != nil {
			found.Stamp = filter.StampOf(event.Wrapped)
		}
		f.Client = found.Addr
		f.Time = found.Stamp.Time(zone, time.Now())
		if !found.Addr.IsValid() {
			f.WhyNot = noClient
		}
		return f
	}
	addr, isClient := parse.ClientOf(event.Nginx, found.Addr, t.rules)
	f.Client = addr
	f.Time = event.Nginx.TimeIn(zone)
	if !addr.IsValid() {
		f.WhyNot = noClient
	} else if !isClient && found.Addr.IsValid() && !t.rules.Trusts(addr) {
		f.WhyNot = "the pattern finds " + found.Addr.String() + " in text from " + addr.String() + ", which is no trusted proxy"
	}
	return f
}

func (t *trial) match(event *parse.Event, found *filter.Match) (whyNot string) {
	if event.Kind == parse.Access {
		if lacking := nginxlog.Lacking(t.jail.Needs(), event.Nginx.Logs); lacking != "" {
			return "the line has no " + lacking
		}
	}
	f := t.jail.Filter
	switch {
	case event.Nginx != nil && t.jail.Spares(event.Nginx):
		return "not_path of [" + t.jail.Name + "] names its path"
	case !f.ReadsText() && event.Kind != f.LogKind:
		return "the file is an " + string(event.Kind) + " log, and the filter reads the " + string(f.LogKind) + " log"
	case !t.matcher.Match(event, found):
		return t.matcher.WhyNot()
	}
	return ""
}

// decideKind takes a file for an error log as the daemon does. For a pattern it goes by the first line
// that is either kind, since people try patterns on samples of both.
func (t *trial) decideKind(text []byte) {
	var line nginxlog.Line
	for raw := range nginxlog.Lines(text) {
		if t.parser.Kind() != "" || t.jail.Filter.ReadsText() && nginxlog.ParseAccess(t.formats, raw, &line) == nil {
			return
		}
		t.parser.DecideKind(nil, raw)
	}
}

// parse says why the filter cannot be tried on a line, if so.
func (t *trial) parse(raw []byte, event *parse.Event) (whyNot string) {
	if len(raw) > source.MaxLine {
		return tooLong
	}
	switch err := t.parser.Parse(raw, event); {
	case err == nil:
		return ""
	case t.parser.Kind() == parse.Error:
		return "it is no line of nginx's own in this error log"
	case t.jail.Filter.ReadsText():
		return ""
	default:
		return err.Error() + ": " + parse.Suggest(raw)
	}
}
