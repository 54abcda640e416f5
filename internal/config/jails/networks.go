package jails

import (
	"errors"
	"fmt"
	"strings"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
	"github.com/edgeban/edgeban/internal/jail"
)

// readNetworks comes after enforce is read. Shutting out a whole network takes a word in the jail itself.
func readNetworks(s *reader.Section, j *jail.Settings) {
	const byAddress, byNetwork = "address", "network"
	countBy := byAddress
	networks := jail.Networks{IPv4: 24, IPv6: 48, MinAddresses: 5}
	reader.Key(s, "count_by", &countBy, value.OneOf(byAddress, byNetwork))
	reader.Key(s, "network_prefix", &networks, func(text string) (jail.Networks, error) { return withPrefixes(networks, text) })
	reader.Key(s, "min_addresses", &networks.MinAddresses, value.Between(1, 256))
	if countBy == byAddress {
		for _, key := range []string{"network_prefix", "min_addresses"} {
			if v := s.Own.Value(key); v != nil {
				s.Warn(v.Position, key+" does nothing without count_by = network")
			}
		}
		return
	}
	j.Networks = networks
	if size := 1 << (32 - networks.IPv4); networks.MinAddresses > size {
		s.Mistake(s.At("network_prefix"), fmt.Sprintf("network_prefix: a /%d has only %d addresses, which is fewer than min_addresses", networks.IPv4, size))
	}
	if s.Own.Value("enforce") != nil || j.Enforce == banner.Observe || j.Enforce == banner.Challenge {
		return
	}
	if v := s.Defaults.Value("enforce"); v != nil {
		s.Warn(v.Position, fmt.Sprintf("[%s] counts networks, and so only challenges them: if it is to do more, set enforce in that section", j.Name))
	}
	j.Enforce = banner.Challenge
}

func withPrefixes(networks jail.Networks, text string) (_ jail.Networks, err error) {
	lengths := ini.List(strings.ReplaceAll(text, "/", " "))
	if len(lengths) < 1 || len(lengths) > 2 {
		return networks, errors.New("write the length for IPv4, and then that for IPv6, such as 24 48")
	}
	if networks.IPv4, err = value.Between(client.WidestIPv4, 31)(lengths[0]); err != nil || len(lengths) == 1 {
		return networks, err
	}
	networks.IPv6, err = value.Between(client.WidestIPv6, 127)(lengths[1])
	return networks, err
}

// warnOfIdleEnforcement speaks of a jail that runs, but whose bans cannot bite.
func warnOfIdleEnforcement(s *reader.Section, j *jail.Settings, host *Host) {
	needsRequests := j.Enforce == banner.HTTP || j.Enforce == banner.Challenge
	switch {
	case needsRequests && !host.HasGate && host.Proxy == "":
		s.Warn(s.At("enforce"), fmt.Sprintf("enforce = %s does nothing without the gate or the proxy: add gate = 127.0.0.1:8430 to [listen], and its snippet to nginx", j.Enforce))
	case j.Enforce == banner.Challenge && !j.Ports.TouchesWeb():
		s.Warn(s.At("enforce"), fmt.Sprintf("[%s] challenges, which does nothing on its ports %s: set enforce = drop", j.Name, j.Ports))
	}
	if j.CountsNetworks() && j.Networks.IPv6 >= host.Clients.IPv6Prefix && j.Networks.MinAddresses > 1 {
		s.Warn(s.At("network_prefix"), fmt.Sprintf("[%s] never bans in IPv6, since each of its networks is one client by ipv6_prefix: give network_prefix a shorter second length", j.Name))
	}
}
