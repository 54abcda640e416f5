package survey

import (
	"net/http"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/nginxconf"
)

// A Server is a server block.
type Server struct {
	*nginxconf.Directive
	Sites []*Site
	// Ports are those that its clients connect to, which may be another server's.
	Ports []uint16
	// Public is false if it listens only on loopback and sockets.
	Public bool

	listens []nginxconf.Address
}

// A Site is a block in which a request can end: a server, a location, or an if with a log of its own.
type Site struct {
	*nginxconf.Directive
	Limits []Limit
	// Banning is the limit whose refusals nginx logs well enough for a ban, or nil.
	Banning *Limit
	// Answers shows how ordinary requests are logged.
	Answers []Event

	errorLine Event
	hops      []hop
	// path is one that the site takes, or empty if none is known.
	path string
}

// ordinaryStatuses are enough to tell apart the logs that are written under a condition.
var ordinaryStatuses = []int{http.StatusOK, http.StatusUnauthorized, http.StatusNotFound, http.StatusTooManyRequests}

func (s *Survey) readServers() {
	for _, d := range s.Nginx.HTTP.Own("server") {
		server := &Server{Directive: d, listens: d.Listens()}
		for _, address := range server.listens {
			if !address.IsLocal() {
				server.Public = true
				server.Ports = append(server.Ports, address.Port)
			}
		}
		for _, block := range siteBlocks(d) {
			server.Sites = append(server.Sites, s.readSite(block))
		}
		s.Servers = append(s.Servers, server)
	}
}

func siteBlocks(server *nginxconf.Directive) (blocks []*nginxconf.Directive) {
	takesAll := func(location *nginxconf.Directive) bool {
		modifier, pattern := location.Pattern()
		return modifier.IsPrefix() && pattern == "/"
	}
	if server.Own("return") != nil {
		return []*nginxconf.Directive{server}
	}
	if !slices.ContainsFunc(server.Own("location"), takesAll) {
		blocks = append(blocks, server)
	}
	for _, location := range server.Within("location") {
		if _, pattern := location.Pattern(); strings.HasPrefix(pattern, "edgeban_") || pattern == gatePath || pattern == pagePath {
			continue
		}
		blocks = append(blocks, location)
		for _, branch := range location.Own("if") {
			if branch.Own("access_log") != nil && branch.Own("return") == nil {
				blocks = append(blocks, branch)
			}
		}
	}
	return blocks
}

// gatePath is where nginx asks the gate, and pagePath where it fetches the page for a banned browser.
const gatePath, pagePath = "/.edgeban-gate", "/.edgeban-page"

func (s *Survey) readSite(block *nginxconf.Directive) *Site {
	site := &Site{Directive: block}
	if modifier, pattern := block.Pattern(); modifier.IsPrefix() || modifier == nginxconf.Exact {
		site.path = pattern
	}
	for _, status := range ordinaryStatuses {
		site.Answers = append(site.Answers, s.answer(block, status, site.path))
	}
	site.errorLine = s.errorLine(site, "error")
	if site.errorLine.Writes == nil { // such a log is worth reading as soon as its level is lowered
		site.errorLine = s.errorLine(site, "emerg")
	}
	if site.runsLimits() {
		s.readLimits(site)
	}
	return site
}

// runsLimits is false where return answers first, and where a request has met the same limits before.
func (site *Site) runsLimits() bool {
	modifier, _ := site.Pattern()
	isSecondStop := modifier == nginxconf.Named || site.Own("internal") != nil
	return site.Own("return") == nil && (!isSecondStop || site.ownLimit() != nil)
}

func (site *Site) ownLimit() *nginxconf.Directive {
	if own := slices.Concat(site.Own(limitRequests), site.Own(limitConnections)); len(own) > 0 {
		return own[0]
	}
	return nil
}

// Events lists all that the site writes to access logs.
func (site *Site) Events() []Event {
	events := slices.Clone(site.Answers)
	for _, limit := range site.Limits {
		events = append(events, limit.Refusal)
	}
	return events
}

// SeesClients is false of a server to which every request comes from this machine.
func (s *Server) SeesClients() bool { return s.Public || trustsOwnHost(s.Directive) }

// NeedsJail is false of a server that only redirects, or that no client is known to reach.
func (s *Server) NeedsJail() bool {
	return len(s.Ports) > 0 && s.SeesClients() && s.Own("return") == nil
}

// servesPages is false of a server that redirects or refuses all but a few paths, as one for ACME challenges does.
func (s *Server) servesPages() bool {
	return s.Own("return") == nil && s.Locate("/", nil).Own("return") == nil
}

// hasLimit also counts one that a return defeats, which has a warning of its own.
func (s *Server) hasLimit() bool {
	return slices.ContainsFunc(s.Sites, func(site *Site) bool { return len(site.Limits) > 0 || site.defeatedLimit() != nil })
}

// defeatedLimit is one that stands beside a return, which answers first.
func (site *Site) defeatedLimit() *nginxconf.Directive {
	if site.Own("return") == nil {
		return nil
	}
	return site.ownLimit()
}

// isLimited counts the servers behind this one too, and edgeban's proxy where it takes the whole site.
func (s *Server) isLimited() bool {
	for _, site := range s.Sites {
		if slices.ContainsFunc(slices.Concat(site.behind()...), func(h hop) bool { return h.to.hasLimit() }) {
			return true
		}
	}
	return s.hasLimit() || PassesToProxy(s.Locate("/", nil))
}

// Label names a server in a message.
func Label(server *nginxconf.Directive) string {
	if name := server.Setting("server_name").Arg(0); name != "" && name != "_" {
		return "the server " + strings.TrimPrefix(name, ".")
	}
	return "the server on " + strings.TrimPrefix(server.Listens()[0].String(), "unix:")
}
