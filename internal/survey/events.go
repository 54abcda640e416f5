package survey

import (
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/nginxconf"
)

// An Event is something that nginx may log: an answer with a status, or an error line.
type Event struct {
	Status int
	// Writes has the directives that can log it, and Misses those that never do.
	Writes, Misses []Write
	// ErrorPage is the one that an answer passes, if any, and PageFile the file that it needs, if that is known.
	ErrorPage *nginxconf.Directive
	PageFile  string
}

// A Write is one access_log or error_log.
type Write struct {
	*nginxconf.Directive
	// Log is nil for off.
	Log *Log
	// Format is nil in an error log.
	Format *Format
	// conditional is true if only some such events are logged, and dodge names a variable by which a client decides.
	conditional  bool
	clientSwitch string
}

// Usable reports whether edgeban can count what is written.
func (w Write) Usable() bool { return w.flaw() == nil }

func (w Write) flaw() *Flaw {
	if w.Log.Flaw == nil && w.Format != nil {
		return w.Format.flaw
	}
	return w.Log.Flaw
}

// In reports whether the event can be read from one of the logs for which reads is true.
func (e Event) In(reads func(*Log) bool) bool {
	return slices.ContainsFunc(e.Writes, func(w Write) bool { return reads(w.Log) })
}

// Readable reports whether edgeban could read the event at all.
func (e Event) Readable() bool { return slices.ContainsFunc(e.Writes, Write.Usable) }

// logDirectives stands in for nginx's default where a block has none.
func (s *Survey) logDirectives(block *nginxconf.Directive, name string) []*nginxconf.Directive {
	if found := block.Effective(name); found != nil {
		return found
	}
	return []*nginxconf.Directive{{Position: s.Nginx.HTTP.Position, Name: name, Args: []string{usualPath(name)}}}
}

func (s *Survey) answer(block *nginxconf.Directive, status int, path string) Event {
	e := Event{Status: status}
	directives := s.logDirectives(block, accessLog)
	if i := slices.IndexFunc(directives, func(d *nginxconf.Directive) bool { return d.Arg(0) == "off" }); i >= 0 {
		e.Misses = []Write{{Directive: directives[i]}}
		return e
	}
	for _, d := range directives {
		w := s.accessWrite(d)
		condition := nginxconf.Outcome{Values: []string{"1"}}
		if text := d.Option("if"); text != "" {
			condition = s.Nginx.Evaluate(text, nginxconf.Request{Site: block, Status: status, Path: path})
		}
		isFalse := func(value string) bool { return value == "" || value == "0" }
		if !slices.ContainsFunc(condition.Values, func(value string) bool { return !isFalse(value) }) {
			e.Misses = append(e.Misses, w)
			continue
		}
		w.conditional = slices.ContainsFunc(condition.Values, func(value string) bool { return isFalse(value) || strings.HasPrefix(value, "$") })
		if i := slices.IndexFunc(condition.Inputs, isClientText); i >= 0 && w.conditional {
			w.clientSwitch = condition.Inputs[i]
		}
		e.Writes = append(e.Writes, w)
	}
	return e
}

// refusal follows an error_page, which can change both the status and the log.
func (s *Survey) refusal(site *Site, status int) Event {
	page := nginxconf.ErrorPage(site.Directive, status)
	if page == nil || status == closeConnection {
		return s.answer(site.Directive, status, site.path)
	}
	block, shown := nginxconf.FollowErrorPage(site.Directive, page, status)
	e := s.answer(block, shown, site.path)
	e.ErrorPage = page
	e.PageFile = nginxconf.StaticFile(block, nginxconf.ErrorPageTarget(page))
	return e
}

const closeConnection = 444

var errorLevels = []string{"debug", "info", "notice", "warn", "error", "crit", "alert", "emerg"}

func (s *Survey) errorLine(site *Site, level string) (e Event) {
	for _, d := range s.logDirectives(site.Directive, errorLog) {
		w := Write{Directive: d, Log: s.log(d)}
		least := slices.Index(errorLevels, "error")
		if d.Arg(1) != "" {
			least = slices.Index(errorLevels, d.Arg(1))
		}
		if slices.Index(errorLevels, level) >= least {
			e.Writes = append(e.Writes, w)
		} else {
			e.Misses = append(e.Misses, w)
		}
	}
	return e
}
