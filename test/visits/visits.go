// Package visits makes up a site's traffic from a seed, and knows who in it is honest.
package visits

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// A Request is one as it came. At counts from the start of the log.
type Request struct {
	At                        time.Duration
	Addr, Method, Path, Agent string
	Status                    int
}

// A Site is what its pages load.
type Site string

// The kinds of site.
const (
	Shop Site = "shop"
	// BehindCDN serves only pages itself.
	BehindCDN Site = "behind a CDN"
	// API is called by an app.
	API Site = "api"
)

// Sites lists them all.
var Sites = []Site{Shop, BehindCDN, API}

// Length is that of all traffic.
const Length = 2 * time.Hour

// LoginPath is where people log in.
const LoginPath = "/account/login"

// Traffic grows by its methods.
type Traffic struct {
	Requests []Request
	site     Site
	random   *rand.Rand
}

// New returns traffic that has no requests yet.
func New(site Site, seed uint64) *Traffic {
	return &Traffic{site: site, random: rand.New(rand.NewPCG(seed, 18))}
}

func (t *Traffic) browser() string {
	version := 140 - int(t.random.ExpFloat64()*2)
	system := []string{"Windows NT 10.0; Win64; x64", "Windows NT 10.0; Win64; x64", "Macintosh; Intel Mac OS X 10_15_7", "Linux; Android 10; CUBOT X30"}[t.random.IntN(4)]
	return fmt.Sprintf("Mozilla/5.0 (%s) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/%d.0.0.0 Safari/537.36", system, version)
}

func (t *Traffic) between(least, most time.Duration) time.Duration {
	return least + time.Duration(t.random.Int64N(int64(most-least)))
}

// around has a long tail, as the sizes of pages and the patience of people do.
func (t *Traffic) around(median float64) float64 {
	return median * math.Exp(0.6*t.random.NormFloat64())
}

func (t *Traffic) anyAddr() string {
	if t.random.IntN(5) == 0 {
		return fmt.Sprintf("2001:db8:%x:%x::%x", t.random.IntN(1<<16), t.random.IntN(1<<16), 1+t.random.IntN(1<<15))
	}
	return fmt.Sprintf("%d.%d.%d.%d", 11+t.random.IntN(80), t.random.IntN(256), t.random.IntN(256), 1+t.random.IntN(250))
}

// Visitors adds people, some of whom log in, mistype, or open a gallery.
func (t *Traffic) Visitors(n int) *Traffic {
	for range n {
		t.visit(t.anyAddr(), t.between(0, Length))
	}
	return t
}

// Office adds people who all come within ten minutes, from one address.
func (t *Traffic) Office(addr string, people int) *Traffic {
	for range people {
		t.visit(addr, t.between(Length/2, Length/2+10*time.Minute))
	}
	return t
}

func (t *Traffic) visit(addr string, at time.Duration) {
	r := Request{At: at, Addr: addr, Method: "GET", Agent: t.browser(), Status: 200}
	if t.site == API {
		r.Agent = "ShopApp/4.2 okhttp/4.12.0"
	}
	isCached := t.random.IntN(4) == 0
	for page := range 1 + int(t.random.ExpFloat64()*4) {
		r.Path = fmt.Sprint("/products/", t.random.IntN(5000))
		t.Requests = append(t.Requests, r)
		t.loadParts(r, page == 0 && !isCached)
		r.At += time.Duration(t.around(15) * float64(time.Second))
	}
	if t.random.IntN(5) > 0 {
		return
	}
	r.Method = "POST"
	r.Path = LoginPath
	for typos := int(t.random.ExpFloat64()); typos >= 0; typos-- {
		r.Status = []int{302, 401}[min(typos, 1)]
		t.Requests = append(t.Requests, r)
		r.At += t.between(4*time.Second, 20*time.Second)
	}
}

func (t *Traffic) loadParts(page Request, isFirst bool) {
	calls, assets := t.random.IntN(4), 0
	switch {
	case t.site == API:
		calls = int(t.around(5))
	case t.site == BehindCDN:
	case t.random.IntN(200) == 0:
		assets = 150
	case isFirst:
		assets = int(t.around(30))
	default:
		assets = t.random.IntN(8)
	}
	took := t.between(200*time.Millisecond, 3*time.Second)
	for i := range calls + assets {
		r := page
		r.At += t.between(20*time.Millisecond, took)
		r.Path = fmt.Sprintf("/static/%d.%s", t.random.IntN(2000), []string{"jpg", "js", "css", "woff2"}[i%4])
		if i < calls {
			r.Path = fmt.Sprint("/api/stock/", t.random.IntN(5000))
		}
		t.Requests = append(t.Requests, r)
	}
}

// An Attack is the same requests from each of some addresses.
type Attack struct {
	// From is the first of the Addresses, which follow each other unless they are Scattered.
	From      string
	Addresses int
	Scattered bool
	// Each sends so many Requests, over so much time.
	Requests int
	Over     time.Duration
	// Paths are taken in turn, and %d in one is a new number each time.
	Paths []string
	// Method is GET and Status 200 unless set. Without an Agent each request claims another browser.
	Method, Agent string
	Status        int
}

// Attack returns the attack's addresses.
func (t *Traffic) Attack(a Attack) (addrs []string) {
	addr := netip.MustParseAddr(cmp.Or(a.From, "::"))
	for range max(a.Addresses, 1) {
		r := Request{Addr: addr.String(), Method: cmp.Or(a.Method, "GET"), Status: cmp.Or(a.Status, 200)}
		if a.Scattered {
			r.Addr = t.anyAddr()
		}
		began := t.between(0, Length-a.Over+1)
		for i := range a.Requests {
			r.At = began + time.Duration((float64(i)+t.random.Float64())*float64(a.Over)/float64(a.Requests))
			r.Path = strings.Replace(a.Paths[i%len(a.Paths)], "%d", fmt.Sprint(t.random.IntN(1e6)), 1)
			r.Agent = cmp.Or(a.Agent, t.browser())
			t.Requests = append(t.Requests, r)
		}
		addrs = append(addrs, r.Addr)
		addr = addr.Next()
	}
	return addrs
}

// Start is when each log begins.
var Start = time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC)

// Log puts the requests in order, and writes them in nginx's combined format.
func (t *Traffic) Log() string {
	slices.SortStableFunc(t.Requests, func(a, b Request) int { return cmp.Compare(a.At, b.At) })
	var log strings.Builder
	for _, r := range t.Requests {
		log.WriteString(r.Line(Start.Add(r.At)))
	}
	return log.String()
}

// Line is the request as nginx logs it at some time.
func (r Request) Line(at time.Time) string {
	return fmt.Sprintf("%s - - [%s] \"%s %s HTTP/1.1\" %d 512 \"-\" \"%s\"\n", r.Addr, at.Format("02/Jan/2006:15:04:05 -0700"), r.Method, r.Path, r.Status, r.Agent)
}
