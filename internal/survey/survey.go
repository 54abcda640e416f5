// Package survey works out what a configuration of nginx means for bans: which logs to read and how, which
// refusals are a client's own, and what only a change in nginx can mend. It knows nothing of edgeban's settings.
package survey

import (
	"slices"

	"github.com/edgeban/edgeban/internal/nginxconf"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

// A Survey is what a configuration of nginx means for edgeban.
type Survey struct {
	Nginx   *nginxconf.Config
	Servers []*Server
	Zones   []*Zone
	// Logs has every log that nginx writes. AccessLogs and ErrorLogs are the patterns to read.
	Logs                  []*Log
	AccessLogs, ErrorLogs []Pattern
	Proxies               []Proxy
	// Header is empty unless realip reads one.
	Header string
	Advice AdviceList

	patterns []string
	logs     map[logName]*Log
	formats  map[string]*Format
	chosen   Reading
}

// Read takes the output of nginx -T, and the entries of logpath that are configured already.
func Read(dump string, patterns ...string) (*Survey, error) {
	nginx, err := nginxconf.Parse(dump)
	if err != nil {
		return nil, err
	}
	s := &Survey{Nginx: nginx, patterns: patterns, logs: map[logName]*Log{}, formats: map[string]*Format{}}
	s.readProxies()
	s.readZones()
	s.readServers()
	s.readHops()
	s.findMixedLogs()
	s.chooseLogs()
	for _, server := range s.Servers {
		s.adviseOnServer(server)
	}
	return s, nil
}

// Ports lists those by which clients reach any server.
func (s *Survey) Ports() (ports []uint16) {
	for _, server := range s.Servers {
		ports = append(ports, server.Ports...)
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// UnusualRefusals has a limit for each status that edgeban would not take for a refusal.
func (s *Survey) UnusualRefusals() (limits []Limit) {
	known := slices.Clone(nginxlog.UsualRefusals)
	for site := range s.Sites {
		for _, limit := range site.Limits {
			if status := limit.Refusal.Status; status >= 400 && !slices.Contains(known, status) {
				known = append(known, status)
				limits = append(limits, limit)
			}
		}
	}
	return limits
}

// Sites yields those of all servers.
func (s *Survey) Sites(yield func(*Site) bool) {
	for _, server := range s.Servers {
		for _, site := range server.Sites {
			if !yield(site) {
				return
			}
		}
	}
}
