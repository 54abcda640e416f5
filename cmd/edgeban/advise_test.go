package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/advice"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/test/visits"
)

var seeds = flag.Int("seeds", 2, "how many sites of each kind to advise")

type advised struct {
	Site, Login *struct {
		Rate  string
		Burst int
	}
	Groups []advice.Group
	Jails  []idleJail
}

func (c *console) log(text string) string {
	c.write("given.log", text)
	return filepath.Join(c.dir, "given.log")
}

func (c *console) advise(traffic *visits.Traffic) (a advised) {
	c.t.Helper()
	output := c.run("advise --json " + c.log(traffic.Log()))
	if err := json.NewDecoder(strings.NewReader(strings.TrimPrefix(output, "ok "))).Decode(&a); err != nil || a.Site == nil || a.Login == nil {
		c.t.Fatal(err, output)
	}
	return a
}

// refusals is a plain token bucket on the true times, which the log has only to the second.
func refusals(traffic *visits.Traffic, rate string, burst int, counts func(visits.Request) bool) (sent, refused map[string]int) {
	perMinute, _ := advice.ParseRate(rate)
	sent, refused = map[string]int{}, map[string]int{}
	used, last := map[string]float64{}, map[string]time.Duration{}
	for _, r := range traffic.Requests {
		if !counts(r) {
			continue
		}
		sent[r.Addr]++
		used[r.Addr] = max(used[r.Addr]-(r.At-last[r.Addr]).Minutes()*float64(perMinute), 0)
		last[r.Addr] = r.At
		if used[r.Addr] > float64(burst) {
			refused[r.Addr]++
		} else {
			used[r.Addr]++
		}
	}
	return sent, refused
}

const chrome = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"

var floods = map[string]visits.Attack{
	"one path":        {From: "203.0.113.1", Requests: 6000, Over: time.Minute, Paths: []string{"/"}, Agent: chrome},
	"short":           {From: "203.0.113.2", Requests: 2000, Over: 3 * time.Second, Paths: []string{"/search/%d"}},
	"with assets":     {From: "203.0.113.3", Requests: 9000, Over: 90 * time.Second, Paths: []string{"/p/%d", "/static/%d.js", "/static/%d.css"}, Agent: chrome},
	"of an asset":     {From: "2001:db8::4", Requests: 3000, Over: 20 * time.Second, Paths: []string{"/big.jpg?%d"}},
	"of a scanner":    {From: "203.0.113.5", Requests: 3000, Over: 30 * time.Second, Paths: []string{"/.env", "/x%d.php"}, Status: 404, Agent: "python-requests/2"},
	"from many":       {Scattered: true, Addresses: 30, Requests: 1500, Over: 10 * time.Second, Paths: []string{"/p/%d"}},
	"of a false bing": {From: "203.0.113.6", Requests: 5000, Over: 50 * time.Second, Paths: []string{"/p/%d"}, Agent: "Mozilla/5.0 (compatible; bingbot/2.0)"},
}

var guessing = visits.Attack{From: "203.0.113.7", Requests: 2000, Over: 30 * time.Minute, Paths: []string{visits.LoginPath}, Method: "POST", Status: 401, Agent: chrome}

// underTheLimit can only drag the advice up.
var underTheLimit = []visits.Attack{
	{From: "203.0.113.8", Requests: 4000, Over: 17 * time.Minute, Paths: []string{"/p/%d"}, Agent: chrome},
	{Scattered: true, Addresses: 400, Requests: 45, Over: time.Second, Paths: []string{"/"}},
	{Scattered: true, Addresses: 200, Requests: 15, Over: time.Minute, Paths: []string{visits.LoginPath}, Method: "POST", Status: 401},
}

func honest(site visits.Site, seed int) *visits.Traffic {
	traffic := visits.New(site, uint64(seed)).Visitors(300)
	if seed%2 == 1 {
		traffic.Office("198.51.100.1", 40)
	}
	return traffic
}

func TestTheAdviceStopsAttackersAndRefusesNoVisitor(t *testing.T) {
	for seed := range *seeds {
		for _, site := range visits.Sites {
			t.Run(fmt.Sprint(site, seed), func(t *testing.T) {
				t.Parallel()
				checkAdvice(newConsole(t), honest(site, seed))
			})
		}
	}
}

func checkAdvice(c *console, traffic *visits.Traffic) {
	isAny := func(visits.Request) bool { return true }
	isLogin := func(r visits.Request) bool { return r.Method == http.MethodPost }
	calm := c.advise(traffic)
	_, bySite := refusals(traffic, calm.Site.Rate, calm.Site.Burst, isAny)
	_, byLogin := refusals(traffic, calm.Login.Rate, calm.Login.Burst, isLogin)
	if len(bySite)+len(byLogin)+len(calm.Groups) > 0 {
		c.t.Errorf("%+v and %+v refuse the visitors %v and %v, and name the groups %v", *calm.Site, *calm.Login, bySite, byLogin, calm.Groups)
	}

	flooders := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(floods)) {
		flooders[name] = traffic.Attack(floods[name])
	}
	guesser := traffic.Attack(guessing)[0]
	for _, attack := range underTheLimit {
		traffic.Attack(attack)
	}
	attacked := c.advise(traffic)
	if *attacked.Site != *calm.Site || *attacked.Login != *calm.Login {
		c.t.Errorf("the attackers have moved %+v and %+v to %+v and %+v", *calm.Site, *calm.Login, *attacked.Site, *attacked.Login)
	}
	sent, refused := refusals(traffic, attacked.Site.Rate, attacked.Site.Burst, isAny)
	for name, addrs := range flooders {
		if 2*refused[addrs[0]] < sent[addrs[0]] {
			c.t.Errorf("%+v refuses only %d of %d requests of the flood %s", *attacked.Site, refused[addrs[0]], sent[addrs[0]], name)
		}
	}
	sent, refused = refusals(traffic, attacked.Login.Rate, attacked.Login.Burst, isLogin)
	if 10*refused[guesser] < 8*sent[guesser] {
		c.t.Errorf("%+v refuses only %d of %d guesses", *attacked.Login, refused[guesser], sent[guesser])
	}
	c.t.Logf("%+v, and for logins %+v", *attacked.Site, *attacked.Login)
}

func TestWhatNoLimitStopsGetsARuleThatLoads(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	traffic := honest(visits.Shop, 0)
	slowly := func(a visits.Attack) {
		a.Over = time.Hour
		a.Paths = []string{"/p/%d"}
		traffic.Attack(a)
	}
	const gptBot = "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; GPTBot/1.2; +https://openai.com/gptbot)"
	slowly(visits.Attack{From: "198.18.32.0", Addresses: 5000, Requests: 2})
	slowly(visits.Attack{From: "2001:db8:7::1", Addresses: 40, Requests: 50})
	slowly(visits.Attack{Scattered: true, Addresses: 100, Requests: 40, Agent: gptBot})
	slowly(visits.Attack{Scattered: true, Addresses: 100, Requests: 30, Agent: "Mozilla/5.0 (compatible; Googlebot/2.1)"})
	slowly(visits.Attack{Scattered: true, Addresses: 100, Requests: 25, Agent: "* bot ; \\x0Aaction = allow"})
	slowly(visits.Attack{Scattered: true, Addresses: 100, Requests: 20, Agent: "curl/8.1"})
	var got, rules []string
	for _, g := range c.advise(traffic).Groups {
		got = append(got, g.By+": "+strings.Join(g.Rule[min(len(g.Rule), 1):], ", "))
		rules = append(rules, g.Rule...)
	}
	want := []string{
		"network: address = 198.18.32.0/19, action = challenge",
		"network: address = 2001:db8:7::/48, action = challenge",
		"agent: user_agent = " + gptBot + ", not_path = /robots.txt, action = deny",
		"agent: ",
		"agent: ",
		"agent: user_agent = curl/8.1, action = deny, dry_run = true",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	c.write("rules.conf", strings.Join(rules, "\n"))
	c.write("edgeban.local", "[listen]\ngate = 127.0.0.1:1")
	if cfg, err := config.Load(c.dir); err != nil || len(cfg.Rules.Rules) != 4 {
		t.Error("the rules do not load:", err)
	}

	traffic = honest(visits.Shop, 0)
	slowly(visits.Attack{Scattered: true, Addresses: 20_000, Requests: 2})
	c.expect("advise "+c.log(traffic.Log()), "ok * ADDRESS STOPS * from * addresses; *")
}

func TestAdviseNamesTheJailsThatAreOff(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	traffic := honest(visits.Shop, 0)
	c.expect("advise "+c.log(traffic.Log()), "ok * No network or user agent stands out. warning: the log covers only 2h*")
	traffic.Attack(floods["of a scanner"])
	traffic.Attack(guessing)
	log := c.log(traffic.Log())
	c.expect("replay --jail nginx-429 "+log, "ok * 0 bans from 0 strikes * edgeban advise *")
	c.expect("advise "+log, "ok * 203.0.113.5 3000 * scanner: 3000 pages that are not there LOGINS at /account/login * 203.0.113.7 2000 * password guesser* "+
		"nginx-login only observes, and would have banned * nginx-probes is off, and would have banned 1 client, such as 203.0.113.5. * nginx-404 is off*")
	c.write("jail.conf", "[nginx-404]\nenabled = true\nlogpath = /access.log\n")
	c.expect("advise "+log, "ok * No jail that is off would have banned anybody. *")
}

func TestAdviseSaysWhenALogCannotBeJudged(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	line := func(addr, forwarded string) string {
		return addr + ` - - [02/Mar/2026:09:00:00 +0000] "GET / HTTP/1.1" 200 1 "-" "curl" "` + forwarded + "\"\n"
	}
	burst := strings.Repeat(line("203.0.113.9", "-"), 20)
	c.write("edgeban.local", "[clients]\ntrusted_proxies = 198.51.100.1")
	for _, test := range []struct{ log, flags, want string }{
		{burst, "", "ok 20 requests * warning: the log is too short to judge: it has 1 ordinary visitor in 1s*"},
		{burst, "--rate 5r/s --burst 10", "ok * refused 9 of 20 requests* too coarse * refuse 5 requests if * evenly, and 9 if *"},
		{burst, "--rate 1r/m --burst 10 --json", `ok {"client":"203.0.113.9","requests":20,"refused":9,* 1 address. Ordinary visitors among those: 1.`},
		{"\uFEFF" + strings.ReplaceAll(burst, "\n", "\r\n\r\n"), "--rate 1R/M --burst 19", "ok * none of 20 requests."},
		{burst, "--rate 5 --path /api/*", "failed: no request is for that path"},
		{"203.0.113.9,200\n", "--logformat $remote_addr,$status", "failed: the log is too coarse to judge, since its lines have no time*"},
		{line("198.51.100.1", "203.0.113.9"), "--logformat main --rate 5r/s", "ok * nginx takes a proxy for the client of 1 request, * realip *"},
		{line("173.245.48.1", "-"), "", "ok * realip * too short *"},
		{line("198.51.100.2", "203.0.113.9"), "--logformat main", "ok * another address in X-Forwarded-For* realip *"},
		{line("203.0.113.9", "203.0.113.9"), "--logformat main --rate 5r/s", "ok * none of 1 request."},
		{burst, "--rate 5r/m --login /login", "usage: * give its --path"},
		{"", "", "failed: the log is empty*"},
		{"hello\nworld\n", "", "failed: no line was understood*"},
		{"2026/03/02 09:00:00 [error] 7#7: *9 open() failed, client: 203.0.113.9\n", "", "failed: there is no request in these files: name an access log*"},
		{burst, "--burst 5", "usage: * give its --rate too"},
		{burst, "--rate 0.5r/s", "usage: --rate: * 30r/m"},
		{burst, "--login login", "usage: * must begin with a slash"},
	} {
		c.expect("advise "+test.flags+" "+c.log(test.log), test.want)
	}
}

func TestMadeUpLoginPathsDoNotDisplaceTheRealOne(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	for _, site := range visits.Sites {
		traffic := honest(site, 0)
		traffic.Attack(visits.Attack{From: "203.0.113.1", Requests: 12_000, Over: visits.Length, Method: "POST", Paths: []string{"/a%d/login"}})
		for i := range 25 {
			traffic.Attack(visits.Attack{Scattered: true, Addresses: 100, Requests: 1, Over: time.Second, Method: "POST", Status: 403, Paths: []string{fmt.Sprintf("/b%d/login", i)}})
		}
		traffic.Attack(visits.Attack{From: "203.0.113.2", Requests: 1, Over: time.Second, Method: "POST", Status: 401, Paths: []string{"/accounts:signIn"}})
		c.expect("advise --login /accounts:signIn "+c.log(traffic.Log()),
			"ok * LOGINS at /accounts:signin /account/login /b* would have refused none of * warning: the limit for logins leaves out 12700 attempts at other paths, such as *")
	}
}

func TestAttackersWhoLoadAssetsDoNotRaiseTheAdvice(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	traffic := honest(visits.Shop, 0)
	calm := c.advise(traffic)
	traffic.Attack(visits.Attack{From: "203.0.113.1", Requests: 7200, Over: 10 * time.Minute, Paths: []string{"/p/%d", "/q/%d", "/static/%d.css"}})
	for i, status := range []int{401, 200} {
		guesser := visits.Attack{From: fmt.Sprint("203.0.113.", 2+i), Requests: 200, Over: visits.Length, Agent: chrome, Paths: []string{"/p/%d", "/q/%d", "/r/%d", "/static/%d.css"}}
		traffic.Attack(guesser)
		guesser.Requests = 45
		guesser.Over = 4 * time.Minute
		guesser.Method = http.MethodPost
		guesser.Status = status
		guesser.Paths = []string{visits.LoginPath}
		traffic.Attack(guesser)
	}
	if attacked := c.advise(traffic); *attacked.Site != *calm.Site || *attacked.Login != *calm.Login {
		t.Errorf("the attackers have moved %+v and %+v to %+v and %+v", *calm.Site, *calm.Login, *attacked.Site, *attacked.Login)
	}
	c.expect("advise "+c.log(traffic.Log()), "ok * none of those visitors, except 1 with more logins than a person needs. * 203.0.113.2 45 * password guesser*")
}

func TestTheAdviceLeavesRoomForAssetsThatAreNotLogged(t *testing.T) {
	t.Parallel()
	c := newConsole(t)
	traffic := honest(visits.Shop, 0)
	logged := *traffic
	logged.Requests = slices.DeleteFunc(slices.Clone(traffic.Requests), func(r visits.Request) bool { return strings.HasPrefix(r.Path, "/static/") })
	limit := c.advise(&logged).Site
	traffic.Log() // puts them in order
	if _, refused := refusals(traffic, limit.Rate, limit.Burst, func(visits.Request) bool { return true }); len(refused) > 0 {
		t.Errorf("%+v refuses the visitors %v", *limit, refused)
	}
	c.expect("advise "+c.log(logged.Log()), "ok * warning: browsers load hardly any images* access_log off*")
}
