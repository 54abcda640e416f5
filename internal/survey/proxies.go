package survey

import (
	"cmp"
	"net/netip"
	"slices"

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
