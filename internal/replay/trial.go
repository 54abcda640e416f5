package replay

import (
	"cmp"
	"errors"
	"io"
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/filter/failregex"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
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
func Try(j *config.Jail, policy client.Policy, input *Input, report func(Finding)) error {
	t := trial{jail: j, rules: client.NewRules(policy, nil)}
	for _, log := range j.LogSettings {
		t.formats = append(t.formats, log.Formats...)
	}
	t.formats = append(t.formats, j.Format)
	for number := 0; ; {
		batch, err := input.Next()
		t.decideKind(batch.Data)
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

const tooLong = "the line is longer than 64 KiB"

type trial struct {
	jail    *config.Jail
	formats []*nginxlog.Format
	rules   *client.Rules
	kind    nginxlog.Kind
	line    nginxlog.Line
}

func (t *trial) examine(number int, raw []byte) Finding {
	f := Finding{Number: number, Raw: raw, WhyNot: t.parse(raw)}
	zone := cmp.Or(t.jail.Zone, time.Local)
	parsed, patterns := f.WhyNot == "", t.jail.Filter.Patterns
	var m failregex.Match
	f.Understood = parsed || patterns != nil && t.kind != nginxlog.Error && f.WhyNot != tooLong
	switch {
	case !f.Understood:
		return f
	case patterns != nil:
		t.line.Raw = raw
		m = pipeline.MatchPatterns(patterns, &t.line, parsed)
		f.WhyNot = m.WhyNot
		f.Client = m.Addr
		f.Time = m.Stamp.Time(zone, time.Now())
	case t.kind != t.jail.Filter.Log:
		f.WhyNot = "the file is an " + string(t.kind) + " log, and the filter reads the " + string(t.jail.Filter.Log) + " log"
	default:
		f.WhyNot = t.jail.Filter.WhyNot(&t.line)
	}
	if !parsed {
		return f
	}
	f.WhyNot = cmp.Or(t.jailsObjection(), f.WhyNot)
	if f.WhyNot != "" {
		return f
	}
	addr, found := pipeline.ClientOf(&t.line, m.Addr, t.rules)
	f.Client = addr
	f.Time = t.line.TimeIn(zone)
	if !addr.IsValid() {
		f.WhyNot = "the line names no client address"
	} else if !found && m.Addr.IsValid() && !t.rules.Trusts(addr) {
		f.WhyNot = "the pattern finds " + m.Addr.String() + " in text from " + addr.String() + ", which is no trusted proxy"
	}
	return f
}

func (t *trial) jailsObjection() string {
	if lacking := config.Lacking(t.jail.Needs(), t.line.Logs); lacking != "" && t.line.Kind == nginxlog.Access {
		return "the line has no " + lacking
	}
	if t.jail.Spares(&t.line) {
		return "not_path of [" + t.jail.Name + "] names its path"
	}
	return ""
}

// decideKind takes a file for an error log as the daemon does. For a pattern it goes by the first line
// that is either kind, since people try patterns on samples of both.
func (t *trial) decideKind(text []byte) {
	for raw := range nginxlog.Lines(text) {
		if t.kind != "" || t.jail.Filter.Patterns != nil && nginxlog.ParseAccess(t.formats, raw, &t.line) == nil {
			return
		} else if nginxlog.ParseError(raw, &t.line) == nil {
			t.kind = nginxlog.Error
		}
	}
}

func (t *trial) parse(raw []byte) (whyNot string) {
	switch {
	case len(raw) > source.MaxLine:
		return tooLong
	case t.kind == nginxlog.Error:
		if nginxlog.ParseError(raw, &t.line) != nil {
			return "it is no line of nginx's own in this error log"
		}
	default:
		if err := nginxlog.ParseAccess(t.formats, raw, &t.line); err != nil && t.jail.Filter.Patterns != nil {
			return err.Error()
		} else if err != nil {
			return err.Error() + ": " + nginxlog.Suggest(raw)
		}
		t.kind = nginxlog.Access
	}
	return ""
}
