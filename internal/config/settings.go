package config

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

// maxSocketPath is the kernel's limit for the path of a Unix socket.
const maxSocketPath = 107

// readSettings reads edgeban.conf.
func readSettings(l *loader) *Config {
	doc := &ini.Document{Comment: ini.HashComment}
	l.addLayers(doc, "edgeban")
	logs := readLogs(l, doc)
	l.refuseUnknownSections(doc, "daemon", "listen", "clients", "nginx", "redis", "alerts", "status")

	c := &Config{
		Logs:     logs,
		Nginx:    readNginx(&section{loader: l, own: doc.Section("nginx")}),
		Dir:      l.dir,
		StateDir: "/var/lib/edgeban",
		Listen:   Listen{Control: "/run/edgeban/control.sock", Metrics: "127.0.0.1:9429"},
	}
	c.Node, _ = os.Hostname() // uname cannot fail on Linux

	daemon := &section{loader: l, own: doc.Section("daemon")}
	read(daemon, "state_dir", &c.StateDir, value.Path)
	read(daemon, "node", &c.Node, parseName)
	c.History = 90 * duration.Day
	c.AttackFactor = 3
	read(daemon, "history_retention", &c.History, duration.ParseWindow)
	read(daemon, "attack_factor", &c.AttackFactor, parsePositive)
	if c.AttackFactor < 1 || c.AttackFactor > 100 {
		l.mistake(daemon.at("attack_factor"), "attack_factor: thresholds are divided by it, so write a number from 1 to 100")
	}
	daemon.refuseUnknown()

	listen := &section{loader: l, own: doc.Section("listen")}
	read(listen, "control", &c.Listen.Control, parseSocketPath)
	read(listen, "metrics", &c.Listen.Metrics, parseListener)
	read(listen, "gate", &c.Listen.Gate, parseListenerOrSocket)
	read(listen, "proxy", &c.Listen.Proxy, parseListenerOrSocket)
	c.ProxyCertificates = readCertificate(listen, "proxy_cert_file", "proxy_key_file")
	c.Listen.ProxyTLS = c.ProxyCertificates != nil
	listen.refuseUnknown()

	clients := &section{loader: l, own: doc.Section("clients")}
	read(clients, "allow_crawlers", &c.Crawlers.Domains, parseCrawlers)
	read(clients, "resolver", &c.Crawlers.Resolver, parseResolver)
	c.Clients = readClients(clients)
	c.Redis = readRedis(&section{loader: l, own: doc.Section("redis")})
	c.Alerts = readAlerts(&section{loader: l, own: doc.Section("alerts")})

	page := &section{loader: l, own: doc.Section("status")}
	read(page, "password_file", &c.Page.Password, secretFile(l, parsePassword))
	read(page, "geoip_file", &c.Page.GeoIP, value.Path)
	page.refuseUnknown()
	return c
}

func parseResolver(text string) (string, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.AddrPortFrom(addr, 53).String(), nil
	}
	if _, err := netip.ParseAddrPort(text); err != nil && text != "" {
		return "", fmt.Errorf("%q is no name server: write 127.0.0.53 or 127.0.0.1:5353", text)
	}
	return text, nil
}

func readClients(s *section) client.Policy {
	policy := client.Policy{Header: "X-Forwarded-For", IPv6Prefix: 64}
	// The proxies of all files add up, since one that a later file hid could be banned.
	for v := range s.own.All("trusted_proxies") {
		proxies, err := s.parseRanges(unquote(v.Text))
		policy.TrustedProxies = append(policy.TrustedProxies, proxies...)
		if err != nil {
			s.refuse(v, err)
		}
	}
	s.raw("trusted_proxies")
	read(s, "real_ip_header", &policy.Header, parseHeaderName)
	read(s, "allow", &policy.Allow, s.parseRanges)
	read(s, "ban_private", &policy.BanPrivate, parseBool)
	read(s, "ipv6_prefix", &policy.IPv6Prefix, func(text string) (int, error) { return between(32, 128)(strings.TrimPrefix(text, "/")) })
	s.refuseUnknown()
	policy.HeaderVariable = nginxlog.HeaderVariable(policy.Header)

	everyone := func(prefix netip.Prefix) bool { return prefix.Bits() == 0 }
	if slices.ContainsFunc(policy.TrustedProxies, everyone) {
		s.mistake(s.at("trusted_proxies"), "trusted_proxies: trusting every address lets any client name another, and bans nobody: list only your proxies")
	}
	if slices.ContainsFunc(policy.Allow, everyone) {
		s.warn(s.at("allow"), "allow covers every address of its family, so none of them is ever banned")
	}
	return policy
}

func parseSocketPath(text string) (string, error) {
	if len(text) > maxSocketPath {
		return "", fmt.Errorf("a socket's path can have at most %d bytes: choose a shorter one", maxSocketPath)
	}
	return value.Path(text)
}

func parseListenerOrSocket(text string) (string, error) {
	if path := strings.TrimPrefix(text, "unix:"); strings.HasPrefix(path, "/") {
		return parseSocketPath(path)
	}
	return parseListener(text)
}
