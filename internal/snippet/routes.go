package snippet

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/nginxconf"
	"github.com/edgeban/edgeban/internal/proxy"
	"github.com/edgeban/edgeban/internal/survey"
)

// Compare finds where what nginx sends to the gate and the proxy does not fit edgeban's configuration.
func Compare(s *survey.Survey, cfg *config.Config, advice *survey.AdviceList) {
	c := comparison{nginx: s.Nginx, routes: cfg.Routes, advice: advice}
	for _, r := range cfg.Routes {
		c.matchers = append(c.matchers, r.Settings)
	}
	var uses []routeUse
	for _, server := range s.Servers {
		if gate := Gate(server); gate != nil {
			c.compareListener(gate, survey.GateUpstream, "gate", cfg.Listen.Gate, "so banned clients are served")
		}
		for _, location := range server.Within("location") {
			if !survey.PassesToProxy(location) {
				continue
			}
			c.compareListener(location, survey.ProxyUpstream, "proxy", cfg.Listen.Proxy, "so this answers 502")
			if len(cfg.Routes) > 0 {
				uses = append(uses, c.findRoutes(location)...)
			}
		}
	}
	compareRules(s, cfg, advice)
	usages := c.summarize(uses)
	for _, u := range uses {
		c.compareHeaders(u)
		c.compareUpstream(u, usages[u.route])
		c.compareTrust(u)
	}
}

// A routeUse is a path that a location sends to a route, which is given by its index.
type routeUse struct {
	location *directive
	path     string
	route    int
	// namesHost is true if the route does not take the path from every host.
	namesHost bool
}

type comparison struct {
	nginx    *nginxconf.Config
	routes   []proxy.Route
	matchers []route.Settings
	advice   *survey.AdviceList
}

func (c comparison) compareListener(at *directive, upstream, key, listener, effect string) {
	targets := nginxconf.Resolve(nginxconf.Target{Name: upstream}, at)
	if strings.HasPrefix(listener, "/") {
		listener = "unix:" + listener
	}
	listens := listener != "" && slices.ContainsFunc(targets, nginxconf.ParseAddress(listener, 0).Takes)
	if len(targets) > 0 && targets[0].IsLocal() && !listens {
		c.advice.Warn(at, fmt.Sprintf("nginx looks for the %s at %s, where edgeban does not listen, %s", key, targets[0], effect),
			fmt.Sprintf("%s = %s    # in [listen] of edgeban.conf", key, targets[0]))
	}
}

var wordPattern = regexp.MustCompile(`/?[\w./-]*\w`)

// pathsOf lists paths that a location takes: of those given, and of those that the server's locations suggest.
func pathsOf(location *directive, paths []string) []string {
	server := location.Server()
	paths = slices.Clone(paths)
	for _, other := range server.Within("location") {
		switch modifier, pattern := other.Pattern(); {
		case modifier.IsPrefix():
			paths = append(paths, pattern, pattern+"x")
		case modifier == nginxconf.Exact:
			paths = append(paths, pattern)
		case other == location:
			for _, word := range wordPattern.FindAllString(pattern, -1) {
				paths = append(paths, "/"+strings.TrimPrefix(word, "/"))
			}
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return passingBlock(server.Locate(path, nil)) != location })
}

func (c comparison) matchedPaths() (paths []string) {
	for _, r := range c.routes {
		for _, match := range r.Match {
			for word := range strings.FieldsSeq(string(match)) {
				if _, path, found := strings.Cut(strings.TrimSuffix(word, ","), "/"); found {
					paths = append(paths, "/"+strings.ReplaceAll(path, "*", "x"))
				}
			}
		}
	}
	return paths
}

// anyHost stands for the names that a server takes without listing them.
const anyHost = "any-host"

// hostsOf has an example for each of a server's names.
func hostsOf(server *directive) []string {
	hosts, hasOthers := namesOf(server)
	for i, host := range hosts {
		hosts[i] = strings.ReplaceAll(host, "*", "x")
	}
	if hosts == nil || hasOthers {
		return append(hosts, anyHost)
	}
	return hosts
}

// findRoutes warns of the requests that no route takes.
func (c comparison) findRoutes(location *directive) (uses []routeUse) {
	paths := pathsOf(location, c.matchedPaths())
	// The snippet takes both /login and /otp, and a site need not have both.
	if isSnippetsOwn(location) {
		paths = slices.DeleteFunc(paths, func(path string) bool {
			return path == "/otp" || path == "/login" && !slices.Contains(c.matchedPaths(), path)
		})
	}
	var unrouted []string
	for _, host := range hostsOf(location.Server()) {
		for _, path := range paths {
			for _, method := range []string{http.MethodGet, http.MethodPost} {
				if i := route.Find(c.matchers, method, host, path); i < 0 {
					unrouted = append(unrouted, method+" "+strings.TrimPrefix(host, anyHost)+path)
				} else {
					namesHost := route.Find(c.matchers, method, anyHost, path) != i
					uses = append(uses, routeUse{location, path, i, namesHost})
				}
			}
		}
	}
	if unrouted != nil {
		c.advice.Warn(location, "nginx sends requests such as "+unrouted[0]+" to the proxy, which has no route for them and answers 404: "+
			"add that to the match of a route, or add a [route default]")
	}
	return uses
}

func (c comparison) compareHeaders(u routeUse) {
	location, r := u.location, c.routes[u.route]
	passed := strings.Fields(r.Upstream.PassHeaders)
	for _, name := range droppedByProxy(location.Own("proxy_set_header")) {
		if !slices.Contains(passed, name) {
			c.advice.Warn(location, fmt.Sprintf("the proxy drops the %s that this location sets: add to [route %s]", name, r.Name), "pass_headers = "+name)
		}
	}
	for _, name := range passed {
		if location.Header(name) == nil {
			c.advice.Warn(location, fmt.Sprintf("[route %s] passes %s on, but this location does not set it, so any client can: add to the location", r.Name, name),
				"proxy_set_header "+name+` "";`)
		}
	}
}

// A routeSummary is what all the uses of a route show together.
type routeSummary struct {
	first *directive
	// isShared is true if several servers use it, and isClaimed if one of them has its upstream as an application.
	isShared, isClaimed bool
}

// summarize goes by the index of a route.
func (c comparison) summarize(uses []routeUse) []routeSummary {
	usages := make([]routeSummary, len(c.routes))
	for _, u := range uses {
		all, server := &usages[u.route], u.location.Server()
		all.first = cmp.Or(all.first, server)
		all.isShared = all.isShared || server != all.first
		all.isClaimed = all.isClaimed || c.knowsUpstream(u)
	}
	return usages
}

func (c comparison) compareUpstream(u routeUse, all routeSummary) {
	server := u.location.Server()
	owner := ownerOf(server, u.path)
	pass := passOf(owner)
	if pass == nil {
		if all.isClaimed && !u.namesHost && !c.knowsUpstream(u) {
			c.advice.Warn(u.location, fmt.Sprintf("the proxy sends the requests of %s, passwords and all, to %s, which is another server's application: "+
				"put its host in the match of the route that is meant", survey.Label(server), c.destinationOf(u)))
		}
		return
	}
	// A login may well be an application of its own, so a route is believed where it cannot be meant for another server.
	isMeant := u.namesHost || !all.isShared && server.Locate(u.path, nil).Parent != owner
	if isMeant && !isSnippetsOwn(u.location) {
		return
	}
	if !c.leadsToUpstream(pass, u) {
		c.advice.Warn(u.location, fmt.Sprintf("%s has its application at %s, but the proxy sends its requests, passwords and all, to %s: "+
			"give it routes of its own, with its host in match", survey.Label(server), pass.Arg(0), c.destinationOf(u)))
	}
}

// destinationOf is the address of the route's upstream.
func (c comparison) destinationOf(u routeUse) nginxconf.Address {
	return nginxconf.Resolve(nginxconf.ParseTarget(c.routes[u.route].Upstream.URL), nil)[0]
}

func (c comparison) leadsToUpstream(pass *directive, u routeUse) bool {
	return pass.Name == "proxy_pass" && slices.Contains(c.nginx.Targets(pass), c.destinationOf(u))
}

// knowsUpstream reports whether the server itself passes any requests to the route's upstream.
func (c comparison) knowsUpstream(u routeUse) bool {
	return slices.ContainsFunc(u.location.Server().Within("proxy_pass"), func(pass *directive) bool { return c.leadsToUpstream(pass, u) })
}

// compareTrust speaks of certificates, which nginx by default does not verify.
func (c comparison) compareTrust(u routeUse) {
	r := c.routes[u.route]
	nginxVerifies := u.location.Setting("proxy_ssl_verify").IsOn()
	if nginxconf.ParseTarget(r.Upstream.URL).Scheme == "https" && r.Upstream.Authorities == "" && !nginxVerifies {
		c.advice.Warn(u.location, fmt.Sprintf("unlike nginx, the proxy verifies the certificate of %s, and answers 502 if it is self-signed or for another name: say in [route %s] whom to trust",
			r.Upstream.URL, r.Name), "upstream_ca_file = /path/to/its/certificate.pem    # or the system's bundle")
	}
}
