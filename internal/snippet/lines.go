package snippet

import (
	"fmt"
	"maps"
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

// A Plan sends one path through the proxy.
type Plan struct {
	Edits []Edit
	// Routes is the text of a file in limit.d.
	Routes []string
	// Skipped says why a server was left as it is.
	Skipped []string
}

// Text is the plan as it is shown.
func (p Plan) Text() []string {
	text := []string{"# In nginx's http block, once:", "include " + Folder + "/edgeban-http.conf;"}
	for _, edit := range p.Edits {
		text = append(append(text, "", fmt.Sprintf("# %s, %s:", edit.Position, edit.Where)), edit.Lines...)
	}
	text = append(text, "", "# In edgeban.conf:", "[listen]", "proxy = 127.0.0.1:8429",
		"", "# In a file in limit.d. This only passes the requests on: /usr/share/edgeban/limit.d/auth.conf shows the zones and the lockout to add.")
	return append(text, p.Routes...)
}

// Offer points to PlanRoute where a server has a login that could be guarded, and is not.
func Offer(s *survey.Survey, advice *survey.AdviceList) {
	for _, server := range s.Servers {
		if slices.ContainsFunc(server.Within("location"), survey.PassesToProxy) {
			continue
		}
		path := loginPath(server.Directive)
		if owner := server.Locate(path, nil); server.Public && owner.Pass() != nil && owner.Pass().Name == "proxy_pass" {
			advice.Tip(owner, "to guard a login with edgeban-route.conf, have init print the lines for its path", "edgeban init --route "+path)
		}
	}
}

var loginPattern = regexp.MustCompile(`(?i)^[\w/.-]*(log_?in|sign[_-]?in)[\w/.-]*$`)

func loginPath(server *directive) string {
	for _, location := range server.Within("location") {
		if _, pattern := location.Pattern(); strings.HasPrefix(pattern, "/") && loginPattern.MatchString(pattern) {
			return pattern
		}
	}
	return "/login"
}

// PlanRoute covers every server that passes the path to an application over HTTP.
func PlanRoute(s *survey.Survey, path string) Plan {
	var plan Plan
	var routes []route
	defaults := slices.Collect(maps.Values(s.Nginx.DefaultServers()))
	for _, server := range s.Servers {
		owner := server.Locate(path, nil)
		if passOf(owner) == nil || survey.PassesToProxy(owner) && !isSnippetsOwn(owner) || !server.Public {
			continue
		}
		owner = ownerOf(server.Directive, path)
		upstream, why := upstreamOf(s.Nginx, owner)
		if why != "" {
			plan.skip(owner, why)
			continue
		}
		r := newRoute(server.Directive, upstream, slices.Contains(defaults, server.Directive))
		r.blocks = slices.DeleteFunc(ownersOfSpellings(server.Directive, path), func(block *directive) bool {
			other, _ := upstreamOf(s.Nginx, block)
			return other != upstream
		})
		routes = append(routes, r)
	}
	routes, unmatched := assignHosts(routes)
	for _, r := range unmatched {
		plan.skip(r.server, "has no name by which a route could tell it from a server with another application")
	}
	for _, r := range routes {
		for _, block := range r.blocks {
			plan.Edits = append(plan.Edits, editFor(block, path, r.passed()))
		}
		plan.Edits = append(plan.Edits, Edit{r.server.Position, "inside " + survey.Label(r.server), refuseOddSpellings(path)})
	}
	plan.Routes = writeRoutes(routes, path)
	return plan
}

func (p *Plan) skip(block *directive, why string) {
	p.Skipped = append(p.Skipped, fmt.Sprintf("%s: %s %s", block.Position, label(block), why))
}

// upstreamOf says why not if the proxy cannot stand in for a block's proxy_pass.
func upstreamOf(nginx *nginxconf.Config, block *directive) (upstream, whyNot string) {
	pass := block.Pass()
	targets := nginx.Targets(pass)
	switch {
	case pass == nil:
		return "", "has no proxy_pass of its own"
	case pass.Name != "proxy_pass":
		return "", "has " + pass.Name + ", and the proxy speaks only HTTP"
	case strings.Contains(pass.Arg(0), "$") || len(targets) != 1:
		return "", "chooses among several upstreams, and a route has one"
	case changesPath(pass) || block.Own("rewrite") != nil:
		return "", "changes the path, and the proxy passes it on as it is"
	case targets[0].IsSocket():
		return targets[0].String(), ""
	}
	return nginxconf.ParseTarget(pass.Arg(0)).Scheme + "://" + targets[0].String(), ""
}

// ownersOfSpellings lists the blocks that take a path, and those that take /LOGIN, /login/, /login;x and /login.json.
func ownersOfSpellings(server *directive, path string) (owners []*directive) {
	base := strings.TrimSuffix(path, "/")
	for _, spelling := range []string{path, base, base + "/", base + "/x", base + ";x", base + ".json", strings.ToUpper(base), base[:len(base)-1] + strings.ToUpper(base[len(base)-1:])} {
		if owner := ownerOf(server, spelling); !slices.Contains(owners, owner) {
			owners = append(owners, owner)
		}
	}
	return owners
}

// editFor nests a location in the operator's, so that it inherits the access rules, limits and logs.
func editFor(owner *directive, path string, passed []string) Edit {
	body := []string{"include " + Folder + "/edgeban-route.conf;"}
	if modifier, _ := owner.Pattern(); modifier == nginxconf.Exact {
		if owner.Own("proxy_set_header") == nil {
			body = append(body, lines(owner.Effective("proxy_set_header"))...)
		}
		return Edit{owner.Pass().Position, "in place of " + owner.Pass().String(), append(body, keepBehaviour(owner, passed)...)}
	}
	for _, d := range owner.Block {
		if slices.Contains(notInherited, d.Name) {
			body = append(body, d.Lines()...)
		}
	}
	body = slices.Concat(body, lines(owner.Effective("proxy_set_header")), keepBehaviour(owner, passed))
	nested := []string{"location ~* " + nginxconf.Quote("^"+yieldToRegexes(owner)+spellings(path)) + " {"}
	for _, line := range body {
		nested = append(nested, "    "+line)
	}
	return Edit{owner.Position, "inside " + label(owner) + ", below its own locations", append(nested, "}")}
}

var notInherited = []string{"if", "set", "break", "limit_except", "try_files"}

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
	if cache := owner.Setting("proxy_cache"); cache != nil && cache.Arg(0) != "off" && !cachesByHost(owner) {
		lines = append(lines, cacheKey)
	}
	return lines
}

func refuseOddSpellings(path string) []string {
	base := strings.TrimSuffix(path, "/")
	last := regexp.QuoteMeta(base[strings.LastIndexByte(base, '/')+1:])
	return []string{
		"# Applications differ on where /x/..;" + base + " and /a%2fb/.." + base + " lead.",
		`if ($uri ~* ` + nginxconf.Quote(`(?s)[;\x5c](.*[/\x5c])?`+last+`\b|^`+regexp.QuoteMeta(base)+`\b.*\.\.`) + `) { return 400; }`,
		`if ($request_uri ~* "^(?=[^?]*/(\.|%2e){2}(/|\?|$))[^?]*(//|%2f)") { return 400; }`,
	}
}
