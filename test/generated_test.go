package test

import (
	"flag"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/edgeban/edgeban/test/lab"
	"github.com/edgeban/edgeban/test/sites"
)

var siteCount = flag.Uint64("sites", 36, "how many generated configurations of nginx to try")

func TestGeneratedSites(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	outcomes := map[string]int{}
	t.Cleanup(func() {
		for _, outcome := range slices.Sorted(maps.Keys(outcomes)) {
			t.Logf("%4d %s", outcomes[outcome], outcome)
		}
	})
	for seed := range *siteCount {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			trial := newSiteTrial(t, sites.Generate(seed))
			before := trial.answers()
			trial.setUpEdgeban()
			answers := trial.compareAnswers(before)
			flood := trial.flood()
			trial.sparesBystanders()
			if strings.Contains(flood, "warned") && len(trial.Banned()) > 0 {
				flood += ", but banned in the end"
			}
			mu.Lock()
			defer mu.Unlock()
			outcomes[answers]++
			outcomes[flood]++
		})
	}
}

// A siteTrial is one generated site, and its visitors.
type siteTrial struct {
	*nginxHost
	site     *sites.Site
	balancer *lab.Client
	crowd    *lab.Host
	warnings []string
}

func newSiteTrial(t *testing.T, site *sites.Site) *siteTrial {
	s := &siteTrial{nginxHost: newNginxHost(t), site: site}
	s.errorLog = site.ErrorLog
	s.balancer, s.crowd = s.network.Client(sites.Balancer), s.newCrowd()
	lab.Write(t, s.Path("users"), sites.Password+":{PLAIN}"+sites.Password)
	lab.Write(t, s.Path("hosts/.keep"), "")
	for _, server := range site.Servers {
		s.Host.Serve(server.App, application(server.Name))
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("error_log %s;\n%s\nwarnings: %s", site.ErrorLog, lab.Read(t, s.Path("site.conf")), strings.Join(s.warnings, "\n"))
		}
	})
	s.serve(site.Plain())
	return s
}

// visitor returns a client, and the headers with which it reaches a server.
func (s *siteTrial) visitor(addr string, server *sites.Server) (*lab.Client, []string) {
	if s.site.BehindBalancer {
		return s.balancer, []string{"Host: " + server.Name, "X-Forwarded-For: " + addr}
	}
	// Those who come directly claim to be someone else.
	return s.crowd.From(addr), []string{"Host: " + server.Name, "X-Forwarded-For: " + bystanderAddr}
}

func urlOf(server *sites.Server, path string) string {
	return fmt.Sprintf("http://%s:%d%s", edge4, server.Port, path)
}

// answers asks as an honest client would, and stays under every limit.
func (s *siteTrial) answers() map[string]string {
	answers := map[string]string{}
	for i, server := range s.site.Servers {
		ask := func(from int, method, path, body string, more ...string) {
			client, headers := s.visitor(crowdAddr(200+10*i+from), server)
			reply, err := client.Try(s.t.Context(), method, urlOf(server, path), body, append(headers, more...)...)
			answers[fmt.Sprint(method, " ", server.Name, path, " ", body, more)] = fmt.Sprintln(reply.Status, reply.Body, err,
				reply.Header["Location"], reply.Header["Set-Cookie"], reply.Header["X-Frame-Options"], reply.Header["Www-Authenticate"])
		}
		for _, path := range []string{"/", "/missing", "/admin", "/login", "/login/reset?a=%2f"} {
			ask(0, http.MethodGet, path, "")
		}
		ask(1, http.MethodGet, "/LOGIN", "")
		ask(1, http.MethodGet, "/login.json", "")
		ask(1, http.MethodPost, "/login", "password=wrong&username="+server.Name, formType)
		ask(1, http.MethodPost, "/login", "password=right&username="+server.Name, formType, "Authorization: Basic c3RhZmY6c3RhZmY=")
	}
	return answers
}

// setUpEdgeban does as the docs say.
func (s *siteTrial) setUpEdgeban() {
	s.writeSite(s.site.WithSnippets())
	if s.site.Gate {
		s.Configure(lab.Files{"edgeban.d/gate.conf": gateListener})
	}
	switch s.site.Proxy {
	case sites.PrintedLines:
		s.followPlan("/login")
	case sites.ProxySnippet:
		s.Configure(shippedRoutes(s.t))
	case sites.NoProxy:
	}
	s.restartNginx()
	if result := s.tryInit(); result.Status != 0 {
		contains(s.t, result.Stderr, "writes no access log that edgeban can read")
		s.Configure(lab.Files{"jail.d/00-none.conf": "[DEFAULT]\nnginx_access_log = DIR/none.log\nwitness = DIR/none.log\nnginx_error_log = DIR/error.log"})
		s.site.Other = append(s.site.Other, "none.log", "run edgeban init --update")
	}
	s.warnings = s.check()
	for _, warning := range s.warnings {
		if cause([]string{warning}, slices.Concat(s.site.NoBan, s.site.Changed, s.site.Other)) == "" {
			s.t.Fatalf("nothing in the site calls for this warning: %s", warning)
		}
	}
	s.start()
}

// cause is the first of the phrases that is in a warning, or empty.
func cause(warnings, phrases []string) string {
	for _, phrase := range phrases {
		for _, warning := range warnings {
			if strings.Contains(warning, phrase) {
				return `"` + phrase + `"`
			}
		}
	}
	return ""
}

func (s *siteTrial) compareAnswers(before map[string]string) (outcome string) {
	if !s.site.Gate && s.site.Proxy == sites.NoProxy {
		return "answers: no snippet"
	}
	diff := cmp.Diff(before, s.answers())
	if diff == "" {
		return "answers: the same"
	}
	named := cause(s.warnings, s.site.Changed)
	if named == "" {
		s.t.Fatalf("the snippets change answers without a warning (-before +after):\n%s", diff)
	}
	return "answers: changed, and warned of with " + named
}

func (s *siteTrial) flood() (outcome string) {
	server := s.site.Servers[0]
	flooder, headers := s.visitor(abuserAddr, server)
	refusals := 45
	if server.PassesTwice() {
		refusals = 75 // two lines are one strike, though the outer server's refusal leaves only one
	}
	flooder.Flood(sites.Burst+refusals, urlOf(server, "/shop/cart"), append(headers, "User-Agent: "+sites.Monitor)...)
	if named := cause(s.warnings, s.site.NoBan); named != "" {
		return "flood: warned of with " + named
	}
	s.AwaitBanned(abuserAddr)
	if !s.site.BehindBalancer {
		flooder.AwaitDrop(fmt.Sprintf("%s:%d", edge4, server.Port))
		return "flood: dropped"
	}
	s.restartNginx() // whose own limit would answer before the gate
	reply := flooder.Get(urlOf(server, "/shop/cart"), headers...)
	equal(s.t, "the gate refuses: "+reply.Body, reply.Status == http.StatusTooManyRequests || reply.Status == http.StatusForbidden, true)
	return "flood: refused by the gate"
}

func (s *siteTrial) sparesBystanders() {
	server := s.site.Servers[0]
	load := func(addr string, files, mostRefusals int) {
		client, headers := s.visitor(addr, server)
		for i := 0; i < files && mostRefusals > 0; i++ {
			reply, _ := client.Try(s.t.Context(), http.MethodGet, urlOf(server, fmt.Sprint("/shop/picture", i)), "", headers...) // 444 is no answer
			if !strings.HasPrefix(reply.Body, server.Name) {
				mostRefusals--
			}
		}
	}
	// One is refused by its own limit nearly often enough for a ban. A crowd then uses up any shared one, and another loads a page.
	load(crowdAddr(199), 60, 25)
	for i := range sites.SharedBurst / 10 {
		load(crowdAddr(1+i), 10, 10)
	}
	load(crowdAddr(198), 38, 38)
	s.nginx.Stop()
	s.awaitLogsRead()
	bystanders := slices.DeleteFunc(s.Banned(), func(addr string) bool { return addr == abuserAddr })
	equal(s.t, "banned bystanders", strings.Join(bystanders, " "), "")
}
