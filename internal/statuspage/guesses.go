package statuspage

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
)

const (
	// A wrong password costs its client ownCost and all clients sharedCost, of an allowance that comes back as time passes.
	ownCost, sharedCost, allowance = time.Second, time.Second / 10, 30 * time.Second
	// maxGuessers is more than can guess while a debt lasts.
	maxGuessers = 2000
)

// A guesser is a client as one source names it.
type guesser struct {
	header string
	client netip.Prefix
}

// guessersOf takes both headers of a proxy on this host, since it is not known which that sets. The other is the client's
// own word: that can neither free it from its debt, nor put a debt on one who does not send the header.
func guessersOf(r *http.Request, rules *client.Rules) (guessers []guesser) {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	if addr, found := client.RealIP(r); found && peer.Addr().IsLoopback() {
		guessers = append(guessers, guesser{"X-Real-IP", rules.Prefix(addr)})
	}
	if addr, found := rules.Forwarded([]byte(strings.Join(r.Header["X-Forwarded-For"], ","))); found && peer.Addr().IsLoopback() {
		guessers = append(guessers, guesser{"X-Forwarded-For", rules.Prefix(addr)})
	}
	if guessers == nil {
		return []guesser{{"", rules.Prefix(rules.Sender(r).Addr)}}
	}
	return guessers
}

// guesses slows wrong passwords. The shared allowance bounds one who has many addresses, or a proxy that lets it name any.
// It does not hold for a client that has given the right password before, so that no such attack locks an operator out.
type guesses struct {
	mu sync.Mutex
	// paidUp has when each debt ends, and allPaidUp the shared one.
	paidUp    *simplelru.LRU[guesser, time.Time]
	allPaidUp time.Time
	proven    *simplelru.LRU[guesser, struct{}]
}

func newGuesses() *guesses {
	g := &guesses{}
	g.paidUp, _ = simplelru.NewLRU[guesser, time.Time](maxGuessers, nil) // which fails only for a size below one
	g.proven, _ = simplelru.NewLRU[guesser, struct{}](maxGuessers, nil)
	return g
}

// admit refuses the right password too, or the refusal would tell it from a wrong one.
func (g *guesses) admit(guessers []guesser, isRight bool, now time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	isInDebt := func(who guesser) bool {
		paidUp, _ := g.paidUp.Get(who)
		return paidUp.Sub(now) > allowance
	}
	isStranger := func(who guesser) bool { return !g.proven.Contains(who) }
	if slices.ContainsFunc(guessers, isInDebt) || g.allPaidUp.Sub(now) > allowance && slices.ContainsFunc(guessers, isStranger) {
		return false
	}
	for _, who := range guessers {
		if isRight {
			g.proven.Add(who, struct{}{})
		} else {
			paidUp, _ := g.paidUp.Get(who)
			g.paidUp.Add(who, clock.Later(paidUp, now).Add(ownCost))
		}
	}
	if !isRight {
		g.allPaidUp = clock.Later(g.allPaidUp, now).Add(sharedCost)
	}
	return true
}
