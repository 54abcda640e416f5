package config

import (
	"fmt"
	"slices"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/filter"
)

// Nginx is what the logs do not tell of nginx. edgeban init writes it.
type Nginx struct {
	// Ports are those that a ban covers unless it names its own. They include http and https.
	Ports banner.Ports
	// RefusalStatuses are those of limit_req_status and limit_conn_status.
	RefusalStatuses []int
	// Others can use up a shared zone, but not one on the client's address. Of any further zone nothing is known.
	SharedZones, AddressZones []string
	// ErrorLogs is nginx_error_log, which tells whether a refusal came from a shared zone.
	ErrorLogs []string
}

func readNginx(s *section) Nginx {
	n := Nginx{Ports: banner.WebPorts}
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
