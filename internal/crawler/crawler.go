// Package crawler tells a search engine from a client that only says it is one, by forward-confirmed reverse DNS.
package crawler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/health"
)

// Engines are the domains under which search engines name their crawlers.
var Engines = map[string][]string{
	"google": {"googlebot.com", "google.com"},
	"bing":   {"search.msn.com"},
	"apple":  {"applebot.apple.com"},
	"yandex": {"yandex.com", "yandex.net", "yandex.ru"},
	"baidu":  {"crawl.baidu.com", "crawl.baidu.jp"},
}

const (
	// timeout ends in a ban, since a client can make the name server of its own address hang.
	timeout = 5 * time.Second
	// tryTimeout is how long one name server may be silent before the next is asked, or the same again.
	tryTimeout = time.Second
	// Past maxLookups under way, bans are made without one.
	maxLookups = 1000
	// At maxCached the cache is thinned, which costs those clients one more lookup.
	maxCached = 100_000

	crawlerMemory, otherMemory = 24 * time.Hour, 10 * time.Minute
)

// A Verifier is safe for concurrent use.
type Verifier struct {
	domains  []string
	resolver *net.Resolver
	slots    chan struct{}
	notices  *health.Notices

	mu    sync.Mutex
	known map[netip.Addr]answer
}

type answer struct {
	name  string
	until time.Time
}

// New asks the name server at host:port, or the system's if that is empty. It notes when name servers fail.
func New(domains []string, server string, notices *health.Notices) *Verifier {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, cmp.Or(server, address))
		if err == nil { // the resolver itself would wait 5 s
			time.AfterFunc(tryTimeout, func() { _ = conn.SetDeadline(time.Now()) }) // which fails once it is closed
		}
		return conn, err
	}
	return &Verifier{
		domains: domains, resolver: &net.Resolver{PreferGo: true, Dial: dial}, notices: notices,
		slots: make(chan struct{}, maxLookups), known: map[netip.Addr]answer{},
	}
}

// Verify never blocks. If it returns true, it later calls done on another goroutine, with the
// crawler's name or nothing. If it returns false, the address is not to be taken for a crawler.
func (v *Verifier) Verify(addr netip.Addr, done func(name string)) (pending bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if cached := v.known[addr]; time.Now().Before(cached.until) {
		if cached.name != "" {
			go done(cached.name)
		}
		return cached.name != ""
	}
	select {
	case v.slots <- struct{}{}:
	default:
		v.note("busy", "too many clients are being looked up at once, so further ones are banned without a lookup")
		return false
	}
	go func() {
		defer func() { <-v.slots }()
		began := time.Now()
		name, err := v.lookUp(addr)
		if err == nil {
			v.remember(addr, name)
		}
		if name != "" && time.Since(began) > tryTimeout {
			v.note("slow", "a name server did not answer within a second, so bans wait for the next try: check resolver in [clients], or /etc/resolv.conf")
		}
		done(name)
		if err != nil {
			v.checkResolver(addr)
		}
	}()
	return true
}

func (v *Verifier) note(subject, message string) {
	v.notices.Note(health.Problem{Kind: health.Verifier, Subject: "search engines: " + subject, Message: "search engines are not verified well: " + message})
}

// lookUp returns an error if a question got no answer, not even a no.
func (v *Verifier) lookUp(addr netip.Addr) (name string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	network := "ip6"
	if addr.Is4() {
		network = "ip4"
	}
	names, err := v.resolver.LookupAddr(ctx, addr.String())
	for _, name := range names {
		name = strings.ToLower(strings.TrimSuffix(name, "."))
		if !slices.ContainsFunc(v.domains, func(domain string) bool { return strings.HasSuffix("."+name, "."+domain) }) {
			continue
		}
		var addrs []netip.Addr
		addrs, err = v.resolver.LookupNetIP(ctx, network, name+".")
		if slices.ContainsFunc(addrs, func(other netip.Addr) bool { return other.Unmap() == addr }) {
			return name, nil
		}
	}
	return "", unanswered(err)
}

func unanswered(err error) error {
	if failure, is := errors.AsType[*net.DNSError](err); is && failure.IsNotFound {
		return nil
	}
	return err
}

// checkResolver tells our name servers' failure from that of a client's own, which is common and proves nothing.
func (v *Verifier) checkResolver(banned netip.Addr) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if _, err := v.resolver.LookupNS(ctx, v.domains[0]+"."); unanswered(err) != nil {
		v.note("silent", fmt.Sprintf("no name server answers, so %s was banned without a lookup and may be one: check resolver in [clients], or /etc/resolv.conf", banned))
	}
}

func (v *Verifier) remember(addr netip.Addr, name string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.known) >= maxCached {
		maps.DeleteFunc(v.known, func(_ netip.Addr, a answer) bool { return a.name == "" || len(v.known) > maxCached/2 })
	}
	memory := crawlerMemory
	if name == "" {
		memory = otherMemory
	}
	v.known[addr] = answer{name, time.Now().Add(memory)}
}
