package client

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
)

// HostAddrs returns this host's addresses and gateways.
func HostAddrs() ([]ProtectedAddr, error) {
	var protected []ProtectedAddr
	add := func(ip net.IP, reason string) {
		if addr, valid := netip.AddrFromSlice(ip); valid {
			protected = append(protected, ProtectedAddr{addr.Unmap(), reason})
		}
	}
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("listing this host's addresses: %w", err)
	}
	for _, addr := range addrs {
		if network, isIP := addr.(*net.IPNet); isIP {
			add(network.IP, OwnAddress)
		}
	}
	// The filter on table 0 means every table, so gateways of policy routes count too.
	err = netlink.RouteListFilteredIter(netlink.FAMILY_ALL, &netlink.Route{}, netlink.RT_FILTER_TABLE, func(route netlink.Route) bool {
		add(route.Gw, Gateway)
		for _, hop := range route.MultiPath {
			add(hop.Gw, Gateway)
		}
		return true
	})
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, fmt.Errorf("listing this host's gateways: %w", err)
	}
	return protected, nil
}
