package admin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/guard/apikey"
	"github.com/edgeban/edgeban/internal/guard/zone"
	"github.com/edgeban/edgeban/internal/registry"
)

func (a *Admin) tier(name string) (_ apikey.Tier, known bool) {
	if override := a.Registry.Override(name); override != nil {
		return *override, true
	}
	tier, known := a.Config().Tiers[name]
	return tier, known
}

func (a *Admin) tierNames() []string { return slices.Sorted(maps.Keys(a.Config().Tiers)) }

func (a *Admin) checkTier(name string) error {
	if names := a.tierNames(); !slices.Contains(names, strings.ToLower(name)) {
		return fmt.Errorf("there is no such tier: add a [tier NAME] to limit.d and reload, or choose from: %s", cmp.Or(strings.Join(names, ", "), "none yet"))
	}
	return nil
}

func (a *Admin) setTier(user string, change control.TierChange) (_ control.Outcome, err error) {
	a.changing.Lock()
	defer a.changing.Unlock()
	override := &registry.Override{Name: strings.ToLower(change.Name)}
	tier, _ := a.tier(override.Name)
	err = a.checkTier(change.Name)
	if err == nil && change.Rate != "" {
		tier.Rate, err = zone.ParseRate(change.Rate)
	}
	if err == nil && change.Quota != "" {
		tier, err = tier.WithQuota(change.Quota)
	}
	tier.Burst = *cmp.Or(change.Burst, &tier.Burst)
	if !change.Reset {
		override.Numbers = &tier
	}
	if err = cmp.Or(err, tier.Validate()); err != nil {
		return control.Outcome{}, err
	}
	return a.changeRegistry(a.stamp(registry.Entry{Tier: override}, user, "")), nil
}

func (a *Admin) listTiers(string, control.None) (tiers []control.TierStatus, _ error) {
	for _, name := range a.tierNames() {
		tier, _ := a.tier(name)
		overridden := a.Registry.Override(name) != nil
		tiers = append(tiers, control.TierStatus{Name: name, Rate: tier.Rate.String(), Burst: tier.Burst, Quota: tier.QuotaText(), Overridden: overridden})
	}
	return tiers, nil
}
