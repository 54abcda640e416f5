// Package crawler tells a search engine from a client that only says it is one, by forward-confirmed reverse DNS.
package crawler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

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
	// maxCached bounds each of the two caches. A client that is pushed out costs one more lookup.
	maxCached = 50_000

	crawlerMemory, otherMemory = 24 * time.Hour, 10 * time.Minute
)

// A verifier is safe for concurrent use.
type verifier struct {
	domains  []string
	resolver *net.Resolver
	slots    chan struct{}
	notices  *health.Notices
	// fate is what becomes of a client that could not be looked up: banned, or challenged.
	fate string
	// Search engines have a cache of their own, so that no flood of other clients pushes them out.
	engines, others *lru.Cache[netip.Addr, answer]
}

type answer struct {
	name  string
	until time.Time
}

// newVerifier notes when name servers fail.
func newVerifier(settings Settings, fate string, notices *health.Notices) *verifier {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, cmp.Or(settings.Resolver, address))
		if err == nil { // the resolver itself would wait 5 s
			time.AfterFunc(tryTimeout, func() { _ = conn.SetDeadline(time.Now()) }) // which fails once it is closed
		}
		return conn, err
	}
	v := &verifier{domains: settings.Domains, resolver: &net.Resolver{PreferGo: true, Dial: dial}, notices: notices, fate: fate, slots: make(chan struct{}, maxLookups)}
	v.engines, _ = lru.New[netip.Addr, answer](maxCached) // which fails only for a size below one
	v.others, _ = lru.New[netip.Addr, answer](maxCached)
	return v
}

// verify never blocks. If it returns true, it later calls done on another goroutine, with the
// crawler's name or nothing. If it returns false, the address is not to be taken for a crawler.
func (v *verifier) verify(addr netip.Addr, done func(name string)) (pending bool) {
	if name, known := v.recall(addr); name != "" {
		go done(name)
		return true
	} else if known {
		return false
	}
	select {
	case v.slots <- struct{}{}:
	default:
		v.note("busy", "too many clients are being looked up at once, so further ones are "+v.fate+" without a lookup")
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
			v.note("slow", "a name server did not answer within a second, so lookups wait for the next try: check resolver in [clients], or /etc/resolv.conf")
		}
		done(name)
		if err != nil {
			v.checkResolver(addr)
		}
	}()
	return true
}

// recall returns no name for an address that is known to be no crawler's.
func (v *verifier) recall(addr netip.Addr) (name string, known bool) {
	if cached, _ := v.engines.Get(addr); time.Now().Before(cached.until) {
		return cached.name, true
	}
	cached, _ := v.others.Get(addr)
	return "", time.Now().Before(cached.until)
}

func (v *verifier) note(subject, message string) {
	v.notices.Note(health.Problem{Kind: health.Verifier, Subject: "search engines: " + subject, Message: "search engines are not verified well: " + message})
}

// lookUp returns an error if a question got no answer, not even a no.
func (v *verifier) lookUp(addr netip.Addr) (name string, err error) {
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
func (v *verifier) checkResolver(asked netip.Addr) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if _, err := v.resolver.LookupNS(ctx, v.domains[0]+"."); unanswered(err) != nil {
		v.note("silent", fmt.Sprintf("no name server answers, so %s was %s without a lookup and may be one: check resolver in [clients], or /etc/resolv.conf", asked, v.fate))
	}
}

func (v *verifier) remember(addr netip.Addr, name string) {
	if name == "" {
		v.others.Add(addr, answer{until: time.Now().Add(otherMemory)})
	} else {
		v.engines.Add(addr, answer{name: name, until: time.Now().Add(crawlerMemory)})
	}
}
