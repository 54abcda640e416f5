package pipeline

import (
	"slices"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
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

// Settings say what a pipeline reads, and with which jails.
type Settings struct {
	Node string
	// Jails has only those that run.
	Jails []*jail.Settings
	Nginx Nginx
	Logs  parse.Logs
	// HasGate and HasProxy say which of edgeban's own answers can be in nginx's logs.
	HasGate, HasProxy bool
	// CountsVisits is true if anybody watches for crowds.
	CountsVisits bool
	// CountsTraffic is true if anybody wants to know of all requests.
	CountsTraffic bool
	// Suspended is true while no ban is enforced.
	Suspended bool
}

// Patterns lists every log that is read.
func (s Settings) Patterns() []string {
	var patterns []string
	for _, j := range s.Jails {
		patterns = slices.Concat(patterns, j.Logs, j.Witnesses)
	}
	if len(s.Nginx.SharedZones) > 0 {
		patterns = append(patterns, s.Nginx.ErrorLogs...)
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}
