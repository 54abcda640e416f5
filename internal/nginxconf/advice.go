package nginxconf

import (
	"slices"
	"strings"
)

func (s *Survey) adviseOnLimits() {
	for _, site := range s.sites {
		for _, name := range []string{"limit_req", "limit_conn"} {
			if d, status := site.setting(name), site.setting(name+"_status").arg(0); d != nil && (status == "" || status == "503") {
				s.advise(d, name+" refuses with 503, which looks like an outage and is no strike in nginx-429: add to the http block", name+"_status 429;")
			}
			if log := site.setting("access_log"); site.setting(name) != nil && log.arg(0) == "off" {
				s.advise(log, "what is limited here is not logged, so its refusals lead to no ban: log at least those",
					"map $status $refused { 429 1; default 0; }    # in the http block", "access_log /var/log/nginx/access.log combined if=$refused;")
			}
		}
	}
}

func isGate(d *directive) bool { return strings.Contains(d.arg(0), "edgeban") }

// adviseOnGate speaks of the servers that have the gate, or need it.
func (s *Survey) adviseOnGate() {
	for _, server := range s.http.own("server") {
		sites := append([]*directive{server}, server.sites()...)
		gated := slices.ContainsFunc(sites, func(site *directive) bool { return isGate(site.setting("auth_request")) })
		realIP := server.setting("set_real_ip_from")
		if !gated && realIP != nil && server.own("return") == nil {
			s.advise(server, "this server's clients come through a proxy (realip), where a packet filter cannot stop them: use the gate",
				"gate = 127.0.0.1:8430    # in [listen] of edgeban.conf",
				"include /usr/share/edgeban/nginx/edgeban-http.conf;    # in the http block",
				"include /usr/share/edgeban/nginx/edgeban-gate.conf;    # in this server block")
		}
		for _, site := range sites {
			s.adviseOnSite(site, gated || realIP != nil)
		}
	}
}

func (s *Survey) adviseOnSite(site *directive, needsGate bool) {
	name, auth := strings.Join(append([]string{site.name}, site.args...), " "), site.setting("auth_request")
	switch {
	case strings.Contains(name, "edgeban") || site.own("internal") != nil:
	case site.setting("satisfy").arg(0) == "any" && (auth == nil || isGate(auth)):
		s.advise(site, name+" has satisfy any, under which the gate opens it to everyone: add to it", "auth_request off;")
	case !needsGate || site.name == "server" && site.own("auth_request") == nil:
	case auth != nil && !isGate(auth) && auth.arg(0) != "off":
		s.advise(site, name+" has an auth_request of its own, so the gate misses it: send it through the proxy instead", "proxy_pass http://edgeban_proxy;")
	case site.own("return") != nil:
		s.advise(site, name+" answers with return, so the gate misses it: if that matters, move the return to a named location", "try_files /nonexistent @answer;")
	}
}
