package survey

import (
	"net/http"
	"slices"
	"strconv"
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
	conditional bool
	dodge       string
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
			w.dodge = condition.Inputs[i]
		}
		e.Writes = append(e.Writes, w)
	}
	return e
}

// refusal follows an error_page, which can change both the status and the log.
func (s *Survey) refusal(site *Site, status int) Event {
	page := ErrorPage(site.Directive, status)
	if page == nil || status == closeConnection {
		return s.answer(site.Directive, status, site.path)
	}
	block, shown := followErrorPage(site.Directive, page, status)
	e := s.answer(block, shown, site.path)
	e.ErrorPage = page
	e.PageFile = fileOf(block, targetOf(page))
	return e
}

// fileOf is the file with which a block answers a path. It is empty where anything but root and alias has a say.
func fileOf(block *nginxconf.Directive, path string) string {
	isOwn := func(name string) bool { return block.Own(name) != nil }
	haveASay := []string{"return", "rewrite", "try_files", "if", "content_by_lua_block", "content_by_lua_file"}
	if block.Pass() != nil || slices.ContainsFunc(haveASay, isOwn) {
		return ""
	}
	file := block.Setting("root").Arg(0) + path
	if alias := block.Setting("alias"); alias != nil {
		_, prefix := alias.Parent.Pattern()
		file = alias.Arg(0) + strings.TrimPrefix(path, prefix)
	}
	// A relative root, as the default is, lies under a prefix that nginx -T does not show.
	if !strings.HasPrefix(path, "/") || !strings.HasPrefix(file, "/") || file == path || strings.Contains(file, "$") {
		return ""
	}
	return file
}

const closeConnection = 444

// ErrorPage is the one for a status that is effective in a block, or nil.
func ErrorPage(block *nginxconf.Directive, status int) *nginxconf.Directive {
	for _, page := range block.Effective("error_page") {
		if slices.Contains(page.Args, strconv.Itoa(status)) {
			return page
		}
	}
	return nil
}

// targetOf is where an error_page leads, without the query.
func targetOf(page *nginxconf.Directive) string {
	target, _, _ := strings.Cut(page.Arg(len(page.Args)-1), "?")
	return target
}

func followErrorPage(from, page *nginxconf.Directive, status int) (block *nginxconf.Directive, shown int) {
	target := targetOf(page)
	override, overrides := strings.CutPrefix(page.Arg(max(len(page.Args)-2, 0)), "=")
	if !strings.HasPrefix(target, "/") && !strings.HasPrefix(target, "@") {
		return from, http.StatusFound
	}
	block = from.Server().Locate(target, nil)
	if fixed, err := strconv.Atoi(override); overrides && err == nil {
		return block, fixed
	}
	for _, answer := range block.Own("return") {
		code, err := strconv.Atoi(answer.Arg(0))
		if err != nil {
			return block, http.StatusFound
		}
		// A return with a text keeps the status of the refusal.
		if overrides || len(answer.Args) == 1 || code/100 == 3 {
			return block, code
		}
	}
	if overrides {
		return block, http.StatusOK
	}
	return block, status
}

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
