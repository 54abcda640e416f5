package config

import (
	"fmt"
	"slices"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/pipeline"
)

func readNginx(s *section) pipeline.Nginx {
	n := pipeline.Nginx{Ports: banner.WebPorts}
	read(s, "ports", &n.Ports, func(text string) (banner.Ports, error) {
		return banner.ParsePorts(string(banner.WebPorts) + "," + text)
	})
	read(s, "refusal_status", &n.RefusalStatuses, filter.ParseStatuses)
	read(s, "shared_zones", &n.SharedZones, listOf(parseText))
	read(s, "address_zones", &n.AddressZones, listOf(parseText))
	s.refuseUnknown()
	for _, zone := range n.SharedZones {
		if slices.Contains(n.AddressZones, zone) {
			s.mistake(s.at("address_zones"), fmt.Sprintf("the zone %s is in shared_zones too (%s): keep it in one of them", zone, s.at("shared_zones")))
		}
	}
	return n
}
