package survey

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/nginxconf"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/source"
)

const (
	accessLog = "access_log"
	errorLog  = "error_log"

	// TolerableFlush is how long a ban may wait for a buffer without a word.
	TolerableFlush = 10 * time.Second
	// withoutFlush stands for the wait of a buffer that is written only when full.
	withoutFlush = source.MaxDelay
)

// A Log is a file that nginx writes, a glob if its path has variables, or the logpath for what it sends to syslog.
type Log struct {
	// Directive is the first that names it.
	*nginxconf.Directive
	Path    string
	Formats []*Format
	// Flush is how long a line may wait in the buffer.
	Flush time.Duration
	// Flaw is nil if edgeban can read the log.
	Flaw *Flaw

	buffered *nginxconf.Directive
}

// A Flaw is why a log cannot be read.
type Flaw struct {
	At      *nginxconf.Directive
	Problem string
	Fix     []string
	// Forgeable is true if a client can write false lines there.
	Forgeable bool
}

type logName struct{ kind, path string }

// IsErrorLog is false of an access log.
func (l *Log) IsErrorLog() bool { return l.Name == errorLog }

func usualPath(kind string) string { return "/var/log/nginx/" + strings.Replace(kind, "_", ".", 1) }

func (s *Survey) log(d *nginxconf.Directive) *Log {
	path := nginxconf.VariablePattern.ReplaceAllString(d.Arg(0), "*")
	var flaw *Flaw
	switch scheme, _, _ := strings.Cut(path, ":"); {
	case scheme == "syslog" && s.syslogPattern(d) != "":
		path = s.syslogPattern(d)
	case path == "off" || path == "stderr" || scheme == "syslog" || scheme == "memory" || strings.HasPrefix(path, "/dev/") || strings.HasPrefix(path, "/proc/"):
		flaw = unreadable(d)
	case filepath.Base(path) == filepath.Base(nginxlog.AnswersPath):
		flaw = &Flaw{At: d, Problem: "no jail reads " + path + ", which is for the proxy's answers: use edgeban-route.conf, which keeps the site's own log"}
	case !filepath.IsAbs(path):
		path = s.absolute(d, path)
	default:
		path = filepath.Clean(path)
	}
	name := logName{d.Name, path}
	if s.logs[name] == nil {
		s.logs[name] = &Log{Directive: d, Path: path, Flaw: flaw}
		s.Logs = append(s.Logs, s.logs[name])
	}
	return s.logs[name]
}

// absolute has to guess, since a dump does not say what nginx's prefix is.
func (s *Survey) absolute(d *nginxconf.Directive, path string) string {
	prefixes := []string{strings.TrimSuffix(filepath.Dir(s.Nginx.MainFile), "/conf"), "/usr/share/nginx"}
	i := slices.IndexFunc(prefixes, func(prefix string) bool {
		_, err := os.Stat(filepath.Join(prefix, filepath.Dir(path)))
		return err == nil
	})
	prefix := prefixes[max(i, 0)]
	s.Advice.Tip(d, "this path is relative, and is looked for in "+prefix+": write it in full if nginx -V names another prefix")
	return filepath.Join(prefix, path)
}

func (s *Survey) accessWrite(d *nginxconf.Directive) Write {
	log, format := s.log(d), s.format(d.Arg(1))
	if !slices.Contains(log.Formats, format) {
		log.Formats = append(log.Formats, format)
	}
	compressed := slices.ContainsFunc(d.From(2), func(option string) bool { return strings.HasPrefix(option, "gzip") })
	switch {
	case log.Flaw != nil:
	case format.flaw != nil && format.flaw.Forgeable: // its lines could pass for those of the file's other formats
		log.Flaw = format.flaw
	case compressed:
		log.Flaw = &Flaw{At: d, Problem: "a log that is written compressed cannot be followed", Fix: []string{withQuickFlush(d)}}
	case d.Option("buffer") != "":
		log.buffered, log.Flush = d, withoutFlush
		if flush, err := parseTime(d.Option("flush")); err == nil {
			log.Flush = flush
		}
	}
	return Write{Directive: d, Log: log, Format: format}
}

// parseTime reads nginx's 5, 500ms or 1m30s, in whole seconds and at least one.
func parseTime(text string) (time.Duration, error) {
	length, err := time.ParseDuration(text)
	if err != nil {
		length, err = duration.Parse(text)
	}
	return max(length.Round(time.Second), time.Second), err
}

func withQuickFlush(d *nginxconf.Directive) string {
	mended := nginxconf.Directive{Name: d.Name, Args: slices.DeleteFunc(slices.Clone(d.Args), func(arg string) bool {
		return strings.HasPrefix(arg, "gzip") || strings.HasPrefix(arg, "flush=")
	})}
	if mended.Option("buffer") == "" {
		mended.Args = append(mended.Args, "buffer=64k")
	}
	return mended.String() + " flush=1s;"
}

// findMixedLogs marks the access logs that cannot be told from other logs.
func (s *Survey) findMixedLogs() {
	for _, d := range slices.Concat(s.Nginx.Main.Within(errorLog), s.Nginx.Main.Setting("stream").Own(accessLog)) {
		s.log(d) // so that no glob takes it in
	}
	for _, log := range s.Logs {
		takesIn := func(other *Log) bool { return other != log && parse.Fits(log.Path, other.Path) }
		switch {
		case log.IsErrorLog() || log.Flaw != nil || !log.IsFile():
		case s.logs[logName{errorLog, log.Path}] != nil:
			log.Flaw = &Flaw{At: log.Directive, Forgeable: true, Fix: []string{"error_log /var/log/nginx/error.log;"},
				Problem: log.Path + " is both access log and error log, in which a client can plant false lines: part them"}
		case strings.Contains(log.Path, "*") && (parse.Fits(log.Path, nginxlog.AnswersPath) || slices.ContainsFunc(s.Logs, takesIn)):
			log.Flaw = &Flaw{At: log.Directive, Fix: []string{"access_log /var/log/nginx/sites/$host.log;"},
				Problem: "edgeban would read these logs as " + log.Path + ", which also fits other logs: move them to a folder of their own"}
		}
	}
}
