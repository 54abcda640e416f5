package survey

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/nginxconf"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

// A Format is a log_format.
type Format struct {
	// Name is nginx's, and Text is the value for logformat.
	Name, Text string
	// Compiled is nil if edgeban refuses the format.
	Compiled *nginxlog.Format

	directive *nginxconf.Directive
	flaw      *Flaw
}

var (
	// The escapes keep a format whole within an INI value.
	quoter         = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\t", `\t`, "\r", `\r`, "\n", `\n`, " ;", ` ' ';`, " #", ` ' '#`)
	addressHeaders = regexp.MustCompile(`\$\{?(http_(?:\w*(?:forwarded_for|real_ip|client_ip|connecting_ip))|proxy_add_x_forwarded_for)\b\}?`)
)

func (s *Survey) format(name string) *Format {
	name = cmp.Or(name, "combined")
	if s.formats[name] != nil {
		return s.formats[name]
	}
	f := &Format{Name: name, Text: "combined"}
	defined := s.Nginx.HTTP.Own("log_format")
	if i := slices.IndexFunc(defined, func(d *nginxconf.Directive) bool { return d.Arg(0) == name }); i >= 0 {
		f.read(defined[i])
	} else {
		f.Compiled, _ = nginxlog.Compile(f.Text) // a preset
	}
	s.formats[name] = f
	return f
}

func (f *Format) read(d *nginxconf.Directive) {
	pieces, escape := d.From(1), ""
	if strings.HasPrefix(d.Arg(1), "escape=") {
		pieces = d.From(2)
		escape = d.Arg(1) + " "
	}
	text := strings.Join(pieces, "")
	quote := func(text string) string { return escape + "'" + quoter.Replace(text) + "'" }
	f.directive = d
	f.Text = quote(text)

	var err error
	f.Compiled, err = nginxlog.Compile(f.Text)
	header := addressHeaders.FindStringIndex(text)
	switch {
	case err != nil && header != nil && !strings.Contains(text, "remote_addr"):
		f.flaw = &Flaw{At: d, Forgeable: true,
			Problem: "the format " + f.Name + " logs " + text[header[0]:header[1]] + " as the address, which any client can set to any other",
			Fix: []string{"log_format " + f.Name + " " + quote(text[:header[0]]+"$remote_addr"+text[header[1]:]) + ";",
				"set_real_ip_from YOUR_PROXY;", "real_ip_header X-Forwarded-For;"}}
	case err != nil:
		f.flaw = &Flaw{At: d, Forgeable: true, Problem: "edgeban cannot read the format " + f.Name + ": " + err.Error()}
	case !f.Compiled.Has("status"):
		f.flaw = &Flaw{At: d, Problem: "the format " + f.Name + " shows no refusals: add $status to it"}
	}
}
