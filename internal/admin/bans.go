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
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/safetext"
)

const (
	// unbanMemory is how long an unban voids older bans, which a host that was away may still hold.
	unbanMemory = 30 * 24 * time.Hour
	// endedMemory is how long explain still shows a ban by hand or an exemption that has ended.
	endedMemory = time.Hour
	maxReason   = 500
	// recordsAtOnce is how far a large order may run ahead of the kernel and the disk, and so what a new ban can wait for.
	recordsAtOnce = 2500

	// maxPortRanges bounds the firewall's rules, and so the time that a start takes.
	maxPortRanges = 1000

	widestIPv4, widestIPv6 = 16, 32
)

var everyone = []string{"0.0.0.0/0", "::/0"}

// An order is an operator's decision on its way into the ledger.
type order struct {
	*Admin
	control.Outcome
	template banner.Record
	clients  []netip.Prefix
	now      time.Time
	entered  []banner.Record
	shown    int
	// shortens is true if a ban takes the place of a longer one.
	shortens bool
}

// newOrder checks all of a request, so that a mistake in it changes nothing.
func (a *Admin) newOrder(kind banner.Kind, user string, request control.Order) (*order, error) {
	current, now := a.Config(), clock.Now()
	if len(request.Reason) > maxReason {
		return nil, fmt.Errorf("the reason is longer than %d bytes: shorten it", maxReason)
	}
	o := &order{Admin: a, now: now, shown: cmp.Or(request.Shown, math.MaxInt), template: banner.Record{
		Kind: kind, At: now.UTC(), Keep: now.Add(unbanMemory).UTC(), Node: current.Node, User: user, Reason: safetext.Escape(request.Reason),
	}}
	if kind != banner.Unban {
		if request.For < 0 || request.For > detector.Forever || request.For == 0 && kind == banner.Ban {
			return nil, errors.New("the duration must be from a second to 100 years")
		}
		o.template.Until = o.template.At.Add(request.For)
		o.template.Keep = o.template.Until.Add(endedMemory)
	}
	o.clients = make([]netip.Prefix, 0, len(request.Clients))
	for _, text := range request.Clients {
		prefix, err := client.ParsePrefix(text)
		if err != nil {
			return nil, err
		}
		// An address stands for the prefix that it is counted by, unless that would get round its protection.
		if counted := a.Rules().Prefix(prefix.Addr()); counted != prefix && !strings.Contains(text, "/") {
			if _, spared := a.Ledger.Spared(prefix, now); kind != banner.Ban || !spared {
				prefix = counted
			}
		}
		wide := prefix.Addr().Is4() && prefix.Bits() < widestIPv4 || prefix.Addr().Is6() && prefix.Bits() < widestIPv6
		if wide && kind != banner.Unban && !request.Force {
			return nil, fmt.Errorf("%s is wider than /%d (IPv6: /%d): add --force if you mean it", prefix, widestIPv4, widestIPv6)
		}
		o.clients = append(o.clients, prefix)
	}
	slices.SortFunc(o.clients, netip.Prefix.Compare)
	o.clients = slices.Compact(o.clients)
	return o, nil
}

func (a *Admin) ban(user string, request control.Order) (control.Outcome, error) {
	o, err := a.newOrder(banner.Ban, user, request)
	if err != nil {
		return control.Outcome{}, err
	}
	o.template.Jail, o.template.Enforce = jail.Manual, banner.Drop
	sitePorts := a.Config().Nginx.Ports
	o.template.Ports, err = banner.ParsePorts(cmp.Or(request.Ports, string(sitePorts)))
	if err != nil {
		return control.Outcome{}, err
	}
	if o.template.Ports != sitePorts && !a.hasRoomFor(o.template.Ports, o.now) {
		return control.Outcome{}, fmt.Errorf("the bans in force would name more than %d ports or ranges in different sets, each of which slows every packet: use the --port of an earlier ban, or all", maxPortRanges)
	}
	operator, _ := netip.ParseAddr(request.Operator) // no prefix contains the zero address
	operator = client.Canonical(operator)
	_, operatorSafe := a.Ledger.Spared(client.Single(operator), o.now)
	mayLockOut := !request.Force && !operatorSafe && o.template.Ports != banner.WebPorts && o.template.Ports != sitePorts
	for prefix := range o.eachClient {
		if reason, spared := a.Ledger.Spared(prefix, o.now); spared {
			o.Failures = append(o.Failures, fmt.Sprintf("%s is never banned: it is %s", client.Name(prefix), reason))
		} else if mayLockOut && prefix.Contains(operator) {
			o.Failures = append(o.Failures, fmt.Sprintf("%s holds the address that you are logged in from: add --force if you mean it", client.Name(prefix)))
		} else {
			o.noteShortening(prefix)
			o.enter(o.template, prefix, true)
		}
	}
	return o.finish(), nil
}

func (a *Admin) hasRoomFor(ports banner.Ports, now time.Time) bool {
	if ports == banner.AllPorts || ports == banner.WebPorts {
		return true
	}
	sets := a.Census.PortSets(now)
	if slices.Contains(sets, ports) {
		return true
	}
	ranges := 0
	for _, set := range append(sets, ports) {
		for range set.Ranges() {
			ranges++
		}
	}
	return ranges <= maxPortRanges
}

func (o *order) noteShortening(prefix netip.Prefix) {
	for _, r := range o.Ledger.Covering(prefix) {
		replaced := r.Client == prefix && r.Jail == jail.Manual && r.Ports == o.template.Ports
		if replaced && r.Until.Sub(o.template.Until) > time.Second {
			o.shortens = true
			o.Notes = append(o.Notes, fmt.Sprintf("this shortens the ban of %s, which had %s left", client.Name(prefix), duration.Format(r.Until.Sub(o.now))))
		}
	}
}

func (a *Admin) unban(user string, request control.Order) (control.Outcome, error) {
	if request.All {
		request.Clients = everyone
	}
	o, err := a.newOrder(banner.Unban, user, request)
	if err != nil {
		return control.Outcome{}, err
	}
	for prefix := range o.eachClient {
		lifted, wider := o.bansOn(prefix)
		o.enter(o.template, prefix, !wider.IsValid())
		name := client.Name(prefix)
		switch {
		case wider.IsValid():
			o.Failures = append(o.Failures, fmt.Sprintf("%s is still banned as a part of %s: unban that, or exempt it with edgeban allow %[1]s", name, wider))
		case !lifted && !request.All:
			o.Notes = append(o.Notes, name+" was not banned; its counts and history are cleared")
		}
	}
	o.unlockClients()
	return o.finish(), nil
}

// allow also lifts the client's bans, or they would come back when the exemption ends.
func (a *Admin) allow(user string, request control.Order) (control.Outcome, error) {
	o, err := a.newOrder(banner.Exemption, user, request)
	if err != nil {
		return control.Outcome{}, err
	}
	for prefix := range o.eachClient {
		if lifted, _ := o.bansOn(prefix); request.For > 0 {
			unban := o.template
			unban.Kind = banner.Unban
			unban.Until = time.Time{}
			unban.Keep = unban.At.Add(unbanMemory)
			unban.Client = prefix
			if lifted {
				o.enter(unban, prefix, true)
			} else {
				unban, _ = a.Ledger.Decree(unban, o.now) // clears the counts; only a ban can be refused
				a.share(unban)
			}
		}
		o.enter(o.template, prefix, true)
		if reason, spared := a.Ledger.Spared(prefix, clock.Now()); spared && request.For == 0 {
			o.Notes = append(o.Notes, fmt.Sprintf("%s is still never banned: it is %s", client.Name(prefix), reason))
		}
	}
	return o.finish(), nil
}

// eachClient ends early if the daemon is stopping.
func (o *order) eachClient(yield func(netip.Prefix) bool) {
	for i, prefix := range o.clients {
		if len(o.entered) >= recordsAtOnce && len(o.clients)-i > audit.MaxLogged {
			o.passOn()
			_, _ = o.flush(true) // finish reports what still fails then
			if o.isStopping() {
				o.Failures = append(o.Failures, fmt.Sprintf("the daemon is stopping, so only the %d lowest of %d addresses were dealt with: give the same order again", i, len(o.clients)))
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
func (o *order) bansOn(prefix netip.Prefix) (within bool, around netip.Prefix) {
	bites := func(r banner.Record) bool {
		return r.Kind == banner.Ban && r.Enforce != banner.Observe && r.InForce(o.now)
	}
	for _, records := range o.Ledger.WalkWithin(prefix).All() {
		if slices.ContainsFunc(records, bites) {
			within = true
			break
		}
	}
	if _, spared := o.Ledger.Spared(prefix, o.now); spared {
		return within, around
	}
	// The order goes from wide to narrow, so a ban around the prefix that it lifts is gone by now.
	for _, r := range o.Ledger.Covering(prefix) {
		if r.Client != prefix && bites(r) {
			around = r.Client
		}
	}
	return within, around
}

// enter tells the operator of the record only if it does what was asked.
func (o *order) enter(record banner.Record, prefix netip.Prefix, effective bool) {
	record.Client = prefix
	var err error
	merge := func() {
		record, err = o.Ledger.Decree(record, o.now)
		if err == nil {
			o.Trail.Store(record, "")
		}
	}
	if record.Kind == banner.Unban && prefix != o.Rules().Prefix(prefix.Addr()) {
		merge() // which may take too long to hold the saver up
	} else {
		o.Saver.Together(merge)
	}
	if err != nil {
		o.Failures = append(o.Failures, client.Name(prefix)+": "+err.Error())
		return
	}
	o.entered = append(o.entered, record)
	if !effective {
		return
	}
	o.Count++
	if o.Count <= o.shown {
		o.Done = append(o.Done, control.EntryOf(record))
	}
}

func (o *order) passOn() {
	o.share(o.entered...)
	o.Trail.Announce(audit.ByOperator, o.entered)
	o.entered = o.entered[:0]
}

// finish confirms an order only once the kernel and the disk have it.
func (o *order) finish() control.Outcome {
	o.passOn()
	if o.template.Kind == banner.Ban && o.Registry.Mode(clock.Now()).Name == registry.Observe {
		o.Notes = append(o.Notes, "the mode is observe, so no ban is enforced until that ends")
	}
	o.confirm(&o.Outcome, o.template.Kind == banner.Ban && !o.shortens)
	return o.Outcome
}
