package survey

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/nginxconf"
)

// A Proxy is a range that realip trusts.
type Proxy struct {
	*nginxconf.Directive
	Prefix netip.Prefix
}

func (s *Survey) readProxies() {
	for _, d := range s.Nginx.HTTP.Within("set_real_ip_from") {
		switch prefix, err := client.ParsePrefix(d.Arg(0)); {
		case d.Arg(0) == "unix:" || d.Arg(0) == "localhost":
		case err != nil:
			s.Advice.Tip(d, "names are never resolved: add this proxy's addresses to trusted_proxies yourself")
		case prefix.Bits() <= 1:
			s.Advice.Warn(d, d.String()+" lets any client name any address, and so get it banned: list only your proxies",
				"set_real_ip_from 10.0.0.0/8;    # in its place, with the range of your load balancer")
		case !slices.ContainsFunc(s.Proxies, func(p Proxy) bool { return p.Prefix == prefix }):
			s.Proxies = append(s.Proxies, Proxy{d, prefix})
		}
		if header := realIPHeader(d.Parent); header != proxyProtocol {
			s.Header = cmp.Or(s.Header, header)
		}
	}
}

const proxyProtocol = "proxy_protocol"

func realIPHeader(block *nginxconf.Directive) string {
	return cmp.Or(block.Setting("real_ip_header").Arg(0), "X-Real-IP")
}

// trustsOwnHost reports whether realip believes a program on this machine.
func trustsOwnHost(block *nginxconf.Directive) bool {
	return slices.ContainsFunc(block.Effective("set_real_ip_from"), func(d *nginxconf.Directive) bool {
		prefix, _ := client.ParsePrefix(d.Arg(0)) // an invalid one contains nothing
		return isOwnHost(d) || prefix.Contains(netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	})
}

func isOwnHost(setRealIP *nginxconf.Directive) bool {
	prefix, _ := client.ParsePrefix(setRealIP.Arg(0))
	return setRealIP.Arg(0) == "unix:" || setRealIP.Arg(0) == "localhost" || prefix.Addr().IsLoopback()
}

// BehindProxy reports whether the server's clients may come through another machine.
func (s *Server) BehindProxy() bool {
	return slices.ContainsFunc(s.Effective("set_real_ip_from"), func(d *nginxconf.Directive) bool { return !isOwnHost(d) })
}

// adviseOnHiddenProxy speaks of a server that takes the client's address from a header, while nginx logs the peer's.
func (s *Survey) adviseOnHiddenProxy(server *Server) {
	if !server.Public {
		return
	}
	for _, site := range server.Sites {
		for _, limit := range site.Limits {
			s.adviseOnAddressHeader(limit.Zone.Directive, limit.Zone.Key(), site)
		}
		for _, header := range site.Effective("proxy_set_header") {
			if site.Pass() != nil && !s.endsWithAddress(header.Arg(1), site) {
				s.adviseOnAddressHeader(header, header.Arg(1), site)
			}
		}
	}
}

func (s *Survey) adviseOnAddressHeader(at *nginxconf.Directive, text string, site *Site) {
	variable := s.hiddenProxyHeader(text, site)
	if variable == "" || InSnippet(at) {
		return
	}
	header := strings.ReplaceAll(strings.TrimPrefix(variable, "http_"), "_", "-")
	s.Advice.Warn(at, "this takes the client's address from $"+variable+", so a proxy seems to stand in front. nginx logs that proxy's address, and a ban would hit all its clients: "+
		"add these lines to the http block, and then use $remote_addr here. Without a proxy just use $remote_addr, since any client can send that header",
		"set_real_ip_from YOUR_PROXY;", "real_ip_header "+http.CanonicalHeaderKey(header)+";")
}

// hiddenProxyHeader names the variable of a proxy's header on which a text depends, if the site has no realip.
func (s *Survey) hiddenProxyHeader(text string, site *Site) string {
	if site.Setting("set_real_ip_from") != nil {
		return ""
	}
	for _, input := range s.Nginx.Evaluate(text, nginxconf.Request{Site: site.Directive}).Inputs {
		if strings.HasPrefix(input, "http_") && addressHeaders.MatchString("$"+input) {
			return input
		}
	}
	return ""
}

// adviseOnCloudflareOnly speaks of a site that lets only Cloudflare in, although realip has put the visitor's address in its place.
func (s *Survey) adviseOnCloudflareOnly(site *Site) {
	allows := site.Effective("allow")
	i := slices.IndexFunc(allows, func(allow *nginxconf.Directive) bool { return isReplacedCloudflare(allow, site) })
	deny := site.Setting("deny")
	if i < 0 || deny.Arg(0) != "all" || deny.Parent != allows[i].Parent {
		return
	}
	entries := []string{"default 1;"}
	for _, allow := range allows {
		entries = append(entries, allow.Arg(0)+" 0;")
	}
	s.Advice.Warn(allows[i], "realip makes allow test the visitor's address and not Cloudflare's, so every visitor gets 403: "+
		"put the geo in the http block, and the if in each server, in place of these allow and deny lines",
		append(nginxconf.InBraces("geo $realip_remote_addr $not_cloudflare", entries), "if ($not_cloudflare) { return 403; }")...)
}

func isReplacedCloudflare(allow *nginxconf.Directive, site *Site) bool {
	allowed, _ := client.ParsePrefix(allow.Arg(0)) // "all" is none of Cloudflare's
	return slices.Contains(client.Cloudflare, allowed) && slices.ContainsFunc(site.Effective("set_real_ip_from"), func(d *nginxconf.Directive) bool {
		trusted, _ := client.ParsePrefix(d.Arg(0))
		return trusted.Overlaps(allowed)
	})
}
