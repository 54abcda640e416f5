package daemon

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/limiter"
)

func (d *daemon) tier(name string) (_ limiter.Tier, known bool) {
	if override := d.registry.Override(name); override != nil {
		return *override, true
	}
	tier, known := d.settings.Load().Tiers[name]
	return tier, known
}

func (d *daemon) tierNames() []string { return slices.Sorted(maps.Keys(d.settings.Load().Tiers)) }

func (d *daemon) checkTier(name string) error {
	if names := d.tierNames(); !slices.Contains(names, strings.ToLower(name)) {
		return fmt.Errorf("there is no such tier: add a [tier NAME] to limit.d and reload, or choose from: %s", cmp.Or(strings.Join(names, ", "), "none yet"))
	}
	return nil
}

func (d *daemon) setTier(user string, change control.TierChange) (_ control.Outcome, err error) {
	d.decreeing.Lock()
	defer d.decreeing.Unlock()
	override := &registry.Override{Name: strings.ToLower(change.Name)}
	tier, _ := d.tier(override.Name)
	err = d.checkTier(change.Name)
	if err == nil && change.Rate != "" {
		tier.Rate, err = config.ParseRate(change.Rate)
	}
	if err == nil && change.Quota != "" {
		tier, err = config.WithQuota(tier, change.Quota)
	}
	tier.Burst = *cmp.Or(change.Burst, &tier.Burst)
	if !change.Reset {
		override.Numbers = &tier
	}
	if err = cmp.Or(err, tier.Validate()); err != nil {
		return control.Outcome{}, err
	}
	return d.decree(d.stamp(&registry.Entry{Tier: override}, user, "")), nil
}

func (d *daemon) listTiers(string, control.None) (tiers []control.TierStatus, _ error) {
	for _, name := range d.tierNames() {
		tier, _ := d.tier(name)
		status := describeTier(tier)
		status.Name = name
		status.Overridden = d.registry.Override(name) != nil
		tiers = append(tiers, status)
	}
	return tiers, nil
}

func describeTier(t limiter.Tier) control.TierStatus {
	status := control.TierStatus{Rate: "none", Burst: t.Burst, Quota: "none"}
	if t.Rate.Requests > 0 {
		per := duration.Format(t.Rate.Per)
		if len(per) == len("1s") {
			per = strings.TrimPrefix(per, "1")
		}
		status.Rate = fmt.Sprintf("%dr/%s", t.Rate.Requests, per)
	}
	if t.Quota > 0 {
		status.Quota = fmt.Sprint(t.Quota, map[bool]string{false: "/d", true: "/mo"}[t.Monthly])
	}
	return status
}
