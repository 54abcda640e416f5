package rules

import (
	"slices"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/banner/nft"
	"github.com/edgeban/edgeban/internal/rules/addrset"
)

// A drop is what one rule asks of the kernel: its addresses, as far as they are undecided.
type drop struct {
	name                 string
	dryRun               bool
	ports                banner.Ports
	addresses, undecided *addrset.Set
}

func (d drop) equal(other drop) bool {
	sameTerms := d.name == other.name && d.dryRun == other.dryRun && d.ports == other.ports
	return sameTerms && d.addresses.Equal(other.addresses) && d.undecided.Equal(other.undecided)
}

func (e *Engine) updateKernelLocked(s *ruleset) {
	if e.options.Kernel == nil {
		return
	}
	drops := s.drops(addrset.Of(e.options.Clients().Prefixes()...))
	if slices.EqualFunc(drops, e.drops, drop.equal) {
		return
	}
	e.drops = drops
	var all []nft.List
	for _, d := range drops {
		all = append(all, nft.List{Name: d.name, Ports: d.ports, Prefixes: d.addresses.PrefixesWithin(d.undecided), DryRun: d.dryRun})
	}
	e.dropErr.Store(nil)
	if err := e.options.Kernel.SetLists(all); err != nil {
		e.dropErr.Store(&err)
		_ = e.options.Kernel.SetLists(nil) // the old ones may drop whom the rules no longer name
	}
}

func (s *ruleset) drops(protected *addrset.Set) (drops []drop) {
	if s.settings.Suspended {
		return nil
	}
	for i := range s.rules {
		r := &s.rules[i]
		if !r.inForce || r.Action != Drop {
			continue
		}
		decided := []*addrset.Set{protected}
		for _, earlier := range s.rules[:i] {
			if earlier.keepsFromKernel() {
				decided = append(decided, earlier.addresses())
			}
		}
		drops = append(drops, drop{r.Name, r.DryRun, s.settings.Ports, r.addresses(), addrset.Union(decided...).Complement()})
	}
	return drops
}

// keepsFromKernel reports whether a later rule must not drop the packets of this one's addresses. The kernel sees no request,
// so it leaves to the gate an address that is allowed some of them.
func (r *rule) keepsFromKernel() bool {
	allowsSome := r.Action == Allow && len(r.Addresses) > 0
	return r.inForce && !r.DryRun && r.Action != Drop && (len(r.Request) == 0 || allowsSome)
}

func (r *rule) addresses() *addrset.Set {
	if len(r.addressTests) == 0 {
		return everyone
	}
	all := r.addressTests[0].addresses()
	for _, test := range r.addressTests[1:] {
		all = all.Intersect(test.addresses())
	}
	return all
}
