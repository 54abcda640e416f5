package drill

import (
	"fmt"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/test/lab"
)

const (
	chromeAgent = "User-Agent: Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"
	googlebot   = "198.19.2.1"
)

// shop has pages with a style and a picture, a feed, and a repository.
func shop(t *testing.T) http.Handler {
	dir := lab.Dir(t)
	git, err := exec.LookPath("git")
	lab.Must(t, err)
	made := lab.Execute(t, "", "sh", "-ec", "cd "+dir+"; git init -q code.git; git -C code.git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first")
	if made.Status != 0 {
		t.Fatal(made.Stderr)
	}
	mux := http.NewServeMux()
	mux.Handle("/code.git/", &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}})
	for path, answer := range map[string][2]string{
		"/":         {"text/html", `<!doctype html><link rel="stylesheet" href="/shop.css"><h1>The shop</h1><img src="/logo.svg">`},
		"/shop.css": {"text/css", "h1 { margin: 7px }"},
		"/logo.svg": {"image/svg+xml", `<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>`},
		"/feed/":    {"application/rss+xml", "<rss/>"},
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", answer[0])
			w.Header().Set("Cache-Control", "no-store")
			fmt.Fprint(w, answer[1])
		})
	}
	return mux
}

// A regular is an honest visitor, who fails the test if a visit goes wrong.
type regular struct {
	name, addr string
	visit      func(n int)
	visits     int
}

func (s *site) regulars(t *testing.T) (all []*regular) {
	for name, addr := range map[string]string{"chromium": "203.0.113.1", "firefox": "203.0.113.2"} {
		browser := lab.Browsers[name](s.network.Host(addr))
		all = append(all, &regular{name: name, addr: addr, visit: func(n int) {
			page := fmt.Sprintf("%s/products/%d?colour=red#top", siteURL, n)
			browser.Open(page)
			browser.Await(fmt.Sprintf(`location.href == %q && document.images[0]?.naturalWidth == 9 && getComputedStyle(document.querySelector("h1")).marginTop == "7px"`, page))
		}})
	}
	developer := s.network.Host("203.0.113.3")
	program := func(name, addr, path, agent string) *regular {
		client := s.internet.From(addr)
		return &regular{name: name, addr: addr, visit: func(int) {
			if reply := client.Get(siteURL+path, "User-Agent: "+agent); reply.Status != http.StatusOK {
				t.Fatalf("%s got %d: %s", name, reply.Status, reply.Body)
			}
		}}
	}
	return append(all,
		&regular{name: "git", addr: developer.Addr, visit: func(int) { developer.Run("env", "no_proxy=*", "git", "clone", "-q", siteURL+"/code.git", lab.Dir(t)) }},
		program("a feed reader", "198.19.2.2", "/feed/", "Mozilla/5.0 (compatible; Reader/2.2; +https://reader.example)"),
		program("a search engine", googlebot, "/products/1", "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"),
	)
}

// challengesOf counts those that nginx has logged.
func challengesOf(t *testing.T, addr string) (n int) {
	for line := range strings.Lines(lab.Read(t, nginxlog.AnswersPath)) {
		if strings.HasPrefix(line, addr+" ") && strings.Contains(line, `" 403 `) {
			n++
		}
	}
	return n
}

func (s *site) seeCrowd() (hosts int) {
	for _, d := range s.edges {
		hosts += int(d.Metric("edgeban_crowd "))
	}
	return hosts
}

func TestCrowd(t *testing.T) {
	lab.Write(t, nginxlog.AnswersPath, "") // which all tests share
	s := newSite(t, shop(t), lab.Files{
		"rules.d/50-browsers.conf": lab.Read(t, "../../systemd/rules.d/50-browsers.conf"),
		"edgeban.d/crowd.conf":     "[crowd]\nfor = 4s\n[clients]\nresolver = 127.0.0.1\n[alerts]\nwindow = 30s",
	})
	for _, d := range s.edges {
		d.Host.ServeNames(map[string]string{"1.2.19.198.in-addr.arpa.": "crawl-1.googlebot.com.", "crawl-1.googlebot.com.": googlebot})
	}
	regulars := s.regulars(t)
	round := func() {
		for _, r := range regulars {
			r.visits++
			r.visit(r.visits)
		}
	}
	newcomerIsServed := func(when, addr string) {
		for range s.edges {
			if reply := s.internet.From(addr).Get(siteURL, chromeAgent); reply.Status != http.StatusOK {
				t.Fatalf("%s the crowd, a newcomer got %d", when, reply.Status)
			}
		}
	}
	round()
	newcomerIsServed("before", "198.19.3.1")

	addrs := lab.Addrs("198.18.32.0", 5000)
	scraper := &actor{name: "a scraper on 5,000 addresses", requests: len(addrs), perSecond: 300, sign: "EdgebanCrowd", request: func(i int) request {
		return request{via: s.internet, from: addrs[i], url: fmt.Sprint(siteURL, "/products/", i), headers: []string{chromeAgent, closing}}
	}}
	var playing sync.WaitGroup
	playing.Go(scraper.play)
	lab.Eventually(t, "all hosts see the crowd", func() bool { return s.seeCrowd() == len(s.edges) })
	for began := time.Now(); s.seeCrowd() > 0; time.Sleep(500 * time.Millisecond) {
		round()
		if time.Since(began) > 3*lab.Timeout {
			t.Fatal("the crowd does not end")
		}
	}
	playing.Wait()
	newcomerIsServed("after", "198.19.3.2")

	signs := s.signs()
	report([]*actor{scraper}, nil, signs)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "HONEST\tVISITS\tCHALLENGED")
	for _, r := range regulars {
		challenges, isBrowser := challengesOf(t, r.addr), lab.Browsers[r.name] != nil
		fmt.Fprintf(table, "%s\t%d\t%d\n", r.name, r.visits, challenges)
		if isBrowser && challenges != 1 || !isBrowser && challenges > 0 {
			t.Errorf("%s was challenged %d times", r.name, challenges)
		}
	}
	_ = table.Flush() // nobody is left to tell
	if scraper.served >= scraper.sent*15/100 || scraper.errs > scraper.sent/100 || !signs[scraper.sign] || len(s.edges[0].Banned()) > 0 {
		t.Errorf("the scraper was served %d of %d times, and met %d errors; the operator was shown %v", scraper.served, scraper.sent, scraper.errs, signs)
	}
}
