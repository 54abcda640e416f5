package replay

import (
	"errors"
	"io"
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/nginxlog"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/tailer"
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
	for number := 0; ; {
		batch, err := input.Next()
		if t.kind == "" && nginxlog.HoldsErrorLine(batch.Data) {
			t.kind = nginxlog.Error
		}
		for rest := batch.Data; len(rest) > 0; {
			var raw []byte
			number++
			if raw, rest = nginxlog.CutLine(rest); len(raw) > 0 {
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
	jail  *config.Jail
	rules *client.Rules
	kind  nginxlog.Kind
	line  nginxlog.Line
}

func (t *trial) examine(number int, raw []byte) Finding {
	f := Finding{Number: number, Raw: raw, WhyNot: t.parse(raw)}
	if f.Understood = f.WhyNot == ""; !f.Understood {
		return f
	}
	if t.kind != t.jail.Filter.Log {
		f.WhyNot = "the file is an " + string(t.kind) + " log, and the filter reads the " + string(t.jail.Filter.Log) + " log"
		return f
	}
	f.WhyNot = t.jail.Filter.WhyNot(&t.line)
	if f.Client, _ = pipeline.ClientOf(&t.line, t.rules); f.WhyNot == "" && !f.Client.IsValid() {
		f.WhyNot = "the line names no client address"
	}
	if f.Time = t.line.TimeIn(time.Local); t.jail.Zone != nil {
		f.Time = t.line.TimeIn(t.jail.Zone)
	}
	return f
}

func (t *trial) parse(raw []byte) (whyNot string) {
	switch {
	case len(raw) > tailer.MaxLine:
		return tooLong
	case t.kind == nginxlog.Error:
		if nginxlog.ParseError(raw, &t.line) != nil {
			return "it is no line of nginx's own in this error log"
		}
	default:
		if err := t.jail.Format.Parse(raw, &t.line); err != nil {
			return err.Error() + ": " + nginxlog.Suggest(raw)
		}
		t.kind = nginxlog.Access
	}
	return ""
}
