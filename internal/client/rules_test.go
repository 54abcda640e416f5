package client_test

import (
	"net/http"
	"net/netip"
	"testing"

	"github.com/edgeban/edgeban/internal/client"
)

var proxies = []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")}

func TestForwardedStopsAtTheFirstUntrustedOrMalformedHop(t *testing.T) {
	rules := client.NewRules(client.Policy{TrustedProxies: proxies}, nil)
	for header, want := range map[string]string{
		"192.0.2.66, 203.0.113.9":               "203.0.113.9",
		"192.0.2.66,203.0.113.9,\t198.51.100.2": "203.0.113.9",
		"junk, 203.0.113.9:4711":                "203.0.113.9",
		"[2001:DB8::1]:80":                      "2001:db8::1",
		"::ffff:203.0.113.9":                    "203.0.113.9",
		"64:ff9b::cb00:7109":                    "203.0.113.9",
		"192.0.2.66, unknown, 198.51.100.2":     "",
		"192.0.2.66,":                           "",
		"2001:db8::1%eth0":                      "",
		"198.51.100.2":                          "",
		"":                                      "",
	} {
		if addr, found := rules.Forwarded([]byte(header)); found != (want != "") || found && addr.String() != want {
			t.Errorf("%q: got %v, want %q", header, addr, want)
		}
	}
}

func TestWhoIsProtected(t *testing.T) {
	policy := client.Policy{TrustedProxies: append(proxies, client.Cloudflare...), BanPrivate: true}
	rules := client.NewRules(policy, []client.ProtectedAddr{{Addr: netip.MustParseAddr("10.0.0.1"), Reason: client.Gateway}})
	for text, want := range map[string]string{
		"::ffff:127.0.0.2": client.Loopback, "169.254.1.1": client.LinkLocal, "10.0.0.1": client.Gateway, "198.51.100.128/25": client.TrustedProxy,
		"2a06:98c0:3601::1": client.TrustedProxy,
		"10.0.0.2":          "", "198.51.0.0/16": "", "2001:db8::1": "", "2a06:98c0:3600::103": "", "2a06:98c0:3600::/64": "",
	} {
		prefix, err := client.ParsePrefix(text)
		if reason, _ := rules.Protects(prefix); err != nil || reason != want {
			t.Errorf("%s: got %q, %v; want %q", text, reason, err, want)
		}
	}
	if rules.Trusts(netip.MustParseAddr("2a06:98c0:3600::103")) {
		t.Error("anyone's Cloudflare Worker may name a client")
	}
}

func FuzzAClientCannotNameAnotherInAForwardingHeader(f *testing.F) {
	rules := client.NewRules(client.Policy{TrustedProxies: proxies, Header: "X-Forwarded-For"}, nil)
	f.Add("192.0.2.66, 198.51.100.7", "[::1]:80,")
	f.Fuzz(func(t *testing.T, forged, other string) {
		for peer, header := range map[string]http.Header{
			"203.0.113.9:1":  {"X-Forwarded-For": {forged}, "X-Real-Ip": {other}},
			"198.51.100.1:1": {"X-Forwarded-For": {other, forged + ", 203.0.113.9, 198.51.100.2"}, "X-Real-Ip": {other}},
			"127.0.0.1:1":    {"X-Forwarded-For": {forged}, "X-Real-Ip": {"203.0.113.9"}},
		} {
			if got := rules.Sender(&http.Request{RemoteAddr: peer, Header: header}); got.Addr.String() != "203.0.113.9" {
				t.Fatalf("%v from %s is read as %s", header, peer, got.Addr)
			}
		}
		if addr, found := rules.Forwarded([]byte(forged)); found && (rules.Trusts(addr) || addr != client.Canonical(addr)) {
			t.Fatalf("%q names %s", forged, addr)
		}
	})
}
