package client

import (
	"net/netip"
	"strings"
)

// Cloudflare is the ranges of Cloudflare's edge, as published at cloudflare.com/ips in November 2026.
var Cloudflare = prefixes(`
	103.21.244.0/22 103.22.200.0/22 103.31.4.0/22 104.16.0.0/13 104.24.0.0/14
	108.162.192.0/18 131.0.72.0/22 141.101.64.0/18 162.158.0.0/15 172.64.0.0/13
	173.245.48.0/20 188.114.96.0/20 190.93.240.0/20 197.234.240.0/22 198.41.128.0/17
	2400:cb00::/32 2405:8100::/32 2405:b500::/32 2606:4700::/32 2803:f800::/32
	2a06:98c0::/29 2c0f:f248::/32`)

// workers lies in Cloudflare's ranges but is a client: the address of everybody's Workers.
var workers = netip.MustParseAddr("2a06:98c0:3600::103")

var (
	loopback  = prefixes("127.0.0.0/8 ::1/128 0.0.0.0/32 ::/128")
	linkLocal = prefixes("169.254.0.0/16 fe80::/10")
	private   = prefixes("10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 fc00::/7")
)

func prefixes(list string) []netip.Prefix {
	var parsed []netip.Prefix
	for text := range strings.FieldsSeq(list) {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}
