package snippet

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/edgeban/edgeban/internal/nginxconf"
)

// everyHost is what a match has in place of a host to take all that no other names.
const everyHost = ""

// A routeSection is what one server needs of the proxy.
type routeSection struct {
	server   *directive
	upstream string
	// blocks are those whose requests it takes.
	blocks []*directive
	hosts  []string
	// takesOthers is true if the server also gets names that are not in hosts.
	takesOthers bool
}

func newRoute(server *directive, upstream string, isDefault bool) routeSection {
	hosts, hasOthers := namesOf(server)
	return routeSection{server: server, upstream: upstream, hosts: hosts, takesOthers: hasOthers || isDefault}
}

var hostPattern = regexp.MustCompile(`^(localhost|(\*|[\w-]+)(\.[\w-]+)+)$`)

// namesOf spells a server's names as a match does. It cannot spell a regular expression, or www.example.*.
func namesOf(server *directive) (hosts []string, hasOthers bool) {
	for _, names := range server.Own("server_name") {
		for _, name := range names.Args {
			name = strings.ToLower(name)
			switch {
			case name == "_" || name == "":
			case strings.HasPrefix(name, "."):
				hosts = append(hosts, name[1:], "*"+name)
			case hostPattern.MatchString(name):
				hosts = append(hosts, name)
			default:
				hasOthers = true
			}
		}
	}
	return hosts, hasOthers
}

// passed lists the headers for pass_headers.
func (r routeSection) passed() (names []string) {
	for _, block := range r.blocks {
		names = append(names, droppedByProxy(passingBlock(block).Effective("proxy_set_header"))...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (r routeSection) settings() string {
	settings := "upstream = " + r.upstream
	if passed := r.passed(); passed != nil {
		settings += "\npass_headers = " + strings.Join(passed, " ")
	}
	return settings
}

// hidesUpstream is true if the edits take the proxy_pass away, after which only a host in the match shows that the route is meant.
func (r routeSection) hidesUpstream() bool {
	return !slices.ContainsFunc(r.blocks, func(block *directive) bool {
		modifier, _ := block.Pattern()
		return modifier != nginxconf.Exact
	})
}

func alike(routes []routeSection) bool {
	return !slices.ContainsFunc(routes, func(r routeSection) bool { return r.settings() != routes[0].settings() })
}

// assignHosts names hosts only where the servers differ, so that otherwise a new name needs no change.
// No request may reach another server's application, so a server that cannot be told apart gets no route.
func assignHosts(routes []routeSection) (matched, unmatched []routeSection) {
	allAlike := alike(routes) && (len(routes) == 1 || !slices.ContainsFunc(routes, routeSection.hidesUpstream))
	othersAlike := alike(slices.DeleteFunc(slices.Clone(routes), func(r routeSection) bool { return !r.takesOthers }))
	settingsOf := map[string]string{}
	for _, r := range routes {
		if allAlike {
			r.hosts = []string{everyHost}
		} else if r.takesOthers && othersAlike {
			r.hosts = append(r.hosts, everyHost)
		}
		settings := r.settings()
		isTaken := func(host string) bool { return settingsOf[host] != "" }
		isAnothers := func(host string) bool { return isTaken(host) && settingsOf[host] != settings }
		if r.hosts == nil || slices.ContainsFunc(r.hosts, isAnothers) {
			unmatched = append(unmatched, r)
			continue
		}
		r.hosts = slices.DeleteFunc(r.hosts, isTaken)
		for _, host := range r.hosts {
			settingsOf[host] = settings
		}
		matched = append(matched, r)
	}
	return matched, unmatched
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9]+`)

func writeRoutes(routes []routeSection, path string) (text []string) {
	base := strings.TrimSuffix(path, "/")
	routes = slices.DeleteFunc(slices.Clone(routes), func(r routeSection) bool { return len(r.hosts) == 0 })
	for i, r := range routes {
		name := strings.Trim(notInName.ReplaceAllString(base, "_"), "_")
		if len(routes) > 1 {
			name += "_" + strconv.Itoa(i+1)
		}
		text = append(text, "[route "+name+"]")
		lead := "match = "
		for _, host := range r.hosts {
			text = append(text, lead+host+base+"/* "+base+".*")
			lead = "        "
		}
		text = append(text, strings.Split(r.settings(), "\n")...)
	}
	return text
}
