// Package hostnames keeps the addresses of the host names in ignoreip. A name keeps its last answer for as long as it gets no other.
package hostnames

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/health"
)

const (
	timeout = 5 * time.Second
	// A name is asked for again after renewInterval, or after retryInterval while any fails.
	renewInterval, retryInterval = time.Minute, 10 * time.Second
)

var (
	namePattern = regexp.MustCompile(`^(?i)([a-z0-9_-]+\.)*[a-z][a-z0-9-]*\.?$`)
	// mistypedAddress is 192.0.2.l or 10.0.0.x.
	mistypedAddress = regexp.MustCompile(`^(\d+\.){2,3}[^.]*$`)
)

// IsName tells a host name from an address, and from a mistake in one.
func IsName(text string) bool {
	return len(text) <= 254 && namePattern.MatchString(text) && !mistypedAddress.MatchString(text)
}

// Settings say what is looked up.
type Settings struct {
	Names []string
	// Server is the name server's host:port, or empty for the system's.
	Server string
}

// Answers has the addresses of each name. It is never changed once it is handed out.
type Answers map[string][]netip.Addr

// LookUp asks for all names at once. One that fails keeps what earlier has for it, and is a problem.
func LookUp(ctx context.Context, settings Settings, earlier Answers) (answers Answers, problems []health.Problem) {
	if len(settings.Names) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	resolver := &net.Resolver{PreferGo: true, StrictErrors: true, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, cmp.Or(settings.Server, address))
	}}
	found := make([][]netip.Addr, len(settings.Names))
	failures := make([]error, len(settings.Names))
	var asking sync.WaitGroup
	for i, name := range settings.Names {
		asking.Go(func() { found[i], failures[i] = resolver.LookupNetIP(ctx, "ip", name) })
	}
	asking.Wait()
	answers = Answers{}
	for i, name := range settings.Names {
		answers[name] = inOrder(found[i])
		if failures[i] != nil {
			answers[name] = earlier[name]
			problems = append(problems, problemOf(name, failures[i], earlier[name]))
		}
	}
	return answers, problems
}

func inOrder(addrs []netip.Addr) []netip.Addr {
	for i, addr := range addrs {
		addrs[i] = addr.Unmap().WithZone("")
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return addrs
}

func problemOf(name string, err error, kept []netip.Addr) health.Problem {
	cause := err.Error()
	if failure, is := errors.AsType[*net.DNSError](err); is { // whose whole text names a server that may not have been asked
		cause = failure.Err
	}
	outcome := "so that host can be banned: correct the name, or write its address"
	if len(kept) > 0 {
		outcome = fmt.Sprintf("so its last answer holds, %v", kept)
	}
	return health.Problem{Kind: health.Unresolved, Subject: name, Message: fmt.Sprintf("%s in ignoreip does not resolve (%s), %s", name, cause, outcome)}
}

// A Keeper renews the answers. It is safe for concurrent use.
type Keeper struct {
	onChange func(Answers)
	// renewals ticks only while there are names.
	renewals *time.Ticker

	// asking is held during a round, so that an older one cannot undo a newer.
	asking   sync.Mutex
	settings Settings

	mu       sync.Mutex
	answers  Answers
	problems []health.Problem
}

// NewKeeper begins with the answers from before a restart.
func NewKeeper(saved Answers, onChange func(Answers)) *Keeper {
	k := &Keeper{onChange: onChange, answers: saved, renewals: time.NewTicker(renewInterval)}
	k.renewals.Stop()
	onChange(saved)
	return k
}

// Configure returns once the names are looked up, so that no line counts before.
func (k *Keeper) Configure(ctx context.Context, settings Settings) {
	k.asking.Lock()
	defer k.asking.Unlock()
	k.settings = settings
	k.renewLocked(ctx)
}

// Run renews until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.renewals.C:
			k.asking.Lock()
			k.renewLocked(ctx)
			k.asking.Unlock()
		}
	}
}

func (k *Keeper) renewLocked(ctx context.Context) {
	earlier := k.Answers()
	answers, problems := LookUp(ctx, k.settings, earlier)
	if !maps.EqualFunc(answers, earlier, slices.Equal) {
		k.onChange(answers)
	}
	switch {
	case len(problems) > 0:
		k.renewals.Reset(retryInterval)
	case len(answers) > 0:
		k.renewals.Reset(renewInterval)
	default:
		k.renewals.Stop()
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.answers = answers
	k.problems = problems
}

// Answers are the latest.
func (k *Keeper) Answers() Answers {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.answers
}

// Problems names those that failed in the last round.
func (k *Keeper) Problems() []health.Problem {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.problems
}
