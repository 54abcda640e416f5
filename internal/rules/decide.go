package rules

import (
	"bytes"
	"net/http"
	"net/netip"
	"slices"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/crawler"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/limiter/pathmatch"
)

// A decision is what the rules and the bans say of a request, before anything is counted or looked up.
type decision struct {
	// rule is the first that matches and is no dry run, or nil. dryRuns are those that match before it.
	rule    *rule
	dryRuns []*rule
	// needsPass is true if a challenge is due. mayBeEngine is then true of a client who is spared if its claim to be one holds.
	needsPass, mayBeEngine bool
}

func (d decision) refuses() bool {
	return d.rule != nil && d.rule.Action.Refuses()
}

func (d decision) zones() []guard.Guard {
	if d.rule == nil {
		return nil
	}
	return d.rule.zones
}

func (d decision) harshness() int {
	switch {
	case d.refuses():
		return 3
	case d.needsPass:
		return 2
	case d.zones() != nil:
		return 1
	}
	return 0
}

// decide takes the harsher reading of a path that an application may resolve or not, such as /admin/../robots.txt.
func (s *ruleset) decide(r *guard.Request, clients *client.Rules) decision {
	target := []byte(r.HTTP.RequestURI)
	request := fields{
		host: []byte(guard.NormalHost(r.HTTP.Host)), method: []byte(r.HTTP.Method), userAgent: []byte(r.HTTP.UserAgent()),
		path: pathmatch.AppendNormal(make([]byte, 0, len(target)+1), target),
	}
	d := s.decideOn(&request, r.Client, clients)
	if unresolved := pathmatch.AppendUnresolved(make([]byte, 0, 256), target); !bytes.Equal(unresolved, request.path) {
		request.path = bytes.Clone(unresolved)
		if other := s.decideOn(&request, r.Client, clients); other.harshness() > d.harshness() {
			return other
		}
	}
	return d
}

func (s *ruleset) decideOn(request *fields, who guard.Client, clients *client.Rules) (d decision) {
	for i := range s.rules {
		r := &s.rules[i]
		if !r.inForce || !r.takesAddress(who.Addr, clients) || !r.takesRequest(request) {
			continue
		}
		if !r.DryRun {
			d.rule = r
			break
		}
		d.dryRuns = append(d.dryRuns, r)
	}
	byRule := d.rule != nil && d.rule.challenges(request)
	byBan := who.Challenged && !request.hasOpenPath() && !request.isPreflight()
	d.needsPass = !d.refuses() && (byRule || byBan)
	isNamed := byRule && d.rule.names(UserAgent, request)
	d.mayBeEngine = d.needsPass && !isNamed && claimsToCrawl(request.userAgent)
	return d
}

var claimsToCrawl, _ = filter.Accepts(string(UserAgent), crawler.Claims, false) // words have no errors

// hasOpenPath is true of the paths that are there for programs.
func (f *fields) hasOpenPath() bool {
	return string(f.path) == "/robots.txt" || bytes.HasPrefix(f.path, []byte("/.well-known/"))
}

// isPreflight is true of the requests to which a browser adds no cookie.
func (f *fields) isPreflight() bool { return string(f.method) == http.MethodOptions }

func (r *rule) challenges(request *fields) bool {
	isSpared := request.hasOpenPath() && !r.names(Path, request) || request.isPreflight() && !r.names(Method, request)
	return r.Action == Challenge && !isSpared
}

func (r *rule) takesAddress(addr netip.Addr, clients *client.Rules) bool {
	if slices.ContainsFunc(r.addressTests, func(t addressTest) bool { return !t.holds(addr) }) {
		return false
	}
	if !r.sparesProtected {
		return true
	}
	_, protected := clients.Protects(client.Single(addr))
	return !protected
}

func (r *rule) takesRequest(request *fields) bool {
	for i := range r.Request {
		if !r.Request[i].holds(request) {
			return false
		}
	}
	return true
}

// names reports whether the rule speaks of just this search engine, open path or method, as Mozilla* and /* do not.
func (r *rule) names(field Field, request *fields) bool {
	return slices.ContainsFunc(r.Request, func(c RequestCondition) bool {
		return c.Field == field && c.names != nil && c.names(request.get(field))
	})
}
