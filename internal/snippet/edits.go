package snippet

import (
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/nginxconf"
	"github.com/edgeban/edgeban/internal/survey"
)

// An Edit is lines to put into nginx's configuration.
type Edit struct {
	// Position is that of the block that gets the lines, or of the directive that they replace.
	ini.Position
	// Where says which of the two.
	Where string
	Lines []string
}

// guardedSuffix names the copy of a named location that leads to the proxy.
const guardedSuffix = "_guarded"

func (r routeSection) edits(path string) (edits []Edit) {
	passed := r.passed()
	var inServer []string
	var copied []*directive
	for _, block := range r.blocks {
		named := passingBlock(block)
		if named == block {
			edits = append(edits, replace(block.Pass(), path, includeRoute(block, passed)))
			continue
		}
		try := block.Own("try_files")[0]
		name := named.Arg(0) + guardedSuffix
		redirected := directive{Name: try.Name, Args: append(slices.Clone(try.Args[:len(try.Args)-1]), name)}
		edits = append(edits, replace(try, path, redirected.Lines()))
		if !slices.Contains(copied, named) && r.server.Locate(name, nil) == r.server {
			others := slices.DeleteFunc(slices.Clone(named.Block), func(d *directive) bool { return d == named.Pass() })
			inServer = append(inServer, nginxconf.InBraces("location "+name, append(includeRoute(named, passed), lines(others)...))...)
			copied = append(copied, named)
		}
	}
	return append(edits, Edit{r.server.Position, "inside " + survey.Label(r.server), append(inServer, refuseOddSpellings(path)...)})
}

// includeRoute stands in for a block's proxy_pass.
func includeRoute(block *directive, passed []string) []string {
	body := []string{"include " + Folder + "/edgeban-route.conf;"}
	if block.Own("proxy_set_header") == nil {
		body = append(body, lines(block.Effective("proxy_set_header"))...)
	}
	return append(body, keepBehaviour(block, passed)...)
}

// notInherited is what a nested location must repeat. It would inherit proxy_set_header, but for the snippet's.
var notInherited = []string{"if", "set", "break", "limit_except", "try_files", "proxy_set_header"}

// replace changes a directive for one path. It nests a location in the operator's, which so inherits the access rules, limits and logs.
func replace(old *directive, path string, body []string) Edit {
	owner := old.Parent
	if modifier, _ := owner.Pattern(); modifier == nginxconf.Exact {
		return Edit{old.Position, "in place of " + old.String(), body}
	}
	for _, d := range owner.Block {
		if d != old && slices.Contains(notInherited, d.Name) {
			body = append(body, d.Lines()...)
		}
	}
	head := "location ~* " + nginxconf.Quote("^"+yieldToRegexes(owner)+spellings(path))
	return Edit{owner.Position, "inside " + label(owner) + ", below its own locations", nginxconf.InBraces(head, body)}
}

func spellings(path string) string {
	return regexp.QuoteMeta(strings.TrimSuffix(path, "/")) + `([/;.\x5c\s]|$)`
}

// yieldToRegexes leaves their requests to the regex locations further out, over which a nested one would win.
func yieldToRegexes(owner *directive) (lookaheads string) {
	for block := owner; block.Name == "location"; block = block.Parent {
		if modifier, _ := block.Pattern(); !modifier.IsPrefix() || modifier == nginxconf.FinalPrefix {
			continue
		}
		for _, other := range block.Parent.Own("location") {
			switch modifier, pattern := other.Pattern(); {
			case isEdgebans(other):
			case modifier == nginxconf.Regex:
				lookaheads += "(?!.*(?-i:" + pattern + "))"
			case modifier == nginxconf.CaselessRegex:
				lookaheads += "(?!.*(?:" + pattern + "))"
			}
		}
	}
	return lookaheads
}

// keepBehaviour spells out what nginx derived from the proxy_pass. It keeps clients from sending the headers that the route passes on.
func keepBehaviour(owner *directive, passed []string) (lines []string) {
	for _, name := range passed {
		if owner.Header(name) == nil {
			lines = append(lines, "proxy_set_header "+name+` "";`)
		}
	}
	target := nginxconf.ParseTarget(owner.Pass().Arg(0))
	if strings.HasPrefix(target.Name, "unix:") {
		target.Name = "localhost"
	}
	if owner.Header("Host") == nil {
		lines = append(lines, "proxy_set_header Host "+target.Name+";")
	}
	if owner.Setting("proxy_redirect") == nil {
		lines = append(lines, "proxy_redirect "+target.Scheme+"://"+target.Name+"/ /;")
	}
	if cachesAcrossHosts(owner) {
		lines = append(lines, cacheKey)
	}
	return lines
}

func refuseOddSpellings(path string) []string {
	base := strings.TrimSuffix(path, "/")
	last := regexp.QuoteMeta(base[strings.LastIndexByte(base, '/')+1:])
	return []string{
		"# Some applications take /x/..;" + base + ", /x;y" + base + " and /a%2fb/.." + base + " for " + base + ", so these lines refuse such paths.",
		`if ($uri ~* ` + nginxconf.Quote(`(?s)[;\x5c](.*[/\x5c])?`+last+`\b|^`+regexp.QuoteMeta(base)+`\b.*\.\.`) + `) { return 400; }`,
		`if ($request_uri ~* "^(?=[^?]*/(\.|%2e){2}(/|\?|$))[^?]*(//|%2f)") { return 400; }`,
	}
}
