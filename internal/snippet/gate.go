package snippet

import (
	"net/http"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/nginxconf"
	"github.com/edgeban/edgeban/internal/survey"
)

func isGate(auth *directive) bool { return strings.Contains(auth.Arg(0), "edgeban") }

func isGatesPage(page *directive) bool {
	return strings.HasPrefix(page.Arg(len(page.Args)-1), "@edgeban_")
}

// Gate is the auth_request by which a server, or one of its locations, asks the gate. It may be nil.
func Gate(server *survey.Server) *directive {
	all := slices.Concat(server.Effective("auth_request"), server.Within("auth_request"))
	if i := slices.IndexFunc(all, isGate); i >= 0 {
		return all[i]
	}
	return nil
}

func adviseOnGate(server *survey.Server, advice *survey.AdviceList) {
	gate := Gate(server)
	needsGate := server.Public && server.BehindProxy() && server.NeedsJail()
	if gate == nil && needsGate {
		advice.Warn(server.Directive, "this server's clients come through a proxy (realip), where a packet filter cannot stop them: use the gate",
			"gate = 127.0.0.1:8430    # in [listen] of edgeban.conf",
			"include "+Folder+"/edgeban-http.conf;    # in the http block",
			"include "+Folder+"/edgeban-gate.conf;    # at the top of this server block")
	}
	if gate == nil && !needsGate {
		return
	}
	for _, site := range server.Sites {
		if site.Name != "if" && site.Own("internal") == nil {
			adviseOnSite(site.Directive, gate != nil, needsGate, advice)
		}
	}
	if gate != nil && gate.Parent == server.Directive {
		adviseOnReplaced(gate, advice)
		adviseOnSubrequest(gate, advice)
	}
}

func adviseOnSite(site *directive, gated, needsGate bool, advice *survey.AdviceList) {
	auth := site.Setting("auth_request")
	switch {
	case strings.EqualFold(site.Setting("satisfy").Arg(0), "any") && (auth == nil || isGate(auth)) && site.Own("return") == nil:
		report := advice.Tip
		if auth != nil {
			report = advice.Warn
		}
		report(site, label(site)+" has satisfy any, under which the gate opens it to everyone: add to it", "auth_request off;")
	case survey.InSnippet(site) || survey.PassesToProxy(site):
	case auth != nil && !isGate(auth) && auth.Arg(0) != "off":
		report := advice.Tip
		if gated && needsGate {
			report = advice.Warn
		}
		report(auth, "a block with an auth_request of its own misses the gate, so banned clients reach it: send it through the proxy instead",
			"include "+Folder+"/edgeban-route.conf;    # in place of its proxy_pass")
	case site.Name == "location" && site.Own("return") != nil:
		advice.Tip(site, label(site)+" answers with return, so the gate misses it: if that matters, move the return to a named location", survey.MoveReturn(site)...)
	}
}

// adviseOnReplaced speaks of what the server no longer inherits, since the gate brings directives of the same names.
func adviseOnReplaced(gate *directive, advice *survey.AdviceList) {
	server := gate.Parent
	if auth := server.Parent.Setting("auth_request"); auth != nil && auth.Arg(0) != "off" && !isGate(auth) {
		advice.Warn(gate, "the gate takes the place of "+auth.String()+" of the http block, and so opens this server to everyone: take the gate out of it")
	}
	own := slices.DeleteFunc(slices.Clone(server.Own("error_page")), isGatesPage)
	if lost := server.Parent.Own("error_page"); len(own) == 0 && len(server.Own("error_page")) > 0 && lost != nil {
		advice.Warn(gate, "with the gate, a server inherits no error_page of the http block: repeat them below the include", lines(lost)...)
	}
	for _, page := range own {
		if first := nginxconf.ErrorPage(server, http.StatusForbidden); slices.Contains(page.Args, "403") && isGatesPage(first) {
			advice.Warn(page, "the gate's error_page for 403 comes first, so this one is never shown: move it into the locations that refuse")
		}
	}
}

// adviseOnSubrequest looks at what else the server does to nginx's question to the gate.
func adviseOnSubrequest(gate *directive, advice *survey.AdviceList) {
	server, path := gate.Parent, gate.Arg(0)
	for _, d := range server.Block {
		if d.Name == "if" && d.Own("break") != nil && strings.Contains(d.String(), path) {
			break
		}
		if disturbs(d, path) {
			advice.Warn(d, "this also acts on nginx's question to the gate, so that banned clients are served or honest ones get errors: put the gate above it",
				"include "+Folder+"/edgeban-gate.conf;    # first in the server block")
		}
	}
	question := server.Locate(path, nil)
	for _, name := range []string{"limit_req", "limit_conn"} {
		if question.Own(name) == nil && question.Setting(name) != nil {
			advice.Warn(gate, "the server's "+name+" also counts nginx's question to the gate, which then fails with 500: use the snippets of this version",
				"include "+Folder+"/edgeban-http.conf;    # in place of a copy",
				"include "+Folder+"/edgeban-gate.conf;    # likewise")
		}
	}
}

// disturbs reports whether a directive of the server does something to a subrequest that it did not do to the request.
func disturbs(d *directive, path string) bool {
	switch d.Name {
	case "rewrite":
		return nginxconf.Matches(nginxconf.Regex, d.Arg(0), path)
	case "set": // which undoes what a location set
		return slices.ContainsFunc(d.Server().Within("set"), func(other *directive) bool {
			return other.Arg(0) == d.Arg(0) && other.Parent.Name == "location"
		})
	case "if":
		condition := strings.Join(d.Args, " ")
		testsPath := slices.ContainsFunc([]string{"$uri", "$document_uri", "$request_filename"}, func(v string) bool { return strings.Contains(condition, v) })
		holdsForUnknownPath := testsPath && strings.Contains(condition, "!")
		if holdsForUnknownPath && d.Own("return") != nil {
			return true
		}
		return slices.ContainsFunc(d.Block, func(inner *directive) bool { return disturbs(inner, path) })
	}
	return false
}

func lines(directives []*directive) (all []string) {
	for _, d := range directives {
		all = append(all, d.Lines()...)
	}
	return all
}
