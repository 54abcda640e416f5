package admin

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/internal/rules"
	"github.com/edgeban/edgeban/internal/store"
)

// maxExplained bounds the records shown for a wide prefix.
const maxExplained = 100

func (a *Admin) list(_ string, request control.ListRequest) ([]control.Entry, error) {
	now := clock.Now()
	var entries []control.Entry
	if request.Exemptions {
		for _, r := range a.Ledger.Exemptions() {
			if r.InForce(now) {
				entries = append(entries, control.EntryOf(r))
			}
		}
		return entries, nil
	}
	for r := range a.Ledger.Bans(now) {
		if (r.Enforce == banner.Observe) == request.Observed && (request.Jail == "" || strings.EqualFold(request.Jail, r.Jail)) {
			entries = append(entries, control.EntryOf(r))
		}
	}
	named := func(jail string) bool { return strings.EqualFold(jail, request.Jail) }
	if jails := a.Config().JailNames(); len(entries) == 0 && request.Jail != "" && !slices.ContainsFunc(jails, named) {
		return nil, fmt.Errorf("no jail named %q runs: choose from %s", request.Jail, strings.Join(jails, ", "))
	}
	return entries, nil
}

// Explain says why a client is or is not banned.
func (a *Admin) Explain(text string) (control.Explanation, error) {
	asked, err := client.ParsePrefix(client.WithoutPort(text))
	if err != nil {
		return control.Explanation{}, err
	}
	now := clock.Now()
	counted := a.Rules().Prefix(asked.Addr())
	e := control.Explanation{Client: client.Name(asked), Current: []control.Entry{}, Past: []control.Entry{}, LockoutKeys: a.lockoutKeys()}
	e.Locks = []control.Lock{}
	e.Node = a.Config().Node
	e.Suspended = a.suspension()
	if asked.Bits() >= counted.Bits() {
		e.Client = client.Name(counted)
		e.Counts = a.Pipeline.Counts(asked.Addr(), now)
		e.LockList = a.locksWith(key.TagsOfClient(counted))
		e.Rules = a.rulesOn(asked.Addr())
	}
	e.Spared, _ = a.Ledger.Spared(asked, now)

	records := a.Ledger.Overlapping(asked)
	e.BannedWithin = a.countBannedWithin(asked, records, now)
	slices.SortStableFunc(records, func(a, b banner.Record) int { return b.At.Compare(a.At) })
	for i, r := range records {
		covers := r.Client.Bits() <= asked.Bits()
		if !covers && i >= maxExplained {
			e.Omitted++
			continue
		}
		entry := control.EntryOf(r)
		sameBan := func(later banner.Record) bool { return later.Client == r.Client && later.Jail == r.Jail }
		if r.Kind == banner.Ban && !slices.ContainsFunc(records[:i], sameBan) {
			entry.Lines, err = a.Saver.Evidence(store.BanKey{Client: r.Client, Jail: r.Jail})
			if err != nil {
				entry.Lines = []string{"(the lines cannot be read: " + err.Error() + ")"}
			}
		}
		if !r.InForce(now) {
			e.Past = append(e.Past, entry)
			continue
		}
		e.Current = append(e.Current, entry)
		if covers && r.Kind == banner.Ban && e.Spared == "" {
			e.Banned = e.Banned || r.Enforce.ShutsOut()
			e.Challenged = e.Challenged || r.Enforce == banner.Challenge
		}
	}
	return e, nil
}

// countBannedWithin takes the records of each client together.
func (a *Admin) countBannedWithin(asked netip.Prefix, records []banner.Record, now time.Time) (n int) {
	var counted netip.Prefix
	for _, r := range records {
		isBan := r.Kind == banner.Ban && r.InForce(now) && r.Enforce.ShutsOut()
		if !isBan || r.Client.Bits() <= asked.Bits() || r.Client == counted {
			continue
		}
		if _, spared := a.Ledger.Spared(r.Client, now); !spared {
			counted = r.Client
			n++
		}
	}
	return n
}

// LatestBans returns the enforced ones in force, one for each client and the latest first.
func (a *Admin) LatestBans(n int) (entries []control.Entry) {
	var latest []banner.Record
	for r := range a.Ledger.Bans(clock.Now()) {
		isTooOld := len(latest) == n && !r.At.After(latest[n-1].At)
		if isTooOld || r.Enforce == banner.Observe || slices.ContainsFunc(latest, func(other banner.Record) bool { return other.Client == r.Client }) {
			continue
		}
		i, _ := slices.BinarySearchFunc(latest, r, func(a, b banner.Record) int { return b.At.Compare(a.At) })
		latest = slices.Insert(latest, i, r)
		latest = latest[:min(len(latest), n)]
	}
	for _, r := range latest {
		entries = append(entries, control.EntryOf(r))
	}
	return entries
}

func (a *Admin) rulesOn(addr netip.Addr) []rules.Match {
	if a.Rules().Allows(addr) || a.Ledger.Standing(addr, clock.Now()).Exempt {
		return nil
	}
	return a.Engine.Explain(addr)
}

// refusingRule names the one that denies or drops all of an address's requests, if any.
func (a *Admin) refusingRule(addr netip.Addr) string {
	for _, m := range a.rulesOn(addr) {
		if m.Decides() && m.Action.Refuses() {
			return m.Name
		}
	}
	return ""
}
