package nft

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/detector"
)

const host = "203.0.113.9/32"

var noon = time.Unix(1_800_000_000, 0)

// A rangeGuard protects the clients within one prefix.
type rangeGuard netip.Prefix

func (g rangeGuard) Prefixes() []netip.Prefix { return []netip.Prefix{netip.Prefix(g)} }

func (g rangeGuard) Protects(client netip.Prefix) (string, bool) {
	return "", netip.Prefix(g).Contains(client.Addr()) && client.Bits() >= netip.Prefix(g).Bits()
}

var office = rangeGuard(netip.MustParsePrefix("198.51.100.0/24"))

// drop returns a ban that began a day before noon, and has so long left at noon.
func drop(client string, ports banner.Ports, left time.Duration) banner.Record {
	return banner.Record{
		Kind: banner.Ban, Client: netip.MustParsePrefix(client), Jail: "a", Ports: ports, Enforce: banner.Drop,
		At: noon.Add(-24 * time.Hour), Until: noon.Add(left),
	}
}

func webBan(left time.Duration) banner.Record { return drop(host, banner.WebPorts, left) }

func enforcedBy(enforce banner.Enforcement) banner.Record {
	r := webBan(time.Hour)
	r.Enforce = enforce
	return r
}

func exemption(client string, left time.Duration) banner.Record {
	return banner.Record{Kind: banner.Exemption, Client: netip.MustParsePrefix(client), At: noon.Add(-24 * time.Hour), Until: noon.Add(left)}
}

func added(r banner.Record) banner.Change {
	return banner.Change{Client: r.Client, After: []banner.Record{r}}
}

// describe says what each edit does to the kernel at noon, in the order of writing.
func describe(t *testing.T, list editList) (lines []string) {
	t.Helper()
	for _, key := range list.sortedKeys() {
		for _, e := range list[key] {
			if e.set != key.set || e.replaces != key.replaces || e.set.ipv6 != e.addr.Is6() {
				t.Errorf("%+v is in the batch %+v", e, key)
			}
			element, wanted := e.element(noon)
			addr, _ := netip.AddrFromSlice(element.Key)
			member := strings.TrimSpace(fmt.Sprintf("%s %s/%d %s", roleNames[e.set.role], addr, e.set.bits, e.set.ports))
			switch {
			case wanted && e.replaces:
				lines = append(lines, fmt.Sprintf("replace %s timeout %v", member, element.Timeout))
			case wanted:
				lines = append(lines, fmt.Sprintf("add %s timeout %v", member, element.Timeout))
			case e.replaces:
				lines = append(lines, "remove "+member)
			default:
				lines = append(lines, "skip "+member)
			}
		}
	}
	return lines
}

// wantEdits takes them in any order, since that of the sets of one role is not defined.
func wantEdits(t *testing.T, list editList, want ...string) {
	t.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(describe(t, list)))); diff != "" {
		t.Errorf("edits (-want +got):\n%s", diff)
	}
}

func TestTheEditsForAChange(t *testing.T) {
	type records = []banner.Record
	const (
		addForAnHour     = "add banned 203.0.113.9/32 80,443 timeout 1h0m0s"
		replaceForAnHour = "replace banned 203.0.113.9/32 80,443 timeout 1h0m0s"
		remove           = "remove banned 203.0.113.9/32 80,443"
	)
	minute, hour, ended := webBan(time.Minute), webBan(time.Hour), webBan(0)
	unban := banner.Record{Kind: banner.Unban, Client: hour.Client, At: noon}
	for _, c := range []struct {
		name          string
		before, after records
		kernelUnknown bool
		want          []string
	}{
		{name: "a new ban", after: records{hour}, want: []string{addForAnHour}},
		{name: "a ban that has ended", after: records{ended}},
		{name: "a ban that ends within a tick", after: records{webBan(time.Millisecond)}, want: []string{"skip banned 203.0.113.9/32 80,443"}},
		{name: "a ban without end", after: records{webBan(detector.Forever)}, want: []string{"add banned 203.0.113.9/32 80,443 timeout 0s"}},
		{name: "the longest of several", after: records{minute, hour, ended}, want: []string{addForAnHour}},
		{name: "a longer ban", before: records{minute}, after: records{minute, hour}, want: []string{replaceForAnHour}},
		{name: "a shorter ban beside it", before: records{hour}, after: records{minute, hour}},
		{name: "a shorter ban in its place", before: records{webBan(detector.Forever)}, after: records{hour}, want: []string{replaceForAnHour}},
		{name: "a ban after one that ended", before: records{ended}, after: records{hour}, want: []string{replaceForAnHour}},
		{name: "an ended ban in its place", before: records{hour}, after: records{ended}, want: []string{remove}},
		{name: "an unban", before: records{hour}, after: records{unban}, want: []string{remove}},
		{name: "an ended ban is pruned", before: records{ended}},
		{name: "bans that drop nothing", after: records{enforcedBy(banner.HTTP), enforcedBy(banner.Observe)}},
		{
			name: "other ports beside it", before: records{hour}, after: records{hour, drop(host, banner.AllPorts, time.Minute)},
			want: []string{"add banned 203.0.113.9/32 all timeout 1m0s"},
		},
		{
			name: "other ports in its place", before: records{hour}, after: records{drop(host, "22", time.Hour)},
			want: []string{remove, "add banned 203.0.113.9/32 22 timeout 1h0m0s"},
		},
		{
			name: "an exemption leaves the ban", before: records{hour}, after: records{hour, exemption(host, time.Minute)},
			want: []string{"add exempt 203.0.113.9/32 timeout 1m0s"},
		},
		{
			name: "an exemption is ended", before: records{exemption(host, time.Hour)}, after: records{exemption(host, 0)},
			want: []string{"remove exempt 203.0.113.9/32"},
		},
		{name: "an IPv6 prefix", after: records{drop("2001:db8:1::/64", "22", time.Hour)}, want: []string{"add banned 2001:db8:1::/64 22 timeout 1h0m0s"}},
		{name: "a protected client", after: records{drop("198.51.100.7/32", "22", time.Hour)}},
		{name: "a prefix around protected clients", after: records{drop("198.51.0.0/16", "22", time.Hour)}, want: []string{"add banned 198.51.0.0/16 22 timeout 1h0m0s"}},
		{name: "a new ban, which the kernel may have", kernelUnknown: true, after: records{hour}, want: []string{replaceForAnHour}},
		{name: "an unchanged ban, which the kernel may lack", kernelUnknown: true, before: records{hour}, after: records{hour, minute}, want: []string{replaceForAnHour}},
		{name: "an unban, which the kernel may have seen", kernelUnknown: true, before: records{hour}, after: records{unban}, want: []string{remove}},
	} {
		t.Run(c.name, func(t *testing.T) {
			list := editList{}
			client := slices.Concat(c.before, c.after)[0].Client
			list.addChanges([]banner.Change{{Client: client, Before: c.before, After: c.after}}, c.kernelUnknown, office, noon)
			wantEdits(t, list, c.want...)
		})
	}
}

func TestClientsAreSparedBeforeAnyBanIsWritten(t *testing.T) {
	list := editList{}
	list.addChanges([]banner.Change{added(drop("0.0.0.0/0", banner.AllPorts, time.Hour)), added(exemption(host, time.Minute))}, false, office, noon)
	protected := netip.Prefix(office)
	list.add(edit{set: setOf(protected, protect, ""), addr: protected.Addr(), permanent: true})
	want := []string{"add protected 198.51.100.0/24 timeout 0s", "add exempt 203.0.113.9/32 timeout 1m0s", "add banned 0.0.0.0/0 all timeout 1h0m0s"}
	if diff := cmp.Diff(want, describe(t, list)); diff != "" {
		t.Error(diff)
	}
}

func TestNAT64RepeatsEachIPv4EditOnce(t *testing.T) {
	lifted := drop("192.0.2.0/24", "22", time.Hour)
	list := editList{}
	list.addChanges([]banner.Change{
		added(webBan(time.Hour)),
		added(exemption("203.0.113.10/32", time.Minute)),
		added(drop("2001:db8::1/128", banner.WebPorts, time.Hour)), // in the same set as the translated ban
		{Client: lifted.Client, Before: []banner.Record{lifted}},
	}, false, office, noon)
	list.addNAT64()
	wantEdits(t, list,
		"add banned 203.0.113.9/32 80,443 timeout 1h0m0s", "add banned 64:ff9b::cb00:7109/128 80,443 timeout 1h0m0s",
		"add exempt 203.0.113.10/32 timeout 1m0s", "add exempt 64:ff9b::cb00:710a/128 timeout 1m0s",
		"remove banned 192.0.2.0/24 22", "remove banned 64:ff9b::c000:200/120 22",
		"add banned 2001:db8::1/128 80,443 timeout 1h0m0s",
	)
}

// A naiveKernel holds the end of each element. An exemption has no ports.
type naiveKernel map[naiveElement]time.Time

type naiveElement struct {
	client netip.Prefix
	ports  banner.Ports
}

// apply treats a plain add as old kernels do, which keep the timeout of an element that is there.
func (k naiveKernel) apply(list editList, now time.Time) {
	maps.DeleteFunc(k, func(_ naiveElement, end time.Time) bool { return !end.After(now) })
	for _, key := range list.sortedKeys() {
		for _, e := range list[key] {
			member := naiveElement{netip.PrefixFrom(e.addr, e.set.bits), e.set.ports}
			if e.replaces {
				delete(k, member)
			}
			if element, wanted := e.element(now); wanted && k[member].IsZero() {
				k[member] = now.Add(element.Timeout)
			}
		}
	}
}

func naiveKernelOf(ledger *banner.Ledger, now time.Time) naiveKernel {
	k := naiveKernel{}
	for r := range ledger.Records() {
		_, protected := office.Protects(r.Client)
		inKernel := r.Kind == banner.Exemption || r.Enforce == banner.Drop
		member := naiveElement{r.Client, r.Ports}
		if inKernel && !protected && r.Until.After(now) && r.Until.After(k[member]) {
			k[member] = r.Until
		}
	}
	return k
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomRecord(random *rand.Rand, now time.Time) banner.Record {
	r := banner.Record{
		Kind:   pick(random, banner.Ban, banner.Ban, banner.Ban, banner.Ban, banner.Unban, banner.Exemption),
		Client: netip.MustParsePrefix(pick(random, host, "203.0.113.0/32", "203.0.113.0/24", "2001:db8::/64", "198.51.100.7/32")),
		At:     now, Keep: now.Add(2 * time.Minute),
	}
	if r.Kind != banner.Unban {
		r.Until = now.Add(time.Duration(1+random.IntN(100)) * time.Second)
	}
	if r.Kind == banner.Ban {
		r.Jail = pick(random, "a", "b")
		r.Ports = pick(random, banner.WebPorts, banner.AllPorts, "22")
		r.Enforce = pick(random, banner.Drop, banner.Drop, banner.HTTP, banner.Observe)
	}
	return r
}

func TestEditsKeepANaiveKernelEqualToTheLedger(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	now := noon
	ledger := banner.New(office)
	kernel := naiveKernel{}
	feed := ledger.Follow()
	compared := 0
	for step := range 3000 {
		for range 1 + random.IntN(4) {
			now = now.Add(time.Duration(1+random.IntN(5)) * time.Second)
			if _, err := ledger.Merge(randomRecord(random, now), now); err != nil {
				t.Fatal(err)
			}
		}
		ledger.Prune(now)
		list := editList{}
		list.addChanges(feed.Take(), random.IntN(10) == 0, office, now)
		kernel.apply(list, now)
		if want := naiveKernelOf(ledger, now); !maps.EqualFunc(kernel, want, time.Time.Equal) {
			t.Fatalf("step %d: the kernel holds\n%v, want\n%v", step, kernel, want)
		}
		compared += len(kernel)
	}
	if compared < 5000 {
		t.Fatalf("only %d elements were compared", compared)
	}
}
