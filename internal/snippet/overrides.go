package snippet

import (
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/survey"
)

// This file is about edgeban-proxy.conf, whose location takes requests away from the site's own.

var (
	snippetPaths = []string{"/login", "/login/x", "/login.php", "/login.css", "/login.js", "/login.json", "/login/x.png", "/otp", "/otp/send", "/otp/verify"}
	// A location inherits the first of these, and not the second.
	inheritedRules = []string{"allow", "deny", "auth_basic", "auth_request", "auth_jwt", "auth_pam", "auth_ldap", "limit_req", "limit_conn",
		"modsecurity", "access_by_lua_block", "access_by_lua_file", "client_max_body_size"}
	ownRules = []string{"limit_except", "if", "return", "rewrite", "internal"}
)

const useRoute = "use edgeban-route.conf in its place, for which edgeban init --route /login prints the lines"

func adviseOnOverrides(ours *directive, advice *survey.AdviceList) {
	server := ours.Server()
	for _, path := range []string{"/login", "/otp/send"} {
		if winner := server.Locate(path, nil); !survey.PassesToProxy(winner) {
			advice.Warn(winner, label(winner)+" wins over edgeban-proxy.conf, so "+path+" is not guarded: "+useRoute)
		}
	}
	for _, path := range pathsOf(ours, snippetPaths) {
		owner := ownerOf(server, path)
		if lost := lostRules(owner, ours); lost != nil {
			advice.Warn(owner, "edgeban-proxy.conf takes requests from "+label(owner)+", and they escape its "+strings.Join(lost, ", ")+": "+useRoute)
		}
		pass := passOf(owner)
		if modifier, _ := owner.Pattern(); pass == nil && modifier.IsRegex() && owner != ownerOf(server, "/login") {
			advice.Warn(owner, "edgeban-proxy.conf takes requests from "+label(owner)+", so the application is asked for its files: "+useRoute)
		}
		if pass == nil || pass.Name != "proxy_pass" {
			continue
		}
		if changes := changesFor(pass, ours); changes != nil {
			advice.Warn(owner, "edgeban-proxy.conf takes requests from "+label(owner)+", and they go without its "+strings.Join(changes, ", ")+": "+useRoute)
		}
	}
}

func lostRules(owner, ours *directive) (lost []string) {
	for _, name := range inheritedRules {
		if rules := owner.Effective(name); rules != nil && rules[0].Arg(0) != "off" && !slices.Equal(rules, ours.Effective(name)) {
			lost = append(lost, name)
		}
	}
	for _, name := range ownRules {
		if owner.Name == "location" && owner.Own(name) != nil {
			lost = append(lost, name)
		}
	}
	return lost
}

// changesFor names what an application, or its client, gets otherwise through our location.
func changesFor(pass, ours *directive) (changes []string) {
	own := pass.Parent
	for _, header := range own.Effective("proxy_set_header") {
		if !setByProxy(header) {
			changes = append(changes, "header "+header.Arg(0))
		}
	}
	if own.Header("Host") == nil {
		changes = append(changes, "Host, which is the upstream's name")
	}
	if changesPath(pass) {
		changes = append(changes, "change of the path")
	}
	if interceptsErrors(own) {
		changes = append(changes, "error_page for the application's errors")
	}
	for _, name := range []string{"add_header", "proxy_hide_header", "proxy_cookie_path", "proxy_cookie_domain", "proxy_cookie_flags", "proxy_redirect", "sub_filter"} {
		if own.Setting(name).Arg(0) != "off" && !slices.Equal(own.Effective(name), ours.Effective(name)) {
			changes = append(changes, name)
		}
	}
	return changes
}
