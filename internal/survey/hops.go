package survey

import (
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/nginxconf"
)

// ProxyUpstream and GateUpstream are the upstream blocks of edgeban-http.conf.
const (
	ProxyUpstream = "edgeban_proxy"
	GateUpstream  = "edgeban_gate"
)

// A hop leads from a site to another server of the same nginx.
type hop struct {
	to *Server
	// namesClient is true if realip gives that server the client's address.
	namesClient bool
}

// PassesToProxy reports whether a block hands its requests to edgeban's proxy.
func PassesToProxy(block *nginxconf.Directive) bool {
	return nginxconf.ParseTarget(block.Pass().Arg(0)).Name == ProxyUpstream
}

func (s *Survey) readHops() {
	for _, stream := range s.Nginx.Main.Setting("stream").Own("server") {
		for _, server := range s.reachedBy(stream.Pass()) {
			for _, address := range stream.Listens() {
				if !address.IsLocal() && address.Port != 0 {
					server.addPorts([]uint16{address.Port})
				}
			}
		}
	}
	for _, server := range s.Servers {
		for _, site := range server.Sites {
			site.hops = s.hopsFrom(site)
		}
	}
	for _, server := range s.Servers {
		server.passOnPorts()
	}
}

func (s *Survey) reachedBy(pass *nginxconf.Directive) (servers []*Server) {
	targets := s.Nginx.Targets(pass)
	if len(targets) == 0 {
		return nil
	}
	for _, server := range s.Servers {
		takesAny := func(listen nginxconf.Address) bool { return slices.ContainsFunc(targets, listen.Takes) }
		if slices.ContainsFunc(server.listens, takesAny) {
			servers = append(servers, server)
		}
	}
	return servers
}

func (s *Survey) hopsFrom(site *Site) (hops []hop) {
	if PassesToProxy(site.Directive) { // whose routes may lead back to any such server
		for _, server := range s.Servers {
			if !server.Public && server.SeesClients() {
				hops = append(hops, hop{server, true})
			}
		}
		return hops
	}
	for _, server := range s.reachedBy(site.Pass()) {
		header := realIPHeader(server.Directive)
		sent := s.Nginx.Evaluate(site.Header(header).Arg(1), nginxconf.Request{Site: site.Directive}).Values
		trusts := trustsOwnHost(server.Directive)
		if trusts && sent[0] == "" && site.Pass().Name == "proxy_pass" && header != proxyProtocol {
			s.Advice.Warn(site.Pass(), "this passes a client's own "+header+" on to a server that believes it, so any client can get any address banned: add beside it",
				"proxy_set_header "+header+" $remote_addr;")
		}
		hops = append(hops, hop{server, trusts && s.endsWithAddress(site.Header(header).Arg(1), site)})
	}
	return hops
}

// endsWithAddress reports whether a header always ends with the address that nginx saw, whatever claim of the client's it passes on.
func (s *Survey) endsWithAddress(header string, site *Site) bool {
	return !slices.ContainsFunc(s.Nginx.Evaluate(header, nginxconf.Request{Site: site.Directive}).Values, func(value string) bool {
		return !strings.HasSuffix(value, "${remote_addr}") && !strings.HasSuffix(value, "${proxy_add_x_forwarded_for}")
	})
}

func (s *Server) addPorts(ports []uint16) {
	before := len(s.Ports)
	for _, port := range ports {
		if !slices.Contains(s.Ports, port) {
			s.Ports = append(s.Ports, port)
		}
	}
	if len(s.Ports) > before {
		s.passOnPorts()
	}
}

func (s *Server) passOnPorts() {
	for _, site := range s.Sites {
		for _, h := range site.hops {
			h.to.addPorts(s.Ports)
		}
	}
}

// behind lists the servers that a site's requests may reach, by how many hops away they are.
// A hop names the client only if all before it do.
func (site *Site) behind() (levels [][]hop) {
	seen := map[hop]bool{}
	for next := site.hops; ; {
		var level, further []hop
		for _, h := range next {
			if seen[h] {
				continue
			}
			seen[h] = true
			level = append(level, h)
			for _, inner := range h.to.Sites {
				for _, onward := range inner.hops {
					further = append(further, hop{onward.to, onward.namesClient && h.namesClient})
				}
			}
		}
		if level == nil {
			return levels
		}
		levels = append(levels, level)
		next = further
	}
}
