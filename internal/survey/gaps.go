package survey

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/nginxconf"
)

// This file finds the floods that would lead to no ban, whatever edgeban's settings are.

func (s *Survey) adviseOnServer(server *Server) {
	takesProxyProtocol := slices.ContainsFunc(server.Own("listen"), func(d *nginxconf.Directive) bool { return slices.Contains(d.Args, proxyProtocol) })
	if takesProxyProtocol && (server.Setting("set_real_ip_from") == nil || realIPHeader(server.Directive) != proxyProtocol) {
		s.Advice.Warn(server.Directive, "this server takes the PROXY protocol, but logs and limits the proxy's address, not the client's: add to it",
			"set_real_ip_from YOUR_PROXY;", "real_ip_header proxy_protocol;")
	}
	s.adviseOnHiddenProxy(server)
	var events []Event
	for _, site := range server.Sites {
		events = append(events, site.Answers...)
		s.adviseOnSite(server, site)
		s.adviseOnCloudflareOnly(site)
	}
	if server.NeedsJail() && !slices.ContainsFunc(events, Event.Readable) {
		s.explain("no jail can cover this server", events[0])
	} else if server.Public && server.servesPages() && !server.isLimited() {
		s.Advice.Warn(server.Directive, "nginx limits nothing in this server, so a flood leads to a ban only if your application answers 429: add a limit",
			"limit_req_zone $binary_remote_addr zone=flood:10m rate=20r/s;    # in the http block", "limit_req zone=flood burst=200 nodelay;", "limit_req_status 429;")
	}
}

func (s *Survey) adviseOnSite(server *Server, site *Site) {
	if own := site.defeatedLimit(); own != nil {
		s.Advice.Warn(own, "return answers before "+own.Name+" is looked at, so this limits nothing: move the return to a named location", MoveReturn(site.Directive)...)
	}
	for _, h := range slices.Concat(site.behind()...) {
		if h.to.hasLimit() && !h.namesClient {
			s.adviseOnBlindLimit(h.to)
		}
	}
	s.adviseOnRepeatedLimit(site)
	if len(site.Limits) > 0 && !server.SeesClients() && len(server.Ports) > 0 {
		s.adviseOnBlindLimit(server)
	} else if limit, bans := s.firstToRefuse(site); bans && server.SeesClients() {
		s.adviseOnRefusal(site, limit)
	}
	s.adviseOnMethod(site)
}

// MoveReturn has the lines with which a location gives the same answer, but only after its limits and access rules.
func MoveReturn(location *nginxconf.Directive) []string {
	return []string{"try_files /nonexistent @answer;    # in place of the return", "location @answer { " + location.Setting("return").String() + "; }    # in the server block"}
}

func (s *Survey) adviseOnRepeatedLimit(site *Site) {
	if PassesToProxy(site.Directive) { // whose hops are only possible ones
		return
	}
	for _, h := range site.hops {
		for _, limit := range site.Limits {
			isSame := func(other Limit) bool { return other.Zone == limit.Zone }
			if slices.ContainsFunc(h.to.Sites, func(inner *Site) bool { return slices.ContainsFunc(inner.Limits, isSame) }) {
				s.Advice.Tip(limit.Directive, "nginx passes requests to itself, where they meet the zone "+limit.Zone.Name+
					" again, so it allows half of what it says: move this line into the outer server")
			}
		}
	}
}

func (s *Survey) adviseOnBlindLimit(server *Server) {
	s.Advice.Warn(server.Directive, "this server gets its requests from nginx itself, so its limits take all clients for one, and ban nobody: tell it who they are",
		"set_real_ip_from 127.0.0.1;    # in this server block",
		"proxy_set_header "+realIPHeader(server.Directive)+" $remote_addr;    # beside the proxy_pass that leads here")
}

// firstToRefuse returns the limit that a flood from one address meets, and whether its refusals are that client's own.
func (s *Survey) firstToRefuse(site *Site) (first Limit, own bool) {
	for _, limit := range site.Limits {
		if first.Directive == nil || limit.refusesBefore(first) {
			first = limit
		}
	}
	switch {
	case first.Directive == nil:
		return first, false
	case first.dryRun:
		s.Advice.Warn(site.Setting(first.Name+"_dry_run"), first.Name+"_dry_run refuses nobody, so a flood here leads to no ban")
		return first, false
	case first.Zone.Shared && s.hiddenProxyHeader(first.Zone.Key(), site) != "":
		return first, false // a limit on the address would be one on the proxy, so realip comes first
	case first.Zone.Shared:
		s.Advice.Warn(first.Directive, fmt.Sprintf("the zone %s is keyed on %s, so others can use it up, and its refusals are no strikes. "+
			"A flood here leads to no ban until a tighter limit on the address stands beside it", first.Zone.Name, first.Zone.Key()), addressLimit(first)...)
		return first, false
	}
	return first, true
}

func addressLimit(shared Limit) []string {
	half := max(shared.allowance()/2, 1)
	if shared.Name == limitConnections {
		return []string{"limit_conn_zone $binary_remote_addr zone=address_connections:10m;    # in the http block", fmt.Sprintf("limit_conn address_connections %d;", half)}
	}
	return []string{fmt.Sprintf("limit_req_zone $binary_remote_addr zone=address:10m rate=%dr/m;    # in the http block", half), "limit_req zone=address burst=50 nodelay;"}
}

func (s *Survey) adviseOnRefusal(site *Site, limit Limit) {
	const noBan = "refusals by a limit lead to no ban"
	refusal := limit.Refusal
	usable := slices.DeleteFunc(slices.Clone(refusal.Writes), func(w Write) bool { return !w.Usable() })
	switch {
	case refusal.Status < http.StatusBadRequest:
		s.Advice.Warn(refusal.ErrorPage, fmt.Sprintf("%s, since this error_page logs them with status %d: let it keep theirs", noBan, refusal.Status), "error_page 429 /429.html;")
	case len(usable) == 0:
		s.explain(noBan, refusal)
	case !slices.ContainsFunc(usable, func(w Write) bool { return w.clientSwitch == "" }):
		s.Advice.Warn(usable[0].Directive, "this log's condition depends on $"+usable[0].clientSwitch+", by which a client can keep out of it, and so escape a ban: log its refusals too", logRefusals...)
	case !s.countsWithoutErrorLine(refusal) && !limit.ErrorLine.Readable():
		s.explain(fmt.Sprintf("%s, since only the error log tells them from other %ds", noBan, refusal.Status), limit.ErrorLine)
	default:
		site.Banning = &limit
	}
	if site.Banning != nil && refusal.Status == http.StatusServiceUnavailable {
		s.Advice.Tip(limit.Directive, limit.Name+" refuses with 503, which looks like an outage and is no strike in nginx-429: add to the http block", limit.Name+"_status 429;")
	}
}

func (s *Survey) countsWithoutErrorLine(refusal Event) bool {
	blamesClient := func(log *Log) bool { return !slices.Contains(s.chosen[log].SharedStatuses, refusal.Status) }
	return refusal.Status == http.StatusTooManyRequests && slices.ContainsFunc(s.chosen.logsOf(refusal), blamesClient)
}

var logRefusals = []string{"map $status $refused { 429 1; 503 1; default 0; }    # in the http block", "access_log /var/log/nginx/access.log combined if=$refused;"}

// explain says why an event cannot be read.
func (s *Survey) explain(effect string, e Event) {
	if len(e.Writes) > 0 {
		flaw := e.Writes[0].flaw()
		s.Advice.Warn(flaw.At, effect+": "+flaw.Problem, flaw.Fix...)
		return
	}
	switch miss := e.Misses[0]; {
	case miss.Name == errorLog:
		s.Advice.Warn(miss.Directive, effect+": the level of this error_log is above that of limit_req_log_level and limit_conn_log_level",
			"error_log "+miss.Arg(0)+" error;", "limit_req_log_level error;")
	case miss.Log == nil:
		s.Advice.Warn(miss.Directive, effect+": access_log is off here. In its place, log the refusals alone", logRefusals...)
	default:
		s.Advice.Warn(miss.Directive, fmt.Sprintf("%s: the condition %s keeps them out of this log", effect, miss.Option("if")), logRefusals...)
	}
}

// adviseOnMethod speaks of failed logins, which nginx logs as GET once an error_page has led to another path.
func (s *Survey) adviseOnMethod(site *Site) {
	for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden} {
		page := nginxconf.ErrorPage(site.Directive, status)
		if page == nil || !strings.HasPrefix(nginxconf.ErrorPageTarget(page), "/") {
			continue
		}
		for _, w := range s.refusal(site, status).Writes {
			if s.chosen[w.Log] != nil && w.Format.Compiled.Has("request_method") && !w.Format.Compiled.Has("request") {
				s.Advice.Warn(w.Format.directive, "under "+page.String()+", $request_method in the format "+w.Format.Name+` shows GET for a failed POST, so no failed login is counted: log "$request" too`)
			}
		}
	}
}
