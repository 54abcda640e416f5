package nft

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"time"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/edgeban/edgeban/banner"
)

// tableHandleAttribute is NFTA_TABLE_HANDLE, which x/sys lacks.
const tableHandleAttribute = 4

// maxProbes bounds the chains, and the sets, that one check asks for.
const maxProbes = 40

var errUnexpectedAnswer = errors.New("unexpected answer from the kernel")

// A kernelSet remembers one long-lived member. Asking for that shows whether the set was
// flushed; listing a large set takes minutes.
type kernelSet struct {
	*nftables.Set
	sample      netip.Addr
	sampleUntil time.Time
	// stale is true if the sample was cut short, so that another member may outlive it.
	stale, resampling bool
}

func (s *kernelSet) updateSample(addr netip.Addr, until time.Time, permanent bool) {
	if permanent {
		until = time.Now().AddDate(100, 0, 0)
	}
	if addr == s.sample || until.After(s.sampleUntil) {
		s.stale = s.stale || s.sampleUntil.Sub(until) > time.Second
		s.sample, s.sampleUntil = addr, until
	}
}

// beginResampling reports whether any set has lost its sample.
func (r *ruleset) beginResampling() (needed bool) {
	for _, set := range r.sets {
		set.resampling = set.stale
		set.stale = false
		needed = needed || set.resampling
	}
	return needed
}

// resample finds new samples for those sets. The ledger's changes must be written before the next probe.
func (r *ruleset) resample(page []banner.Change, guard banner.Guard) {
	r.intactAt = 0
	skew := time.Since(r.now())
	var edits []edit
	for _, change := range page {
		edits = appendElements(edits[:0], change.After)
		for _, e := range edits {
			set := r.sets[e.set]
			until := e.until.Add(skew)
			if set == nil || !set.resampling || !until.After(set.sampleUntil) {
				continue
			}
			if _, protected := guard.Protects(change.Client); !protected {
				set.updateSample(e.addr, until, e.permanent)
			}
		}
	}
}

// intact reports whether the kernel still holds this generation as it was written.
func (r *ruleset) intact() bool {
	commits, err := r.commitCount()
	if err == nil && commits == r.intactAt {
		return true
	}
	if !r.probe() {
		return false
	}
	if err == nil && len(r.ruleCounts) <= maxProbes && len(r.sets) <= maxProbes { // or the probe was of only a part
		r.intactAt = commits
	}
	return true
}

// commitCount rises with each change to any table, and is never zero. The kernel calls it the generation.
func (r *ruleset) commitCount() (uint32, error) {
	reply, err := r.query(unix.NFT_MSG_GETGEN, netlink.NewAttributeEncoder())
	if err != nil {
		return 0, err
	}
	for reply.Next() {
		if reply.Type() == unix.NFTA_GEN_ID && reply.Uint32() != 0 {
			return reply.Uint32(), nil
		}
	}
	return 0, errUnexpectedAnswer
}

func (r *ruleset) probe() (intact bool) {
	if handle, dormant, err := r.tableState(); err != nil || dormant || handle != r.handle {
		return false
	}
	// A map is walked from a random place, so all are probed in time.
	chains := []*nftables.Chain{r.prerouting, r.verdict}
	for _, chain := range r.ports {
		if len(chains) < maxProbes {
			chains = append(chains, chain)
		}
	}
	for _, chain := range chains {
		if rules, err := r.conn.GetRules(table, chain); err != nil || len(rules) != r.ruleCounts[chain] {
			return false
		}
	}
	probes := 0
	for _, set := range r.sets {
		if time.Until(set.sampleUntil) <= time.Second || probes == maxProbes {
			continue
		}
		probes++
		if !r.hasSample(set) {
			return false
		}
	}
	return true
}

func (r *ruleset) tableState() (handle uint64, dormant bool, err error) {
	request := netlink.NewAttributeEncoder()
	request.String(unix.NFTA_TABLE_NAME, table.Name)
	reply, err := r.query(unix.NFT_MSG_GETTABLE, request)
	if err != nil {
		return 0, false, err
	}
	for reply.Next() {
		switch reply.Type() {
		case tableHandleAttribute:
			handle = reply.Uint64()
		case unix.NFTA_TABLE_FLAGS:
			dormant = reply.Uint32()&unix.NFT_TABLE_F_DORMANT != 0
		}
	}
	return handle, dormant, reply.Err()
}

func (r *ruleset) hasSample(set *kernelSet) bool {
	request := netlink.NewAttributeEncoder()
	request.String(unix.NFTA_SET_ELEM_LIST_TABLE, table.Name)
	request.String(unix.NFTA_SET_ELEM_LIST_SET, set.Name)
	request.Nested(unix.NFTA_SET_ELEM_LIST_ELEMENTS, func(list *netlink.AttributeEncoder) error {
		list.Nested(unix.NFTA_LIST_ELEM, func(element *netlink.AttributeEncoder) error {
			element.Nested(unix.NFTA_SET_ELEM_KEY, func(key *netlink.AttributeEncoder) error {
				key.Bytes(unix.NFTA_DATA_VALUE, set.sample.AsSlice())
				return nil
			})
			return nil
		})
		return nil
	})
	_, err := r.query(unix.NFT_MSG_GETSETELEM, request)
	return err == nil
}

// query sends a query that the nftables library does not offer.
func (r *ruleset) query(messageType netlink.HeaderType, request *netlink.AttributeEncoder) (*netlink.AttributeDecoder, error) {
	attributes, err := request.Encode()
	if err != nil {
		return nil, err
	}
	header := []byte{byte(table.Family), unix.NFNETLINK_V0, 0, 0}
	replies, err := r.queryConn.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.NFNL_SUBSYS_NFTABLES<<8 | messageType, Flags: netlink.Request},
		Data:   append(header, attributes...),
	})
	if err != nil {
		return nil, err
	}
	if len(replies) != 1 || len(replies[0].Data) < len(header) {
		return nil, errUnexpectedAnswer
	}
	reply, err := netlink.NewAttributeDecoder(replies[0].Data[len(header):])
	if err != nil {
		return nil, err
	}
	reply.ByteOrder = binary.BigEndian
	return reply, nil
}
