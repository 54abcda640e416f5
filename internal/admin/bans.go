package admin

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/jail"
)

const (
	// unbanMemory is how long an unban voids older bans, which a host that was away may still hold.
	unbanMemory = 30 * 24 * time.Hour
	// endedMemory is how long explain still shows a ban by hand or an exemption that has ended.
	endedMemory = time.Hour
	maxReason   = 500
	// recordsAtOnce is how far a large change may run ahead of the kernel and the disk, and so what a new ban can wait for.
	recordsAtOnce = 2500

	// maxPortRanges bounds the firewall's rules, and so the time that a start takes.
	maxPortRanges = 1000
)

var everyone = []string{"0.0.0.0/0", "::/0"}

func (a *Admin) ban(user string, request control.BanRequest) (control.Outcome, error) {
	j := a.runningJail(request.Jail)
	if j != nil {
		request.For = j.Policy.Ladder[len(j.Policy.Ladder)-1].Duration
		request.Ports = string(j.Ports)
	} else if request.Jail != "" {
		return control.Outcome{}, errNoJail(request.Jail)
	}
	c, err := a.newChange(banner.Ban, user, request)
	if err != nil {
		return control.Outcome{}, err
	}
	c.template.Jail = jail.Manual
	c.template.Enforce = banner.Drop
	sitePorts := a.Config().Nginx.Ports
	c.template.Ports, err = banner.ParsePorts(cmp.Or(request.Ports, string(sitePorts)))
	if err != nil {
		return control.Outcome{}, err
	}
	if c.template.Ports != sitePorts && !a.hasRoomFor(c.template.Ports, c.now) {
		return control.Outcome{}, fmt.Errorf("the bans in force would name more than %d ports or ranges in different sets, each of which slows every packet: use the --port of an earlier ban, or all", maxPortRanges)
	}
	operator, _ := netip.ParseAddr(request.Operator) // no prefix contains the zero address
	operator = client.Canonical(operator)
	_, operatorSafe := a.Ledger.Spared(client.Single(operator), c.now)
	mayLockOut := !request.Force && !operatorSafe && c.template.Ports != banner.WebPorts && c.template.Ports != sitePorts
	for prefix := range c.eachClient {
		switch reason, spared := a.Ledger.Spared(prefix, c.now); {
		case spared:
			c.Failures = append(c.Failures, fmt.Sprintf("%s is never banned: it is %s", client.Name(prefix), reason))
		case mayLockOut && prefix.Contains(operator):
			c.Failures = append(c.Failures, fmt.Sprintf("%s holds the address that you are logged in from: use edgeban ban --force if you mean it", client.Name(prefix)))
		case j == nil:
			c.noteShortening(prefix)
			c.enter(c.template, prefix, true)
		case !c.isBannedIn(j.Name, prefix, c.now):
			c.enterInJail(inJail(c.template, j), prefix, false)
		}
	}
	return c.finish(), nil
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

func (c *change) noteShortening(prefix netip.Prefix) {
	for _, r := range c.Ledger.Covering(prefix) {
		replaced := r.Client == prefix && r.Jail == jail.Manual && r.Ports == c.template.Ports
		if replaced && r.Until.Sub(c.template.Until) > time.Second {
			c.shortens = true
			c.Notes = append(c.Notes, fmt.Sprintf("this shortens the ban of %s, which had %s left", client.Name(prefix), duration.Format(r.Until.Sub(c.now))))
		}
	}
}

func (a *Admin) unban(user string, request control.BanRequest) (control.Outcome, error) {
	if request.All {
		request.Clients = everyone
	}
	c, err := a.newChange(banner.Unban, user, request)
	if err != nil {
		return control.Outcome{}, err
	}
	if request.Jail != "" {
		c.unbanInJail(request.Jail)
		return c.finish(), nil
	}
	// liftedAround is the last prefix that had bans. They may have covered the clients within it, which come next.
	var liftedAround netip.Prefix
	for prefix := range c.eachClient {
		lifted, wider := c.bansOn(prefix)
		if lifted {
			liftedAround = prefix
		}
		c.enter(c.template, prefix, !wider.IsValid())
		name := client.Name(prefix)
		switch {
		case wider.IsValid():
			c.Failures = append(c.Failures, fmt.Sprintf("%s is still banned as a part of %s: unban that, or exempt it with edgeban allow %[1]s", name, wider))
		case !liftedAround.Overlaps(prefix) && !request.All:
			c.Notes = append(c.Notes, name+" was not banned; its strikes and offences are cleared")
			if c.Count <= request.Shown {
				c.NotBanned = append(c.NotBanned, name)
			}
		}
		if request.All || client.IsWide(prefix) {
			continue
		}
		if rule := a.refusingRule(prefix.Addr()); rule != "" {
			c.Notes = append(c.Notes, fmt.Sprintf("the rule %s still turns %s away: change that, or exempt it with edgeban allow %[2]s", rule, name))
		}
	}
	c.unlockClients()
	return c.finish(), nil
}

// allow also lifts the client's bans, or they would come back when the exemption ends.
func (a *Admin) allow(user string, request control.BanRequest) (control.Outcome, error) {
	c, err := a.newChange(banner.Exemption, user, request)
	if err != nil {
		return control.Outcome{}, err
	}
	for prefix := range c.eachClient {
		if lifted, _ := c.bansOn(prefix); request.For > 0 {
			unban := c.template
			unban.Kind = banner.Unban
			unban.Until = time.Time{}
			unban.Keep = unban.At.Add(unbanMemory)
			unban.Client = prefix
			if lifted {
				c.enter(unban, prefix, true)
			} else {
				unban, _ = a.Ledger.Decree(unban, c.now) // clears the counts; only a ban can be refused
				a.share(unban)
			}
		}
		c.enter(c.template, prefix, true)
		if reason, spared := a.Ledger.Spared(prefix, clock.Now()); spared && request.For == 0 {
			c.Notes = append(c.Notes, fmt.Sprintf("%s is still never banned: it is %s", client.Name(prefix), reason))
		}
	}
	return c.finish(), nil
}
