package admin

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/action"
	"github.com/edgeban/edgeban/internal/audit"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/safetext"
	"github.com/edgeban/edgeban/internal/source/catalog"
	"github.com/edgeban/edgeban/internal/source/file"
)

// This file has what is asked of one jail, as fail2ban's users do.

// runningJail returns nil if none has that name.
func (a *Admin) runningJail(name string) *jail.Settings { return jailNamed(a.Config().Enabled(), name) }

func jailNamed(jails []*jail.Settings, name string) *jail.Settings {
	if i := slices.IndexFunc(jails, func(j *jail.Settings) bool { return strings.EqualFold(j.Name, name) }); i >= 0 {
		return jails[i]
	}
	return nil
}

func errNoJail(name string) error {
	return fmt.Errorf("no jail named %q runs: see edgeban status", name)
}

func (a *Admin) describeJail(_, name string) (control.JailDetail, error) {
	j, now := a.runningJail(name), clock.Now()
	if j == nil {
		return control.JailDetail{}, errNoJail(name)
	}
	first := j.Policy.Ladder[0]
	detail := control.JailDetail{Window: j.Policy.Window, Strikes: first.Strikes, BanTime: first.Duration, Failing: a.Pipeline.Failing(j.Name, now), TotalBans: a.TotalBans(j.Name)}
	for _, pattern := range j.Logs {
		if len(catalog.Files([]string{pattern})) == 0 {
			detail.Logs = append(detail.Logs, pattern)
			continue
		}
		paths, _ := file.Expand(pattern) // status reports one that is missing
		detail.Logs = append(detail.Logs, paths...)
	}
	var bans []banner.Record
	for r := range a.Ledger.Bans(now) {
		if r.Jail == j.Name && (r.Enforce != banner.Observe || j.Enforce == banner.Observe) {
			bans = append(bans, r)
		}
	}
	bans = slices.CompactFunc(bans, func(a, b banner.Record) bool { return a.Client == b.Client })
	slices.SortStableFunc(bans, func(a, b banner.Record) int { return a.Until.Compare(b.Until) })
	for _, r := range bans {
		detail.Bans = append(detail.Bans, control.EntryOf(r))
	}
	return detail, nil
}

// inJail gives a ban the terms of a jail's last rung.
func inJail(r banner.Record, j *jail.Settings) banner.Record {
	r.Jail = j.Name
	r.Ports = j.Ports
	r.Enforce = j.Enforce
	r.Rung = len(j.Policy.Ladder)
	r.Top = true
	r.Offences = 1
	// Only the ledger remembers the offence until the client comes back.
	r.Keep = clock.Later(r.Keep, r.Until.Add(j.Policy.Memory(r.Offences)))
	return r
}

// isBannedIn reports whether a jail has a ban of exactly that client which lasts past a time.
func (c *change) isBannedIn(jailName string, prefix netip.Prefix, past time.Time) bool {
	return slices.ContainsFunc(c.Ledger.Covering(prefix), func(r banner.Record) bool {
		return r.Kind == banner.Ban && r.Client == prefix && r.Jail == jailName && r.InForce(past)
	})
}

// enterInJail also runs the jail's actions.
func (c *change) enterInJail(r banner.Record, prefix netip.Prefix, imported bool) {
	before := c.Count
	c.enter(r, prefix, true)
	if c.Count > before {
		c.OnBan(action.Ban{Client: prefix, Addr: c.named[prefix], Jail: r.Jail, At: r.At, Until: r.Until, Reason: cmp.Or(r.Reason, "by "+r.User), Imported: imported})
	}
}

// unbanInJail lifts one jail's bans. An unban voids those of all jails, on every host, so the others are then entered again.
func (c *change) unbanInJail(jailName string) {
	for prefix := range c.eachClient {
		if !c.isBannedIn(jailName, prefix, c.now) {
			continue
		}
		others := slices.DeleteFunc(c.Ledger.Overlapping(prefix), func(r banner.Record) bool {
			lifted := r.Client == prefix && r.Jail == jailName
			return r.Kind != banner.Ban || lifted || r.Client.Bits() < prefix.Bits() || !r.InForce(c.now)
		})
		c.enter(c.template, prefix, true)
		for _, r := range others {
			if !r.Permanent() {
				r.At = c.template.At
			}
			r.User = c.template.User
			c.enter(r, r.Client, false)
		}
	}
}

// importBans leaves alone what was decided here since, so that it can be done twice.
func (a *Admin) importBans(user string, bans []control.ImportedBan) (control.Outcome, error) {
	c, err := a.newChange(banner.Ban, user, control.BanRequest{For: time.Second, Reason: "taken over from fail2ban", Shown: audit.MaxLogged})
	if err != nil {
		return control.Outcome{}, err
	}
	for _, ban := range bans {
		if len(c.entered) >= recordsAtOnce {
			c.publish()
			_, _ = c.flush(true) // finish reports what still fails then
		}
		c.importBan(ban)
	}
	slices.Sort(c.Notes)
	c.Notes = slices.Compact(c.Notes)
	return c.finish(), nil
}

func (c *change) importBan(ban control.ImportedBan) {
	prefix, err := c.clientOf(ban.Client, banner.Ban, false)
	if err != nil {
		c.Failures = append(c.Failures, fmt.Sprintf("a ban of [%s] was left out: %v", ban.Jail, err))
		return
	}
	r := c.template
	r.Client = prefix
	r.At = ban.At.UTC()
	r.Until = ban.Until.UTC()
	r.Keep = r.Until.Add(endedMemory)
	r, isBan := c.withTermsOf(ban.Jail, r)
	if !isBan {
		return
	}
	reason, spared := c.Ledger.Spared(prefix, c.now)
	switch err := r.Validate(); {
	case !r.InForce(c.now) || c.isBannedIn(r.Jail, prefix, r.Until.Add(-time.Second)):
	case err != nil:
		c.Failures = append(c.Failures, fmt.Sprintf("the ban of %s was left out, since %v", client.Name(prefix), err))
	case spared:
		c.Notes = append(c.Notes, fmt.Sprintf("%s was left out: it is %s", client.Name(prefix), reason))
	case c.Ledger.Standing(prefix.Addr(), c.now).UnbannedAt.After(r.At):
		c.Notes = append(c.Notes, client.Name(prefix)+" was left out: it has been unbanned here since")
	default:
		c.enterInJail(r, prefix, true)
	}
}

// withTermsOf makes a ban by hand of one whose jail does not run here, if that jail would drop the client. In others a ban may even mean access.
func (c *change) withTermsOf(jailName string, r banner.Record) (_ banner.Record, isBan bool) {
	if j := c.runningJail(jailName); j != nil {
		return inJail(r, j), true
	}
	j := jailNamed(c.Config().Jails, jailName)
	if j == nil || j.Enforce == banner.Observe || j.Enforce == banner.Challenge {
		c.Notes = append(c.Notes, fmt.Sprintf("the bans of [%s] were left out, since no jail of that name drops clients here: if one should, add it and import again", safetext.Excerpt([]byte(jailName))))
		return r, false
	}
	r.Jail = jail.Manual
	r.Enforce = banner.Drop
	r.Ports = j.Ports
	r.Reason += "'s [" + j.Name + "]"
	c.Notes = append(c.Notes, fmt.Sprintf("[%s] does not run here, so its bans are in the jail manual, on ports %s", j.Name, r.Ports))
	return r, true
}
