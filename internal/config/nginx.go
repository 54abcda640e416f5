package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/survey/initfiles"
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
	warnOfLostToInit(s)
	for _, zone := range n.SharedZones {
		if slices.Contains(n.AddressZones, zone) {
			s.Mistake(s.At("address_zones"), fmt.Sprintf("the zone %s is in shared_zones too (%s): keep it in one of them", zone, s.At("shared_zones")))
		}
	}
	return n
}

// warnOfLostToInit finds the operator's keys that the file of edgeban init replaces, since it is read later.
func warnOfLostToInit(s *reader.Section) {
	if s.Own == nil {
		return
	}
	for _, own := range s.Own.Values {
		last := s.Own.Value(own.Key)
		isInits := strings.HasSuffix(last.File, initfiles.SettingsName)
		if isInits && !slices.Equal(ini.List(reader.Unquote(own.Text)), ini.List(last.Text)) {
			s.Warn(own.Position, fmt.Sprintf("%s has no effect here, since %s sets it later: move it to edgeban.local, or remove it", own.Key, last.Position))
		}
	}
}
