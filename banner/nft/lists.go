package nft

import (
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"strconv"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/edgeban/edgeban/banner"
)

// MaxListed is the most prefixes that all lists together can have in the kernel.
const MaxListed = 4_000_000

// Lists drop for as long as one timed element lasts, which a running Mirror renews. Were each of
// their own elements timed, the kernel would walk them all every second.
const leaseTime, leaseRenewal = 10 * time.Minute, time.Minute

// A List is prefixes that are dropped without being bans. What the ledger spares is spared here too.
type List struct {
	Name  string
	Ports banner.Ports
	// Prefixes must yield the same each time.
	Prefixes iter.Seq[netip.Prefix]
	// DryRun only counts the packets.
	DryRun bool
}

// A listPlan is lists, and the size of each of their sets. A set whose size is known fills three times as fast.
type listPlan struct {
	lists []List
	sizes map[setKey]uint32
}

func listSetOf(prefix netip.Prefix, index int) setKey {
	return setKey{role: listed, ipv6: prefix.Addr().Is6(), bits: prefix.Bits(), list: index}
}

// SetLists replaces the lists, or changes nothing if they are too large. Like Rebuild, it has the next Sync write all anew,
// beside what is in force and behind any new ban. Lists stop dropping ten minutes after Run has ended.
func (m *Mirror) SetLists(lists []List) error {
	plan := &listPlan{lists: lists, sizes: map[setKey]uint32{}}
	total := 0
	for i, list := range lists {
		for prefix := range list.Prefixes {
			plan.sizes[listSetOf(prefix, i)]++
			total++
			if total > MaxListed {
				return fmt.Errorf("they come to more than %d prefixes", MaxListed)
			}
		}
	}
	m.lists.Store(plan)
	return nil
}

// ListPackets is how many packets the list of that name has matched. It never waits for the kernel.
func (m *Mirror) ListPackets(name string) uint64 {
	m.packetsMu.Lock()
	defer m.packetsMu.Unlock()
	return m.packets[name]
}

// sizeOf leaves room for the twins of IPv4 prefixes.
func (p *listPlan) sizeOf(key setKey) uint32 {
	size := p.sizes[key]
	if key.ipv6 && key.bits >= nat64Range.Bits() {
		size += p.sizes[setKey{role: listed, bits: key.bits - nat64Range.Bits(), list: key.list}]
	}
	return size
}

func (p *listPlan) pages(yield func(editList) bool) {
	page, size := editList{}, 0
	for i, list := range p.lists {
		for prefix := range list.Prefixes {
			page.add(edit{set: listSetOf(prefix, i), addr: prefix.Addr(), permanent: true})
			size++
			if size < maxElements {
				continue
			}
			if !yield(page) {
				return
			}
			page, size = editList{}, 0
		}
	}
	if size > 0 {
		yield(page)
	}
}

// kernelLists are the lists of one generation.
type kernelLists struct {
	plan     *listPlan
	nextPage func() (editList, bool)
	stop     func()
	chains   map[int]*listChains
	lease    *nftables.Set
	renewed  time.Time
}

// listChains are those of one list: the first tests the port, and the second the lease, and counts.
type listChains struct {
	ports, hit *nftables.Chain
	counted    uint64
}

func newKernelLists(plan *listPlan) kernelLists {
	lists := kernelLists{plan: plan, chains: map[int]*listChains{}, nextPage: func() (editList, bool) { return nil, false }, stop: func() {}}
	if len(plan.lists) > 0 { // Pull would bind every caller to one thread, if that has locked its own
		lists.nextPage, lists.stop = iter.Pull(plan.pages)
	}
	return lists
}

// writeListPage reports whether there was one.
func (r *ruleset) writeListPage() (wrote bool, err error) {
	page, wrote := r.lists.nextPage()
	if !wrote {
		return false, nil
	}
	return true, r.write(page)
}

func (r *ruleset) listChain(index int) (*nftables.Chain, error) {
	if chains := r.lists.chains[index]; chains != nil {
		return chains.ports, nil
	}
	if err := r.addLease(); err != nil {
		return nil, err
	}
	list, name := r.lists.plan.lists[index], "list"+strconv.Itoa(index+1)
	chains := &listChains{ports: r.addChain(&nftables.Chain{Name: name}), hit: r.addChain(&nftables.Chain{Name: name + "_hit"})}
	r.lists.chains[index] = chains
	rule := []expr.Any{
		&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1},
		&expr.Lookup{SourceRegister: 1, SetName: r.lists.lease.Name, SetID: r.lists.lease.ID},
		&expr.Counter{},
	}
	if !list.DryRun {
		rule = append(rule, jump(r.verdict))
	}
	return chains.ports, errors.Join(r.prependRule(chains.hit, rule...), r.addPortRules(chains.ports, list.Ports, chains.hit))
}

func (r *ruleset) addLease() error {
	if r.lists.lease != nil {
		return nil
	}
	r.lists.lease = &nftables.Set{Table: table, Name: "lease" + r.suffix, ID: r.nextSetID(), KeyType: nftables.TypeNFProto, HasTimeout: true}
	if err := r.conn.AddSet(r.lists.lease, nil); err != nil {
		return err
	}
	return r.renewLease()
}

func (r *ruleset) renewLease() error {
	if r.lists.lease == nil || time.Since(r.lists.renewed) < leaseRenewal {
		return nil
	}
	r.lists.renewed = time.Now()
	families := []nftables.SetElement{{Key: []byte{unix.NFPROTO_IPV4}}, {Key: []byte{unix.NFPROTO_IPV6}}}
	err := r.removeElements(r.lists.lease, families)
	for i := range families {
		families[i].Timeout = leaseTime
	}
	return errors.Join(err, r.conn.SetAddElements(r.lists.lease, families), r.conn.Flush())
}

// tendListsLocked renews the lease and reads the counters. It reports whether the lists' rules are still there.
func (m *Mirror) tendListsLocked() (intact bool) {
	r := m.ruleset
	for index, chains := range r.lists.chains {
		rules, err := r.conn.GetRules(table, chains.hit)
		if err != nil || len(rules) != 1 {
			return false
		}
		for _, e := range rules[0].Exprs {
			if counter, is := e.(*expr.Counter); is {
				m.addPackets(r.lists.plan.lists[index].Name, counter.Packets-min(chains.counted, counter.Packets))
				chains.counted = counter.Packets
			}
		}
	}
	return r.renewLease() == nil
}

func (m *Mirror) addPackets(name string, packets uint64) {
	m.packetsMu.Lock()
	defer m.packetsMu.Unlock()
	m.packets[name] += packets
}
