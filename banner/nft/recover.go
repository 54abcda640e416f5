package nft

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/detector"
)

// setNamePattern has a set's role, the length of its prefixes, and for bans its chain of ports and their generation.
var setNamePattern = regexp.MustCompile(`^(banned|exempt)[46]_(\d+)(?:_(ports\d+))?(_g\d+)$`)

// Recover returns the drops and exemptions that the kernel holds, for a ledger that has lost some. It must be
// called before a Mirror writes. The records say only whom they concern, on which ports, and when.
// Listing a set takes time in the square of its size, so it gives up after timeout, and returns what it has.
func Recover(now time.Time, timeout time.Duration) (records []banner.Record, err error) {
	deadline := time.Now().Add(timeout)
	conn, err := nftables.New(nftables.WithSockOptions(func(c *netlink.Conn) error { return c.SetDeadline(deadline) }))
	if err != nil {
		return nil, err
	}
	tables, err := conn.ListTablesOfFamily(table.Family)
	if err != nil || !slices.ContainsFunc(tables, func(t *nftables.Table) bool { return t.Name == table.Name }) {
		return nil, err
	}
	sets, err := conn.GetSets(table)
	for _, set := range sets {
		found, setErr := recoverSet(conn, set, now)
		records = append(records, found...)
		if setErr != nil && err == nil {
			err = fmt.Errorf("listing the set %s: %w", set.Name, setErr)
		}
	}
	return records, err
}

func recoverSet(conn *nftables.Conn, set *nftables.Set, now time.Time) (records []banner.Record, err error) {
	match := setNamePattern.FindStringSubmatch(set.Name)
	if match == nil {
		return nil, nil
	}
	roleName, prefixLength, chain, generation := match[1], match[2], match[3], match[4]
	record := banner.Record{Kind: banner.Exemption}
	if roleName == roleNames[ban] {
		record.Kind = banner.Ban
		record.Enforce = banner.Drop
		if record.Ports, err = portsOf(conn, chain+generation); err != nil {
			return nil, err
		}
	}
	bits, _ := strconv.Atoi(prefixLength) // a wrong number makes invalid prefixes
	elements, err := conn.GetSetElements(set)
	for _, e := range elements {
		addr, _ := netip.AddrFromSlice(e.Key)
		record.Client = netip.PrefixFrom(addr, bits)
		record.At = now.Add(e.Expires - e.Timeout)
		record.Until = now.Add(e.Expires)
		if e.Timeout == 0 {
			record.At = now
			record.Until = now.Add(detector.Forever)
		}
		if record.Client.IsValid() && !nat64Range.Contains(addr) {
			records = append(records, record)
		}
	}
	return records, err
}

// portsOf reads back what addPortRules wrote: each rule ends in a test of the port, if it has one, and a jump.
func portsOf(conn *nftables.Conn, chain string) (banner.Ports, error) {
	rules, err := conn.GetRules(table, &nftables.Chain{Name: chain})
	if err != nil {
		return "", err
	}
	var ranges []string
	for _, rule := range rules {
		if len(rule.Exprs) < 2 {
			return banner.AllPorts, nil
		}
		var first, last []byte
		switch test := rule.Exprs[len(rule.Exprs)-2].(type) {
		case *expr.Cmp:
			first, last = test.Data, test.Data
		case *expr.Range:
			first, last = test.FromData, test.ToData
		}
		if len(first) != 2 || len(last) != 2 {
			return "", errors.New("its chain of ports has been changed")
		}
		ranges = append(ranges, fmt.Sprint(binary.BigEndian.Uint16(first), "-", binary.BigEndian.Uint16(last)))
	}
	return banner.ParsePorts(strings.Join(ranges, ","))
}
