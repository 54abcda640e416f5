package config

import (
	"fmt"
	"slices"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/ini/value"
	"github.com/edgeban/edgeban/internal/pipeline"
)

func readNginx(s *reader.Section) pipeline.Nginx {
	n := pipeline.Nginx{Ports: banner.WebPorts}
	reader.Key(s, "ports", &n.Ports, func(text string) (banner.Ports, error) {
		return banner.ParsePorts(string(banner.WebPorts) + "," + text)
	})
	reader.Key(s, "refusal_status", &n.RefusalStatuses, filter.ParseStatuses)
	reader.Key(s, "shared_zones", &n.SharedZones, value.ListOf(value.Text))
	reader.Key(s, "address_zones", &n.AddressZones, value.ListOf(value.Text))
	s.RefuseUnknown()
	for _, zone := range n.SharedZones {
		if slices.Contains(n.AddressZones, zone) {
			s.Mistake(s.At("address_zones"), fmt.Sprintf("the zone %s is in shared_zones too (%s): keep it in one of them", zone, s.At("shared_zones")))
		}
	}
	return n
}
