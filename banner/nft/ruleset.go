package nft

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/edgeban/edgeban/banner"
)

var table = &nftables.Table{Name: "edgeban", Family: nftables.TableFamilyINet}

// hookPriority comes before connection tracking and DNAT, so a ban also covers
// published container ports and connections that are already open.
const hookPriority = -310

const (
	// These bound a batch. The kernel answers each message and echoes each rule, and many answers overflow the socket.
	maxMessages, maxRules = 32, 8
	// spareRules is how many more rules than twice its initial ones a generation may gather. Those of ended bans stay until the next.
	spareRules = 4000
)

// A ruleset is one generation of chains and sets in our table:
//
//	prerouting: source in a ban set? jump to that set's ports chain
//	ports:      banned destination port? jump to verdict
//	verdict:    source protected or exempt? accept; otherwise drop
//
// A list's sets jump to chains of its own, and those to verdict. A bystander's packet costs one hash lookup for each set of bans or of a list.
type ruleset struct {
	conn       *nftables.Conn
	queryConn  *netlink.Conn
	now        func() time.Time
	handle     uint64 // the kernel's number for the table, which a reload changes
	suffix     string // the generation, at the end of every name
	nat64      bool   // IPv4 elements have an IPv6 twin
	prerouting *nftables.Chain
	verdict    *nftables.Chain
	ports      map[banner.Ports]*nftables.Chain
	sets       map[setKey]*kernelSet
	lastSetID  uint32
	lists      kernelLists
	ruleCounts map[*nftables.Chain]int
	// intactAt is the commit count at which a probe found all in place, or zero.
	intactAt uint32
	// rules counts all that were added, and initialRules those that the ledger needed when the generation was made.
	rules, initialRules int
}

// createRuleset adds an empty generation. The result must be closed even after an error, unless it is nil.
func createRuleset(deleteTable bool, lists *listPlan, now func() time.Time) (*ruleset, error) {
	conn, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return nil, err
	}
	r := &ruleset{conn: conn, now: now, ports: map[banner.Ports]*nftables.Chain{}, sets: map[setKey]*kernelSet{}, ruleCounts: map[*nftables.Chain]int{}}
	r.lists = newKernelLists(lists)
	if r.queryConn, err = netlink.Dial(unix.NETLINK_NETFILTER, nil); err != nil {
		return r, err
	}
	conn.AddTable(table)
	if deleteTable {
		conn.DelTable(table)
		conn.AddTable(table)
	}
	if err := conn.Flush(); err != nil {
		return r, err
	}
	if r.handle, _, err = r.tableState(); err != nil {
		return r, err
	}
	chains, err := r.chains()
	if err != nil {
		return r, err
	}
	latest := 0
	for _, chain := range chains {
		_, number, _ := strings.Cut(chain.Name, "_g")
		generation, _ := strconv.Atoi(number) // 0 for a chain that is not ours
		latest = max(latest, generation)
	}
	r.suffix = "_g" + strconv.Itoa(latest+1)
	r.prerouting = r.addChain(&nftables.Chain{
		Name: "prerouting", Type: nftables.ChainTypeFilter,
		Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityRef(hookPriority),
	})
	r.verdict = r.addChain(&nftables.Chain{Name: "verdict"})
	return r, errors.Join(r.prependRule(r.verdict, &expr.Counter{}, &expr.Verdict{Kind: expr.VerdictDrop}), r.conn.Flush())
}

func (r *ruleset) close() {
	r.lists.stop()
	_ = r.conn.CloseLasting() // nothing is buffered
	if r.queryConn != nil {
		_ = r.queryConn.Close()
	}
}

// An addressFamily has what differs between the sets and rules of IPv4 and IPv6.
type addressFamily struct {
	protocol     byte
	version      int
	keyType      nftables.SetDatatype
	sourceOffset uint32 // of the source address in the IP header
}

var (
	ipv4 = addressFamily{unix.NFPROTO_IPV4, 4, nftables.TypeIPAddr, 12}
	ipv6 = addressFamily{unix.NFPROTO_IPV6, 6, nftables.TypeIP6Addr, 8}

	roleNames = [...]string{protect: "protected", exempt: "exempt", ban: "banned", listed: "listed"}
)

// set returns the set for key, creating it and its rule on first use.
func (r *ruleset) set(key setKey) (*kernelSet, error) {
	if set := r.sets[key]; set != nil {
		return set, nil
	}
	family := ipv4
	if key.ipv6 {
		family = ipv6
	}
	set := &kernelSet{Set: &nftables.Set{Table: table, ID: r.nextSetID(), KeyType: family.keyType, HasTimeout: key.role != listed}}
	if key.role == listed {
		set.Size = r.lists.plan.sizeOf(key)
	}
	chain := r.verdict
	verdict := &expr.Verdict{Kind: expr.VerdictAccept}
	name := fmt.Sprintf("%s%d_%d", roleNames[key.role], family.version, key.bits)
	if key.role == ban || key.role == listed {
		ports, err := r.chainAfter(key)
		if err != nil {
			return nil, err
		}
		chain = r.prerouting
		verdict = jump(ports)
		name += "_" + strings.TrimSuffix(ports.Name, r.suffix)
	}
	set.Name = name + r.suffix
	if err := r.conn.AddSet(set.Set, nil); err != nil {
		return nil, err
	}
	r.sets[key] = set

	width := family.keyType.Bytes
	rule := []expr.Any{
		&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{family.protocol}},
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: family.sourceOffset, Len: width},
	}
	if allBits := int(width) * 8; key.bits < allBits {
		rule = append(rule, &expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: width, Mask: net.CIDRMask(key.bits, allBits), Xor: make([]byte, width)})
	}
	rule = append(rule, &expr.Lookup{SourceRegister: 1, SetName: set.Name, SetID: set.ID}, verdict)
	return set, errors.Join(r.prependRule(chain, rule...), r.conn.Flush())
}

// nextSetID stands in for the library's own allocation, which is not safe for concurrent use.
func (r *ruleset) nextSetID() uint32 {
	r.lastSetID++
	return r.lastSetID
}

// chainAfter returns the chain that tests the port of a packet from a member of a set.
func (r *ruleset) chainAfter(key setKey) (*nftables.Chain, error) {
	if key.role == listed {
		return r.listChain(key.list)
	}
	if chain := r.ports[key.ports]; chain != nil {
		return chain, nil
	}
	chain := r.addChain(&nftables.Chain{Name: "ports" + strconv.Itoa(len(r.ports)+1)})
	r.ports[key.ports] = chain
	return chain, r.addPortRules(chain, key.ports, r.verdict)
}

func (r *ruleset) addPortRules(chain *nftables.Chain, ports banner.Ports, next *nftables.Chain) error {
	if ports == banner.AllPorts {
		return r.prependRule(chain, jump(next))
	}
	for first, last := range ports.Ranges() {
		var match expr.Any = &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: binaryutil.BigEndian.PutUint16(first)}
		if last != first {
			match = &expr.Range{Op: expr.CmpOpEq, Register: 1, FromData: binaryutil.BigEndian.PutUint16(first), ToData: binaryutil.BigEndian.PutUint16(last)}
		}
		for _, protocol := range []byte{unix.IPPROTO_UDP, unix.IPPROTO_TCP} {
			err := r.prependRule(chain,
				&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
				&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{protocol}},
				&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
				match, jump(next))
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func jump(to *nftables.Chain) *expr.Verdict {
	return &expr.Verdict{Kind: expr.VerdictJump, Chain: to.Name}
}

func (r *ruleset) addChain(chain *nftables.Chain) *nftables.Chain {
	chain.Table = table
	chain.Name += r.suffix
	r.ruleCounts[chain] = 0
	return r.conn.AddChain(chain)
}

// prependRule commits a few rules at a time, since each commit checks the whole table.
func (r *ruleset) prependRule(chain *nftables.Chain, exprs ...expr.Any) error {
	r.conn.InsertRule(&nftables.Rule{Table: table, Chain: chain, Exprs: exprs})
	r.ruleCounts[chain]++
	r.rules++
	if r.rules%maxRules != 0 {
		return nil
	}
	return r.conn.Flush()
}

func (r *ruleset) chains() ([]*nftables.Chain, error) {
	all, err := r.conn.ListChainsOfTableFamily(table.Family)
	var ours []*nftables.Chain
	for _, chain := range all {
		if chain.Table.Name == table.Name {
			ours = append(ours, chain)
		}
	}
	return ours, err
}

// removeOldGenerations deletes what our table holds besides this generation.
func (r *ruleset) removeOldGenerations() error {
	chains, err := r.chains()
	if err != nil {
		return err
	}
	sets, err := r.conn.GetSets(table)
	if err != nil {
		return err
	}
	var removals []func()
	// Rules go first: a chain or set that a rule still names cannot be deleted.
	for _, remove := range []func(*nftables.Chain){r.conn.FlushChain, r.conn.DelChain} {
		for _, chain := range chains {
			if !strings.HasSuffix(chain.Name, r.suffix) {
				removals = append(removals, func() { remove(chain) })
			}
		}
	}
	for _, set := range sets {
		if !strings.HasSuffix(set.Name, r.suffix) && !set.Anonymous {
			removals = append(removals, func() { r.conn.DelSet(set) })
		}
	}
	for batch := range slices.Chunk(removals, maxMessages) {
		for _, remove := range batch {
			remove()
		}
		if err := r.conn.Flush(); err != nil {
			return err
		}
	}
	return nil
}
