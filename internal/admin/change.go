package admin

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/audit"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/safetext"
)

// A change is an operator's decision on its way into the ledger.
type change struct {
	*Admin
	control.Outcome
	template banner.Record
	clients  []netip.Prefix
	// named has the address that was given for a client, if that is a prefix.
	named   map[netip.Prefix]netip.Addr
	now     time.Time
	entered []banner.Record
	shown   int
	// shortens is true if a ban takes the place of a longer one.
	shortens bool
}

// newChange checks all of a request, so that a mistake in it changes nothing.
func (a *Admin) newChange(kind banner.Kind, user string, request control.BanRequest) (*change, error) {
	current, now := a.Config(), clock.Now()
	if len(request.Reason) > maxReason {
		return nil, fmt.Errorf("the reason is longer than %d bytes: shorten it", maxReason)
	}
	c := &change{Admin: a, now: now, named: map[netip.Prefix]netip.Addr{}, shown: cmp.Or(request.Shown, math.MaxInt), template: banner.Record{
		Kind: kind, At: now.UTC(), Keep: now.Add(unbanMemory).UTC(), Node: current.Node, User: user, Reason: safetext.Escape(request.Reason),
	}}
	if kind != banner.Unban {
		if request.For < 0 || request.For > detector.Forever || request.For == 0 && kind == banner.Ban {
			return nil, errors.New("the duration must be from a second to 100 years")
		}
		c.template.Until = c.template.At.Add(request.For)
		c.template.Keep = c.template.Until.Add(endedMemory)
	}
	c.clients = make([]netip.Prefix, 0, len(request.Clients))
	for _, text := range request.Clients {
		prefix, err := c.clientOf(text, kind, request.Force)
		if err != nil {
			return nil, err
		}
		c.clients = append(c.clients, prefix)
	}
	slices.SortFunc(c.clients, netip.Prefix.Compare)
	c.clients = slices.Compact(c.clients)
	return c, nil
}

func (c *change) clientOf(text string, kind banner.Kind, force bool) (netip.Prefix, error) {
	prefix, err := client.ParsePrefix(text)
	if err != nil {
		return prefix, err
	}
	// An address stands for the prefix that it is counted by, unless that would get round its protection.
	if counted := c.Rules().Prefix(prefix.Addr()); counted != prefix && !strings.Contains(text, "/") {
		if _, spared := c.Ledger.Spared(prefix, c.now); kind != banner.Ban || !spared {
			c.named[counted] = prefix.Addr()
			prefix = counted
		}
	}
	if client.IsWide(prefix) && kind != banner.Unban && !force {
		return prefix, fmt.Errorf("%s is wider than /%d (IPv6: /%d): add --force if you mean it", prefix, client.WidestIPv4, client.WidestIPv6)
	}
	return prefix, nil
}

// eachClient ends early if the daemon is stopping.
func (c *change) eachClient(yield func(netip.Prefix) bool) {
	for i, prefix := range c.clients {
		if len(c.entered) >= recordsAtOnce && len(c.clients)-i > audit.MaxLogged {
			c.publish()
			_, _ = c.flush(true) // finish reports what still fails then
			if c.isStopping() {
				c.Failures = append(c.Failures, fmt.Sprintf("the daemon is stopping, so only the %d lowest of %d addresses were dealt with: run the same command again", i, len(c.clients)))
				return
			}
		}
		if !yield(prefix) {
			return
		}
	}
}

func (a *Admin) isStopping() bool {
	select {
	case <-a.Stopping:
		return true
	default:
		return false
	}
}

// bansOn reports whether enforced bans lie within a prefix, and names one that lies around it and is to stay.
func (c *change) bansOn(prefix netip.Prefix) (within bool, around netip.Prefix) {
	bites := func(r banner.Record) bool {
		return r.Kind == banner.Ban && r.Enforce != banner.Observe && r.InForce(c.now)
	}
	for _, records := range c.Ledger.WalkWithin(prefix).All() {
		if slices.ContainsFunc(records, bites) {
			within = true
			break
		}
	}
	if _, spared := c.Ledger.Spared(prefix, c.now); spared {
		return within, around
	}
	// A change goes from wide to narrow, so a ban around the prefix that it lifts is gone by now.
	for _, r := range c.Ledger.Covering(prefix) {
		if r.Client != prefix && bites(r) {
			around = r.Client
		}
	}
	return within, around
}

// enter tells the operator of the record only if it does what was asked.
func (c *change) enter(record banner.Record, prefix netip.Prefix, effective bool) {
	record.Client = prefix
	var err error
	merge := func() {
		record, err = c.Ledger.Decree(record, c.now)
		if err == nil {
			c.Trail.AddToHistory(record, "")
		}
	}
	if record.Kind == banner.Unban && prefix != c.Rules().Prefix(prefix.Addr()) {
		merge() // which may take too long to hold the saver up
	} else {
		c.Saver.Together(merge)
	}
	if err != nil {
		c.Failures = append(c.Failures, client.Name(prefix)+": "+err.Error())
		return
	}
	c.entered = append(c.entered, record)
	if !effective {
		return
	}
	c.Count++
	if c.Count <= c.shown {
		c.Done = append(c.Done, control.EntryOf(record))
	}
}

func (c *change) publish() {
	c.share(c.entered...)
	c.Trail.CountAndLog(audit.ByOperator, c.entered)
	c.entered = c.entered[:0]
}

// finish confirms a change only once the kernel and the disk have it.
func (c *change) finish() control.Outcome {
	c.publish()
	if c.template.Kind == banner.Ban && c.Registry.Mode(clock.Now()).Name == registry.Observe {
		c.Notes = append(c.Notes, "the mode is observe, so no ban is enforced until that ends")
	}
	c.confirm(&c.Outcome, c.template.Kind == banner.Ban && !c.shortens)
	return c.Outcome
}
