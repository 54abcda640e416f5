package config

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/config/limits"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/crawler"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

// maxSocketPath is the kernel's limit for the path of a Unix socket.
const maxSocketPath = 107

// readSettings reads edgeban.conf.
func readSettings(l *reader.Loader) *Config {
	doc := &ini.Document{Comment: ini.HashComment}
	l.AddLayers(doc, "edgeban")
	logs := readLogs(l, doc)
	l.RefuseUnknownSections(doc, "daemon", "listen", "clients", "nginx", "redis", "alerts", "status", "page", "geo", "crowd", "pass")

	c := &Config{
		Logs:     logs,
		Nginx:    readNginx(&reader.Section{Loader: l, Own: doc.Section("nginx")}),
		Dir:      l.Dir,
		StateDir: "/var/lib/edgeban",
		Listen:   Listen{Control: "/run/edgeban/control.sock", Metrics: "127.0.0.1:9429"},
	}
	c.Node, _ = os.Hostname() // uname cannot fail on Linux

	daemon := &reader.Section{Loader: l, Own: doc.Section("daemon")}
	reader.Key(daemon, "state_dir", &c.StateDir, value.Path)
	reader.Key(daemon, "node", &c.Node, value.Name)
	c.History = 90 * duration.Day
	c.AttackFactor = 3
	reader.Key(daemon, "history_retention", &c.History, duration.ParseWindow)
	reader.Key(daemon, "attack_factor", &c.AttackFactor, value.Positive)
	if c.AttackFactor < 1 || c.AttackFactor > 100 {
		l.Mistake(daemon.At("attack_factor"), "attack_factor: thresholds are divided by it, so write a number from 1 to 100")
	}
	reader.Key(daemon, "run_actions", &c.RunActions, value.Bool)
	c.CountsTraffic = true
	reader.Key(daemon, "count_traffic", &c.CountsTraffic, value.Bool)
	daemon.RefuseUnknown()

	listen := &reader.Section{Loader: l, Own: doc.Section("listen")}
	reader.Key(listen, "control", &c.Listen.Control, parseSocketPath)
	reader.Key(listen, "metrics", &c.Listen.Metrics, parseListener)
	reader.Key(listen, "gate", &c.Listen.Gate, parseListenerOrSocket)
	reader.Key(listen, "proxy", &c.Listen.Proxy, parseListenerOrSocket)
	c.Listen.Markers = readMarkers(listen, c.Listen)
	c.ProxyCertificates = readCertificate(listen, "proxy_cert_file", "proxy_key_file")
	c.Listen.ProxyTLS = c.ProxyCertificates != nil
	reader.Key(listen, "syslog_senders", &c.SyslogSenders, l.Ranges)
	listen.RefuseUnknown()

	clients := &reader.Section{Loader: l, Own: doc.Section("clients")}
	reader.Key(clients, "allow_crawlers", &c.Crawlers.Domains, parseCrawlers)
	reader.Key(clients, "resolver", &c.Crawlers.Resolver, parseResolver)
	c.Clients = readClients(clients)
	c.Redis = readRedis(&reader.Section{Loader: l, Own: doc.Section("redis")})
	c.Alerts = readAlerts(&reader.Section{Loader: l, Own: doc.Section("alerts")})

	c.Geo = readGeo(&reader.Section{Loader: l, Own: doc.Section("geo")})
	c.Crowd = readCrowd(&reader.Section{Loader: l, Own: doc.Section("crowd")})
	c.hasCrowdSection = doc.Section("crowd") != nil
	c.Rules.Pass = readPass(&reader.Section{Loader: l, Own: doc.Section("pass")})

	c.Status.GeoIP = c.Geo.CountryFile
	if dir, err := filepath.Abs(l.Dir); err == nil && dir != DefaultDir {
		c.Status.ConfigDir = dir
	}
	status := &reader.Section{Loader: l, Own: doc.Section("status")}
	reader.Key(status, "password_file", &c.Status.Password, reader.SecretFile(l, reader.Password))
	reader.Key(status, "geoip_file", &c.Status.GeoIP, value.Path)
	status.RefuseUnknown()

	page := &reader.Section{Loader: l, Own: doc.Section("page")}
	c.Page = limits.ReadPage(page)
	page.RefuseUnknown()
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

func readClients(s *reader.Section) client.Policy {
	policy := client.Policy{Header: "X-Forwarded-For", IPv6Prefix: 64}
	// The proxies of all files add up, since one that a later file hid could be banned.
	for v := range s.Own.All("trusted_proxies") {
		proxies, err := s.Ranges(reader.Unquote(v.Text))
		policy.TrustedProxies = append(policy.TrustedProxies, proxies...)
		if err != nil {
			s.Refuse(v, err)
		}
	}
	s.Raw("trusted_proxies")
	reader.Key(s, "real_ip_header", &policy.Header, value.HeaderName)
	reader.Key(s, "allow", &policy.Allow, s.Ranges)
	reader.Key(s, "ban_private", &policy.BanPrivate, value.Bool)
	reader.Key(s, "ipv6_prefix", &policy.IPv6Prefix, func(text string) (int, error) { return value.Between(32, 128)(strings.TrimPrefix(text, "/")) })
	s.RefuseUnknown()
	policy.HeaderVariable = nginxlog.HeaderVariable(policy.Header)

	everyone := func(prefix netip.Prefix) bool { return prefix.Bits() == 0 }
	if slices.ContainsFunc(policy.TrustedProxies, everyone) {
		s.Mistake(s.At("trusted_proxies"), "trusted_proxies: trusting every address lets any client name another, and bans nobody: list only your proxies")
	}
	if slices.ContainsFunc(policy.Allow, everyone) {
		s.Warn(s.At("allow"), "allow covers every address of its family, so none of them is ever banned")
	}
	warnOfVast(s, "allow", policy.Allow)
	warnOfVast(s, "trusted_proxies", policy.TrustedProxies)
	return policy
}

// warnOfVast finds a prefix that has lost a digit, as /2 for /32.
func warnOfVast(s *reader.Section, key string, prefixes []netip.Prefix) {
	for _, prefix := range prefixes {
		const widestIPv4, widestIPv6 = 8, 16
		isVast := prefix.Bits() < widestIPv4 || prefix.Addr().Is6() && prefix.Bits() < widestIPv6
		isLocal := prefix.Addr().Is6() && (prefix.Addr().IsPrivate() || prefix.Addr().IsLinkLocalUnicast())
		if isVast && !isLocal && prefix.Bits() > 0 {
			s.Warn(s.At(key), fmt.Sprintf("%s covers %s, a large part of the internet, which is then never banned: check the number after the slash", key, prefix))
		}
	}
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

// parseListener takes host:port, or nothing or "off" for no listener.
func parseListener(text string) (string, error) {
	if text == "" || strings.EqualFold(text, "off") {
		return "", nil
	}
	_, port, err := net.SplitHostPort(text)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return "", fmt.Errorf("%q is no address to listen on: write 127.0.0.1:9429, [::1]:9429 or off", text)
	}
	return text, nil
}

var domainPattern = regexp.MustCompile(`^[a-z0-9-]+(\.[a-z0-9-]+)+$`)

// parseCrawlers takes search engines by name, domains, or true for all the engines.
func parseCrawlers(text string) (domains []string, err error) {
	if all, err := value.Bool(text); err == nil {
		for _, engine := range crawler.Engines {
			if all {
				domains = append(domains, engine...)
			}
		}
		return domains, nil
	}
	for _, item := range ini.List(strings.ToLower(text)) {
		if engine := crawler.Engines[strings.TrimSuffix(item, "bot")]; engine != nil {
			domains = append(domains, engine...)
		} else if domain := strings.Trim(item, "*."); domainPattern.MatchString(domain) {
			domains = append(domains, domain)
		} else {
			return nil, fmt.Errorf("%q is no search engine or domain: write true, or some of google, bing, apple, yandex, baidu and crawl.example.com", item)
		}
	}
	return domains, nil
}
