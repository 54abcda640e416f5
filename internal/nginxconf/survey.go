package nginxconf

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/nginxlog"
)

// A Survey is what a configuration of nginx means for edgeban.
type Survey struct {
	// No two of the access logs hold the same request, nor two of the error logs.
	AccessLogs, ErrorLogs []Log
	Proxies               []netip.Prefix
	// Header is empty unless realip reads one.
	Header string
	Advice []Advice

	mainFile string
	http     *directive
	sites    []*directive
}

// A Log is a path or a glob, and for an access log its logformat.
type Log struct{ Path, Format string }

// Advice is something wrong in nginx's configuration, and the lines that mend it.
type Advice struct {
	ini.Position
	Problem string   `json:"problem"`
	Fix     []string `json:"fix"`
}

// Read takes the output of nginx -T.
func Read(dump string) (*Survey, error) {
	root, mainFile, err := parse(dump)
	if err != nil {
		return nil, err
	}
	s := &Survey{mainFile: mainFile, http: root.setting("http")}
	if s.http == nil {
		return nil, errors.New("this nginx has no http block, so it serves no site")
	}
	s.sites = s.http.sites()
	s.AccessLogs, s.ErrorLogs = s.chooseLogs("access_log", s.accessLog), s.chooseLogs("error_log", s.errorLog)
	s.AccessLogs = slices.DeleteFunc(s.AccessLogs, func(log Log) bool {
		mixed := slices.Contains(s.ErrorLogs, Log{Path: log.Path})
		if mixed {
			s.advise(s.http, log.Path+" is both access log and error log, in which a client can plant false lines: part them", "error_log /var/log/nginx/error.log;")
		}
		return mixed
	})
	s.readProxies()
	s.adviseOnLimits()
	s.adviseOnGate()
	return s, nil
}

func (s *Survey) advise(d *directive, problem string, fix ...string) {
	if !slices.ContainsFunc(s.Advice, func(a Advice) bool { return a.Position == d.Position && a.Problem == problem }) {
		s.Advice = append(s.Advice, Advice{d.Position, problem, append([]string{}, fix...)})
	}
}

// A candidate is a log, and the sites whose requests it holds.
type candidate struct {
	Log
	first *directive
	sites []*directive
	// partial logs hold only some of those requests.
	partial bool
}

// chooseLogs prefers whole logs, and then those that hold the most sites.
func (s *Survey) chooseLogs(name string, read func(*directive) (candidate, bool)) (chosen []Log) {
	var candidates []*candidate
	for _, site := range append([]*directive{s.http}, s.sites...) {
		directives := site.effective(name)
		if directives == nil { // nginx's default
			directives = []*directive{{Position: s.http.Position, args: []string{"/var/log/nginx/" + strings.Replace(name, "_", ".", 1)}}}
		}
		for _, d := range directives {
			c, usable := read(d)
			i := slices.IndexFunc(candidates, func(other *candidate) bool { return other.Path == c.Path })
			switch {
			case !usable:
			case i < 0:
				c.first, c.sites = d, []*directive{site}
				candidates = append(candidates, &c)
			case candidates[i].Format != c.Format:
				s.advise(d, c.Path+" is written in two formats, and only the first is read: give this one a file of its own")
			default:
				candidates[i].sites = append(candidates[i].sites, site)
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b *candidate) int { return cmp.Compare(b.rank(), a.rank()) })
	covered := map[*directive]string{}
	for _, c := range candidates {
		if i := slices.IndexFunc(c.sites, func(site *directive) bool { return covered[site] != "" }); i >= 0 {
			problem := fmt.Sprintf("%s holds the same requests as %s, so it is left out", c.Path, covered[c.sites[i]])
			if slices.ContainsFunc(c.sites, func(site *directive) bool { return covered[site] == "" }) {
				problem += ", although it holds others too: let those sites log to a file of their own"
			}
			s.advise(c.first, problem)
			continue
		}
		for _, site := range c.sites {
			covered[site] = c.Path
		}
		chosen = append(chosen, c.Log)
	}
	return chosen
}

func (c *candidate) rank() int {
	if c.partial {
		return 0
	}
	return len(c.sites)
}

var variablePattern = regexp.MustCompile(`\$(\w+|\{\w+\})`)

func (s *Survey) logFile(d *directive) (path string, usable bool) {
	path = variablePattern.ReplaceAllString(d.arg(0), "*")
	switch {
	case path == "off" || path == "/dev/null" || filepath.Base(path) == filepath.Base(nginxlog.AnswersPath):
		return "", false
	case path == "stderr" || strings.HasPrefix(path, "/dev/") || strings.HasPrefix(path, "/proc/") || strings.HasPrefix(path, "syslog:") || strings.HasPrefix(path, "memory:"):
		s.advise(d, "edgeban reads only files, so it needs one beside this log", d.name+" /var/log/nginx/"+strings.Replace(d.name, "_", ".", 1)+";")
		return "", false
	case path != d.arg(0) && s.fitsAnotherLog(path):
		s.advise(d, "as a pattern this path would take in other logs, so it is left out: give these a folder of their own", d.name+" /var/log/nginx/sites/$host.log;")
		return "", false
	case filepath.IsAbs(path):
		return filepath.Clean(path), true
	}
	// A dump does not say what nginx's prefix is.
	prefixes := []string{strings.TrimSuffix(filepath.Dir(s.mainFile), "/conf"), "/usr/share/nginx"}
	i := slices.IndexFunc(prefixes, func(prefix string) bool {
		_, err := os.Stat(filepath.Join(prefix, filepath.Dir(path)))
		return err == nil
	})
	path = filepath.Join(prefixes[max(i, 0)], path)
	s.advise(d, "this path is relative, and is taken for "+path+": correct that if nginx -V names another prefix")
	return path, true
}

func (s *Survey) fitsAnotherLog(glob string) bool {
	others := []string{nginxlog.AnswersPath}
	for _, site := range append([]*directive{s.http}, s.sites...) {
		for _, d := range slices.Concat(site.own("access_log"), site.effective("error_log")) {
			others = append(others, variablePattern.ReplaceAllString(d.arg(0), "*"))
		}
	}
	return slices.ContainsFunc(others, func(other string) bool { fits, _ := filepath.Match(glob, other); return fits && other != glob })
}

func (s *Survey) errorLog(d *directive) (c candidate, usable bool) {
	c.Path, usable = s.logFile(d)
	if c.partial = slices.Contains([]string{"crit", "alert", "emerg"}, d.arg(1)); c.partial && usable {
		s.advise(d, "at this level the error log holds no refusals", "error_log "+d.arg(0)+" error;")
	}
	return c, usable
}

func (s *Survey) accessLog(d *directive) (c candidate, usable bool) {
	if c.Path, usable = s.logFile(d); !usable {
		return c, false
	}
	has := func(option string) bool {
		return slices.ContainsFunc(d.from(1), func(arg string) bool { return strings.HasPrefix(arg, option) && arg != d.arg(1) })
	}
	if has("gzip") {
		s.advise(d, "a log that is written compressed cannot be followed", "access_log "+d.arg(0)+" "+d.arg(1)+" buffer=64k flush=1s;")
		return c, false
	}
	if has("buffer=") && !has("flush=") {
		s.advise(d, "without flush, lines can wait in the buffer for long, and so do bans", "access_log "+strings.Join(d.args, " ")+" flush=1s;")
	}
	c.partial, c.Format = has("if="), "combined"
	formats := s.http.own("log_format")
	if i := slices.IndexFunc(formats, func(f *directive) bool { return f.arg(0) == d.arg(1) }); i >= 0 {
		c.Format, usable = s.logFormat(formats[i])
	}
	return c, usable
}

var (
	// The escapes keep a format whole within an INI value.
	quoter         = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\t", `\t`, "\r", `\r`, "\n", `\n`, " ;", ` ' ';`)
	addressHeaders = regexp.MustCompile(`\$\{?(http_(?:\w*(?:forwarded_for|real_ip|client_ip|connecting_ip))|proxy_add_x_forwarded_for)\b\}?`)
)

func (s *Survey) logFormat(d *directive) (format string, usable bool) {
	pieces, escape := d.from(1), ""
	if strings.HasPrefix(d.arg(1), "escape=") {
		pieces, escape = d.from(2), d.arg(1)+" "
	}
	text := strings.Join(pieces, "")
	format = escape + "'" + quoter.Replace(text) + "'"
	compiled, err := nginxlog.Compile(format)
	if header := addressHeaders.FindStringIndex(text); header != nil && (header[0] == 0 || !strings.Contains(text, "remote_addr")) {
		mended := text[:header[0]] + "$remote_addr" + text[header[1]:]
		s.advise(d, "this format logs "+text[header[0]:header[1]]+" as the address, which any client can set to any other",
			"log_format "+d.arg(0)+" "+escape+"'"+quoter.Replace(mended)+"';", "set_real_ip_from YOUR_PROXY;", "real_ip_header X-Forwarded-For;")
	} else if err != nil {
		s.advise(d, "logs in this format are left out: "+err.Error())
	} else if has := compiled.Has; !has("status") || !has("request") && (!has("request_method") || !has("request_uri") && !has("uri")) {
		s.advise(d, `logs in this format are left out, since it lacks $status or "$request"`)
		return format, false
	}
	return format, err == nil
}

func (s *Survey) readProxies() {
	for _, site := range append([]*directive{s.http}, s.sites...) {
		for _, d := range site.own("set_real_ip_from") {
			switch prefix, err := client.ParsePrefix(d.arg(0)); {
			case d.arg(0) == "unix:":
			case err != nil:
				s.advise(d, "names are never resolved: add this proxy's addresses to trusted_proxies yourself")
			case prefix.Bits() <= 1:
				s.advise(d, "set_real_ip_from "+d.arg(0)+" lets any client name any address, and so get it banned: list only your proxies",
					"set_real_ip_from 10.0.0.0/8;    # in its place, with the range of your load balancer")
			case !slices.Contains(s.Proxies, prefix):
				s.Proxies = append(s.Proxies, prefix)
			}
			if header := cmp.Or(site.setting("real_ip_header").arg(0), "X-Real-IP"); header != "proxy_protocol" {
				s.Header = cmp.Or(s.Header, header)
			}
		}
	}
}
