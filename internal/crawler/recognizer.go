package crawler

import (
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/edgeban/edgeban/internal/health"
)

// failureMemory keeps each request of a client whose name server hangs from waiting anew.
const failureMemory = 30 * time.Second

// enginePattern finds the crawler of one of the Engines in a user agent, or in a pattern for one.
var enginePattern = regexp.MustCompile(`(?i)google|bing|msnbot|applebot|yandex|baidu`)

// NamesEngine reports whether a text speaks of a search engine's crawler.
func NamesEngine(text string) bool { return enginePattern.MatchString(text) }

// Claims are the user agents that are worth a lookup, in the form of a filter's user_agent.
const Claims = "*bot*\n*spider*\n*crawl*\n*google*\n*bing*\n*yandex*"

// A Recognizer tells a request that waits whether its client is a search engine. It is safe for concurrent use.
type Recognizer struct {
	verifier *verifier
	lookups  singleflight.Group
}

// NewRecognizer knows all the Engines, besides the domains of the settings.
func NewRecognizer(settings Settings, notices *health.Notices) *Recognizer {
	settings.Domains = slices.Concat(append(slices.Collect(maps.Values(Engines)), settings.Domains)...)
	return &Recognizer{verifier: newVerifier(settings, "challenged", notices)}
}

// Knows reports whether IsEngine would answer at once.
func (r *Recognizer) Knows(addr netip.Addr) bool {
	_, known := r.verifier.recall(addr)
	return known
}

// IsEngine may take as long as the timeout of a lookup.
func (r *Recognizer) IsEngine(addr netip.Addr) bool {
	if name, known := r.verifier.recall(addr); known {
		return name != ""
	}
	_, _, _ = r.lookups.Do(addr.String(), func() (any, error) { // the caches have the result
		r.lookUp(addr)
		return nil, nil
	})
	name, _ := r.verifier.recall(addr)
	return name != ""
}

func (r *Recognizer) lookUp(addr netip.Addr) {
	done := make(chan struct{})
	if !r.verifier.verify(addr, func(string) { close(done) }) {
		return
	}
	<-done
	if !r.Knows(addr) {
		r.verifier.others.Add(addr, answer{until: time.Now().Add(failureMemory)})
	}
}
