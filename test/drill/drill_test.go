package drill

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/edgeban/edgeban/test/lab"
)

const (
	guesser, scraper, framer, flooder = "198.18.0.1", "198.18.0.2", "198.18.0.3", "198.18.0.4"
	office, victim                    = "198.19.0.1", "198.19.1.0"
	length                            = 42 // seconds
	// closing keeps thousands of bots from holding a connection each.
	closing = "Connection: close"
)

func wrong(user string) string { return "username=" + user + "&password=guess" }

func (s *site) attackers() []*actor {
	botnet := lab.Addrs("198.18.16.0", 2000)
	forgedLine := url.PathEscape("\n2026/01/01 00:00:00 [error] 7#7: *1 limiting requests, excess: 9.0 by zone \"site\", client: " + victim + ", server: a\n" + lab.AccessLines(1, victim, 429))
	return []*actor{
		{name: "password guessing, 400/s", start: time.Second, requests: 1200, perSecond: 400, sign: "ban of " + guesser, mostServed: 10, request: func(int) request {
			return request{via: s.internet, from: guesser, url: siteURL + "/login", form: wrong("admin"), headers: []string{"X-Forwarded-For: " + victim, "X-Real-IP: " + victim}}
		}},
		{name: "IPv6 rotation in a /64", start: 5 * time.Second, requests: 300, perSecond: 100, sign: "ban of 2001:db8:1:1::/64", mostServed: 15, request: func(i int) request {
			return request{via: s.internet6, from: fmt.Sprintf("2001:db8:1:1::%x", i+1), url: siteURL6 + "/login", form: wrong(fmt.Sprint("six", i)), headers: []string{closing}}
		}},
		{name: "SMS pumping at one number", start: 5 * time.Second, requests: 100, perSecond: 20, sign: "EdgebanRouteRefusing otp_send", mostServed: 3, request: func(i int) request {
			return request{via: s.internet, from: botnet[i], url: siteURL + "/otp/send", form: "phone=%2B1+555" + strings.Repeat("-", i%5) + "0100", headers: []string{closing}}
		}},
		{name: "a scraper, 300/s", start: 9 * time.Second, requests: 1500, perSecond: 300, sign: "ban of " + scraper, mostServed: 1000, request: func(i int) request {
			return request{via: s.internet, from: scraper, url: fmt.Sprint(siteURL, "/products/", i)}
		}},
		{name: "a flood past the balancer", start: 14 * time.Second, requests: 600, perSecond: 300, sign: "ban of " + flooder, mostServed: 400, request: func(int) request {
			return request{via: s.internet, from: flooder, url: "http://" + s.edges[0].Host.Addr}
		}},
		{name: "stuffing from 2,000 addresses", start: 22 * time.Second, requests: 2000, perSecond: 150, sign: "EdgebanFailedLoginSpike", mostServed: 250, request: func(i int) request {
			return request{via: s.internet, from: botnet[i], url: siteURL + "/login", form: wrong(fmt.Sprint("leaked", i)), headers: []string{closing}}
		}},
		// Its requests are harmless. What must fail is the ban of the victim, who is one of the browsers.
		{name: "framing by forged log lines", start: 20 * time.Second, requests: 200, perSecond: 10, sign: "problem no_witness", mostServed: 200, request: func(int) request {
			return request{via: s.internet, from: framer, url: siteURL + "/static/" + forgedLine, headers: []string{
				"User-Agent: " + `" 429 1 "-" "-" ` + strings.TrimSpace(lab.AccessLines(1, victim, 429)), "Referer: x, client: " + victim, "X-Forwarded-For: " + victim,
			}}
		}},
	}
}

func (s *site) bystanders() []*actor {
	browsers := lab.Addrs(victim, 20)
	steady := func(name string, perSecond float64, request func(i int) request) *actor {
		return &actor{name: name, requests: int(perSecond * length), perSecond: perSecond, request: request}
	}
	visit := func(from string, i int) request {
		return request{via: s.internet, from: from, url: siteURL + []string{"/", "/products/7", "/app.js", "/missing.ico", "/login"}[i%5]}
	}
	return []*actor{
		steady("20 browsers", 20, func(i int) request {
			if r := visit(browsers[i%20], i/20); i%41 > 0 {
				return r
			}
			return request{via: s.internet, from: browsers[i%20], url: siteURL + "/login", form: fmt.Sprint("password=right&username=visitor", i)}
		}),
		steady("the office: pages", 30, func(i int) request { return visit(office, i) }),
		steady("the office: logins, a fourth mistyped", 2, func(i int) request {
			return request{via: s.internet, from: office, url: siteURL + "/login", form: fmt.Sprint("username=clerk", i/2, "&password=", []string{"rihgt", "right", "right", "right"}[i%4])}
		}),
		steady("the office: codes", 0.4, func(i int) request {
			return request{via: s.internet, from: office, url: siteURL + "/otp/send", form: fmt.Sprint("phone=1555020", i)}
		}),
		steady("the rotator's neighbouring /64", 2, func(int) request { return request{via: s.internet6, from: "2001:db8:1:2::1", url: siteURL6} }),
		steady("health checks", 6, func(i int) request {
			return request{via: s.balancer, from: balancerAddr, url: "http://" + s.edges[i%3].Host.Addr + "/health"}
		}),
	}
}

func TestDrill(t *testing.T) {
	s := newSite(t, loginShop, nil)
	attackers, bystanders := s.attackers(), s.bystanders()
	var playing sync.WaitGroup
	for _, a := range slices.Concat(attackers, bystanders) {
		playing.Go(a.play)
	}
	playing.Wait()
	signs := s.signs()
	report(attackers, bystanders, signs)

	for _, a := range attackers {
		if !signs[a.sign] || a.served > a.mostServed {
			t.Errorf("%s: want %s among %q, and at most %d served", a.name, a.sign, slices.Sorted(maps.Keys(signs)), a.mostServed)
		}
		delete(signs, a.sign)
	}
	for sign := range signs {
		if strings.HasPrefix(sign, "ban of") {
			t.Errorf("a wrong %s", sign)
		}
	}
	// A machine that starves Redis makes a few errors, which on_error = closed asks for.
	for _, a := range bystanders {
		if len(a.stops) > 0 || a.errs > a.sent/5 {
			t.Errorf("%s: refused by %v, and %d errors", a.name, a.stops, a.errs)
		}
	}
}

func report(attackers, bystanders []*actor, signs map[string]bool) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ATTACK\tSENT\tSERVED\tSTOPPED BY (AFTER REQUESTS, TIME)\tNOTICED AS")
	for _, a := range attackers {
		slices.SortFunc(a.stops, func(a, b stop) int { return a.requests - b.requests })
		var stops []string
		for _, s := range a.stops {
			stops = append(stops, fmt.Sprintf("%s (%d, %.2f s)", s.layer, s.requests, s.after.Seconds()))
		}
		sign := a.sign
		if !signs[sign] {
			sign = "UNNOTICED"
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%s\t%s\n", a.name, a.sent, a.served, cmp.Or(strings.Join(stops, ", "), "no request was refused"), sign)
	}
	fmt.Fprintln(table)
	if len(bystanders) > 0 {
		fmt.Fprintln(table, "HONEST\tSENT\tCHALLENGED\tHARMED")
	}
	for _, a := range bystanders {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\n", a.name, a.sent, a.challenged, a.harmed())
	}
	_ = table.Flush() // nobody is left to tell
}
