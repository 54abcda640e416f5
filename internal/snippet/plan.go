package snippet

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/nginxconf"
	"github.com/edgeban/edgeban/internal/survey"
)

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
		owner := server.Locate(path, nil)
		if _, whyNot := upstreamOf(s.Nginx, owner); server.Public && whyNot == "" {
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
	var routes []routeSection
	defaults := slices.Collect(maps.Values(s.Nginx.DefaultServers()))
	for _, server := range s.Servers {
		owner := server.Locate(path, nil)
		if passOf(owner) == nil || !server.Public {
			continue
		}
		if isEdgebans(owner) && !isSnippetsOwn(owner) {
			plan.skip(server.Directive, "already sends "+path+" through the proxy")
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
		plan.Edits = append(plan.Edits, r.edits(path)...)
	}
	plan.Routes = writeRoutes(routes, path)
	return plan
}

func (p *Plan) skip(block *directive, why string) {
	p.Skipped = append(p.Skipped, fmt.Sprintf("%s: %s %s", block.Position, label(block), why))
}

// upstreamOf says why not if the proxy cannot stand in for a block's proxy_pass.
func upstreamOf(nginx *nginxconf.Config, block *directive) (upstream, whyNot string) {
	block = passingBlock(block)
	pass := block.Pass()
	targets := nginx.Targets(pass)
	switch {
	case pass == nil && block.Name == "server" && passOf(block) != nil:
		return "", "has its try_files outside any location: move it into location / { }. Until then it has no place for the lines"
	case pass == nil:
		return "", "has no proxy_pass, and the proxy speaks only HTTP"
	case pass.Name != "proxy_pass":
		return "", "has " + pass.Name + ", and the proxy speaks only HTTP: the recipe for WordPress in logins.md shows a way"
	case strings.Contains(pass.Arg(0), "$"):
		return "", "has a variable in its proxy_pass, and a route's upstream is fixed"
	case len(targets) != 1:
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
