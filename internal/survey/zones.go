package survey

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/edgeban/edgeban/internal/nginxconf"
)

// The two kinds of limit. The names of their other directives begin with these.
const (
	limitRequests    = "limit_req"
	limitConnections = "limit_conn"
)

// A Zone is a limit_req_zone or a limit_conn_zone.
type Zone struct {
	*nginxconf.Directive
	Name string
	// Shared is true if one client can use up what another needs.
	Shared bool
	// Opaque is true of a shared zone whose key could not be followed, so that the operator may know better.
	Opaque bool
	// Used is true if it can refuse anything.
	Used bool
}

// A Limit is a limit_req or limit_conn that holds for a site.
type Limit struct {
	*nginxconf.Directive
	Zone *Zone
	// Refusal is how its refusals show in the access logs, and ErrorLine in the error logs.
	Refusal, ErrorLine Event
	dryRun             bool
	// selective is true if a header decides whom it applies to, as with a limit for crawlers.
	selective bool
}

func (s *Survey) readZones() {
	for _, d := range slices.Concat(s.Nginx.HTTP.Own("limit_req_zone"), s.Nginx.HTTP.Own("limit_conn_zone")) {
		name, _, _ := strings.Cut(d.Option("zone"), ":")
		s.Zones = append(s.Zones, &Zone{Directive: d, Name: name})
	}
}

// Zone is nil if nginx has none of that name.
func (s *Survey) Zone(name string) *Zone {
	if i := slices.IndexFunc(s.Zones, func(z *Zone) bool { return z.Name == name }); i >= 0 {
		return s.Zones[i]
	}
	return nil
}

// Key is the argument that is no option.
func (z *Zone) Key() string {
	for _, arg := range z.Args {
		if !strings.HasPrefix(arg, "zone=") && !strings.HasPrefix(arg, "rate=") {
			return arg
		}
	}
	return ""
}

func (s *Survey) readLimits(site *Site) {
	for _, kind := range []string{limitRequests, limitConnections} {
		for _, d := range site.Effective(kind) {
			zone := s.Zone(cmp.Or(d.Option("zone"), d.Arg(0)))
			if zone == nil {
				continue
			}
			keys := s.Nginx.Evaluate(zone.Key(), nginxconf.Request{Site: site.Directive})
			if slices.Equal(keys.Values, []string{""}) { // nginx counts no request with an empty key
				continue
			}
			zone.classify(keys.Values, site)
			status, _ := strconv.Atoi(cmp.Or(site.Setting(kind+"_status").Arg(0), "503"))
			site.Limits = append(site.Limits, Limit{
				Directive: d,
				Zone:      zone,
				Refusal:   s.refusal(site, status),
				ErrorLine: s.errorLine(site, cmp.Or(site.Setting(kind+"_log_level").Arg(0), "error")),
				dryRun:    site.Setting(kind + "_dry_run").IsOn(),
				selective: keys.Values[0] == "" && slices.ContainsFunc(keys.Inputs, isClientText),
			})
		}
	}
}

// classify takes the keys that a zone has in a site.
// A header is no address, even behind a CDN: whoever reaches nginx directly can send any.
func (z *Zone) classify(keys []string, site *Site) {
	addresses := []string{"${binary_remote_addr}", "${remote_addr}"}
	if realIPHeader(site.Directive) == proxyProtocol {
		addresses = append(addresses, "${proxy_protocol_addr}")
	}
	z.Used = true
	for _, key := range keys {
		if key != "" && !slices.ContainsFunc(addresses, func(address string) bool { return strings.Contains(key, address) }) {
			z.Opaque = isOpaque(key) && (z.Opaque || !z.Shared)
			z.Shared = true
		}
	}
}

// isOpaque is true of a key with a variable that is none of the usual ones, such as a capture or one that Lua sets.
func isOpaque(key string) bool {
	return slices.ContainsFunc(nginxconf.VariablePattern.FindAllString(key, -1), func(reference string) bool {
		name := strings.Trim(reference, "${}")
		usual := strings.HasPrefix(name, "server_") || slices.Contains([]string{"host", "uri", "request_uri", "realip_remote_addr"}, name)
		return !usual && !isClientText(name)
	})
}

func isClientText(variable string) bool {
	prefix, _, _ := strings.Cut(variable, "_")
	return slices.Contains([]string{"http", "cookie", "arg", "args", "query"}, prefix) || variable == "remote_user"
}

// allowance is in requests a minute, or in connections.
func (l Limit) allowance() int {
	if l.Name == limitConnections {
		n, _ := strconv.Atoi(l.Arg(1))
		return n
	}
	count, unit, _ := strings.Cut(l.Zone.Option("rate"), "r/")
	n, _ := strconv.Atoi(count)
	if unit == "m" {
		return n
	}
	return 60 * n
}

// refusesBefore reports whether a flood from one address meets this limit, and not the other.
// A request that one zone refuses is not counted in the others, so only the tightest fills up.
func (l Limit) refusesBefore(other Limit) bool {
	if l.selective != other.selective {
		return other.selective
	}
	burst, _ := strconv.Atoi(l.Option("burst"))
	otherBurst, _ := strconv.Atoi(other.Option("burst"))
	return l.Name == other.Name && cmp.Or(cmp.Compare(l.allowance(), other.allowance()), cmp.Compare(burst, otherBurst)) < 0
}
