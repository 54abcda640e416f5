package snippet

import (
	"net/http"
	"slices"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/nginxconf"
	"github.com/edgeban/edgeban/internal/rules"
	"github.com/edgeban/edgeban/internal/survey"
)

// compareRules finds where nginx keeps rules and challenges from working.
func compareRules(s *survey.Survey, cfg *config.Config, advice *survey.AdviceList) {
	needsRequests := cfg.Challenges() || cfg.Rules.Has(func(r rules.Rule) bool { return r.Action == rules.Deny || r.HasZones() })
	if !needsRequests || cfg.Listen.Gate == "" {
		return
	}
	gated := slices.DeleteFunc(slices.Clone(s.Servers), func(server *survey.Server) bool { return Gate(server) == nil })
	if len(gated) == 0 {
		advice.Warn(s.Nginx.HTTP, "no server asks the gate, so no rule applies and nobody is challenged",
			"include "+Folder+"/edgeban-http.conf;    # in the http block",
			"include "+Folder+"/edgeban-gate.conf;    # at the top of each server block")
	}
	if len(gated) > 0 && (cfg.Challenges() || cfg.Rules.Has(rules.Rule.HasZones)) {
		adviseOnProxyAlone(s, advice)
	}
	for _, server := range gated {
		gate := Gate(server)
		if server.Locate(gate.Arg(0), nil).Header("X-Edgeban-Request") == nil {
			advice.Warn(gate, "this snippet tells the gate only the client's address, so here no rule applies and nobody is challenged",
				"include "+Folder+"/edgeban-gate.conf;    # in place of a copy")
		} else if cfg.Challenges() || cfg.Rules.Has(rules.Rule.ShowsPages) {
			adviseOnHiddenPages(server, advice)
		}
	}
}

func adviseOnHiddenPages(server *survey.Server, advice *survey.AdviceList) {
	for _, site := range server.Sites {
		auth := site.Setting("auth_request")
		isAsked := auth != nil && isGate(auth) && site.Name != "if" && site.Own("return") == nil && site.Own("internal") == nil
		page := nginxconf.ErrorPage(site.Directive, http.StatusForbidden)
		if isAsked && (page == nil || !isGatesPage(page)) {
			advice.Warn(site.Directive, label(site.Directive)+" has an error_page of its own, so a visitor gets a plain 403 in place of the challenge: put above it",
				"error_page 403 = @edgeban_refused;")
		}
	}
}

// adviseOnProxyAlone is for a host with a gate, whose proxy leaves the counting for rules to that.
func adviseOnProxyAlone(s *survey.Survey, advice *survey.AdviceList) {
	for _, server := range s.Servers {
		if Gate(server) == nil && slices.ContainsFunc(server.Within("location"), survey.PassesToProxy) {
			advice.Warn(server.Directive, "this server uses the proxy but not the gate, so here the zones of rules and the limit on a pass count nothing",
				"include "+Folder+"/edgeban-gate.conf;    # at the top of this server block")
		}
	}
}
