package limits

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/guard/zone"
	"github.com/edgeban/edgeban/internal/ini/value"
)

// Zones are those of limit.d, for routes and rules to name.
type Zones struct {
	sections []reader.NamedSection
	// These go by names in lower case.
	settings map[string]zone.Settings
	used     map[string]bool
}

func readZones(sections []reader.NamedSection) Zones {
	zones := Zones{sections, map[string]zone.Settings{}, map[string]bool{}}
	for _, s := range sections {
		zones.settings[strings.ToLower(s.Name)] = readZone(s)
	}
	return zones
}

func readZone(s reader.NamedSection) zone.Settings {
	z := zone.Settings{Name: s.Name, Key: "ip"}
	shared := true
	before := len(s.Mistakes)
	reader.Key(s.Section, "key", &z.Key, parseKey)
	reader.Key(s.Section, "rate", &z.Rate, zone.ParseRate)
	reader.Key(s.Section, "burst", &z.Burst, value.Between(0, 1e9))
	reader.Key(s.Section, "delay", &z.Delay, parseDelay)
	reader.Key(s.Section, "algorithm", &z.Algorithm, value.OneOf(zone.TokenBucket, zone.FixedWindow, zone.SlidingLog, zone.SlidingCounter))
	reader.Key(s.Section, "connections", &z.Connections, value.Between(0, 1e9))
	reader.Key(s.Section, "bandwidth", &z.Bandwidth, parseSize)
	reader.Key(s.Section, "bandwidth_after", &z.BandwidthAfter, parseSize)
	reader.Key(s.Section, "dry_run", &z.DryRun, value.Bool)
	reader.Key(s.Section, "shared", &shared, value.Bool)
	reader.Key(s.Section, "sync", &z.Sync, duration.Parse)
	z.Local = !shared
	s.RefuseUnknown()
	if err := z.Validate(); err != nil && len(s.Mistakes) == before {
		s.Mistake(s.Own.Position, fmt.Sprintf("[%s]: %v", s.Own.Name, err))
	}
	return z
}

// Use finds a zone by its name.
func (zones Zones) Use(name string) (zone.Settings, error) {
	z, known := zones.settings[strings.ToLower(name)]
	zones.used[strings.ToLower(name)] = true
	if !known {
		return z, fmt.Errorf("there is no [zone %s]: %s", name, value.Suggest(name, slices.Collect(maps.Keys(zones.settings))))
	}
	return z, nil
}

// WarnOfUnused comes after all uses.
func (zones Zones) WarnOfUnused() {
	for _, s := range zones.sections {
		if !zones.used[strings.ToLower(s.Name)] {
			s.Warn(s.Own.Position, fmt.Sprintf("[%s] limits nothing: add it to the zones of a route or a rule", s.Own.Name))
		}
	}
}
