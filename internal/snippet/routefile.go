package snippet

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A route is what one server needs of the proxy.
type route struct {
	upstream string
	names    []*directive
	passed   []string
}

var hostPattern = regexp.MustCompile(`^(\*|[\w-]+)(\.[\w-]+)+$`)

// hosts leaves out the names that a match cannot spell.
func (r route) hosts() (hosts []string) {
	for _, names := range r.names {
		for _, name := range names.Args {
			if domain, both := strings.CutPrefix(name, "."); both {
				hosts = append(hosts, domain, "*"+name)
			} else if hostPattern.MatchString(name) {
				hosts = append(hosts, name)
			}
		}
	}
	return hosts
}

func (r route) settings() []string {
	settings := []string{"upstream = " + r.upstream}
	if len(r.passed) > 0 {
		settings = append(settings, "pass_headers = "+strings.Join(r.passed, " "))
	}
	return settings
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9]+`)

// writeRoutes names hosts only where the servers differ, so that otherwise a new name needs no change.
func writeRoutes(routes []route, path string) (text []string) {
	base := strings.TrimSuffix(path, "/")
	name, paths := strings.Trim(notInName.ReplaceAllString(base, "_"), "_"), base+"/* "+base+".*"
	differ := slices.ContainsFunc(routes, func(r route) bool { return !slices.Equal(r.settings(), routes[0].settings()) })
	var written []string
	for i, r := range routes {
		hosts, suffix := r.hosts(), ""
		if !differ || hosts == nil {
			hosts = []string{""}
		}
		var matches []string
		for _, host := range hosts {
			if !slices.Contains(written, host) {
				written, matches = append(written, host), append(matches, host+paths)
			}
		}
		if differ {
			suffix = "_" + strconv.Itoa(i+1)
		}
		if matches != nil {
			text = slices.Concat(text, []string{"[route " + name + suffix + "]", "match = " + matches[0]}, indented(matches[1:]), r.settings())
		}
	}
	return text
}

func indented(lines []string) (more []string) {
	for _, line := range lines {
		more = append(more, "        "+line)
	}
	return more
}
