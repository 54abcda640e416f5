// Package crawler tells a search engine from a client that only says it is one, by forward-confirmed reverse DNS.
package crawler

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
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
	timeout = 2 * time.Second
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

	mu    sync.Mutex
	known map[netip.Addr]answer
}

type answer struct {
	name  string
	until time.Time
}

// New asks the name server at host:port, or the system's if that is empty.
func New(domains []string, server string) *Verifier {
	resolver := &net.Resolver{PreferGo: true}
	if server != "" {
		resolver.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, server)
		}
	}
	return &Verifier{domains: domains, resolver: resolver, slots: make(chan struct{}, maxLookups), known: map[netip.Addr]answer{}}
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
		return false
	}
	go func() {
		name := v.lookUp(addr)
		<-v.slots
		v.remember(addr, name)
		done(name)
	}()
	return true
}

func (v *Verifier) lookUp(addr netip.Addr) string {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	names, _ := v.resolver.LookupAddr(ctx, addr.String()) // no answer is no proof
	for _, name := range names {
		name = strings.ToLower(strings.TrimSuffix(name, "."))
		if !slices.ContainsFunc(v.domains, func(domain string) bool { return strings.HasSuffix("."+name, "."+domain) }) {
			continue
		}
		addrs, _ := v.resolver.LookupNetIP(ctx, map[bool]string{true: "ip4", false: "ip6"}[addr.Is4()], name+".")
		if slices.ContainsFunc(addrs, func(other netip.Addr) bool { return other.Unmap() == addr }) {
			return name
		}
	}
	return ""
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
