package advice

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/nginxconf"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

func FuzzALoginPathStaysTextInNginxsConfiguration(f *testing.F) {
	for _, path := range []string{"/wp-login.php", "/a+b/é", `/a" 1; } deny all; #`, "/a\n", "/$host"} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		if !plainPath.MatchString(path) {
			return
		}
		text := strings.Join(nginxLines(&Proposal{}, &Proposal{Paths: []string{path}}), "\n")
		config, err := nginxconf.Parse("# configuration file /nginx.conf:\nhttp {\n" + text + "\n}\n")
		if err != nil {
			t.Fatalf("%v in\n%s", err, text)
		}
		http := config.HTTP
		entries := http.Own("map")[0].Block
		if len(http.Block) != 6 || len(entries) != 1 {
			t.Fatalf("it adds a directive to\n%s", text)
		}
		pattern := regexp.MustCompile(strings.TrimPrefix(entries[0].Name, "~*"))
		if !pattern.MatchString("POST "+path+" "+path) || pattern.MatchString("POST /! /!") {
			t.Errorf("its pattern is %s", pattern)
		}
	})
}

func addrOf(i int) netip.Addr {
	return netip.AddrFrom4([4]byte{11 + byte(i>>24), byte(i >> 16), byte(i >> 8), byte(i)})
}

func newLoginLog() *Log {
	return NewLog(Settings{Clients: client.NewRules(client.Policy{}, nil), Logins: func([]byte) bool { return true }})
}

func loginAt(t testing.TB, path string) *parse.Request {
	var line nginxlog.Line
	raw := fmt.Appendf(nil, `192.0.2.1 - - [02/Mar/2026:12:00:00 +0000] "POST %s HTTP/1.1" 200 1 "-" "a"`, path)
	if err := nginxlog.Default.Parse(raw, &line); err != nil {
		t.Fatal(err)
	}
	return &parse.Request{Line: &line, Addr: line.Addr()}
}

func TestLoginPathsPastTheCapsAreLeftOutWithAWarning(t *testing.T) {
	l := newLoginLog()
	l.Add(loginAt(t, "/"+strings.Repeat("a", 10*maxPathLength)))
	for i := range 10 * maxNewPaths {
		l.Add(loginAt(t, fmt.Sprint("/own", i)))
	}
	if len(l.loginPaths) != maxNewPaths || l.loginPaths["/own7"] == nil {
		t.Errorf("one address brings %d paths", len(l.loginPaths))
	}
	for i := range 10 * maxLoginPaths {
		r := loginAt(t, fmt.Sprint("/login", i))
		r.Addr = addrOf(i)
		l.Add(r)
	}
	all := l.all()
	proposal, doubts := l.proposeForLogins(all, all)
	if len(l.loginPaths) != maxLoginPaths || len(proposal.Paths) != maxCoveredPaths || !strings.Contains(fmt.Sprint(doubts), "leaves out") {
		t.Errorf("%d paths are told apart and %d covered: %q", len(l.loginPaths), len(proposal.Paths), doubts)
	}
}

func TestAgentsPastTheCapsCountAsOne(t *testing.T) {
	all := agents{}
	long := all.find(make([]byte, 10*maxAgentLength))
	var text []byte
	for i := range 10 * maxAgents {
		text = strconv.AppendInt(text[:0], int64(i), 10)
		all.find(text)
	}
	if len(all) != maxAgents || long.text != otherAgent || all.find(text) != long {
		t.Errorf("%d agents are kept", len(all))
	}
}

func TestOnlyTheLargestGroupsAreAdvised(t *testing.T) {
	// A group sends at least one request in narrowShare, so there cannot be more.
	const agents = narrowShare - 5
	l := NewLog(Settings{Clients: client.NewRules(client.Policy{}, nil)})
	for i := range agents {
		var line nginxlog.Line
		raw := fmt.Appendf(nil, `192.0.2.1 - - [02/Mar/2026:12:00:00 +0000] "GET / HTTP/1.1" 200 1 "-" "Bot%d/1.0 (+https://crawler.example)"`, i)
		if err := nginxlog.Default.Parse(raw, &line); err != nil {
			t.Fatal(err)
		}
		for request := range minGroupRequests + i {
			l.Add(&parse.Request{Line: &line, Addr: addrOf(request<<16 + i<<8)})
		}
	}
	advice, err := l.Advise()
	byAgent := slices.DeleteFunc(advice.Groups, func(g Group) bool { return g.By != "agent" })
	if len(byAgent) != maxGroups || byAgent[0].Requests != minGroupRequests+agents-1 {
		t.Errorf("%+v (%v)", byAgent, err)
	}
}

func BenchmarkPastTheCap(b *testing.B) {
	for name, c := range map[string]struct{ requests, addresses, counted int }{
		"addresses": {10 * MaxAddresses, 10 * MaxAddresses, MaxAddresses},
		"requests":  {10 * MaxRequests, 1000, MaxRequests},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				l := NewLog(Settings{Clients: client.NewRules(client.Policy{}, nil)})
				r := loginAt(b, "/")
				for i := range c.requests {
					r.Addr = addrOf(i % c.addresses)
					l.Add(r)
				}
				if int(l.counted) != c.counted || !strings.Contains(fmt.Sprint(l.doubts(nil)), "only the first") {
					b.Errorf("%d are counted: %q", l.counted, l.doubts(nil))
				}
			}
		})
	}
}
