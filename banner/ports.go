package banner

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Ports is a set of TCP and UDP ports in the canonical form that ParsePorts returns,
// so that equal sets compare equal.
type Ports string

const (
	// AllPorts covers every packet, whatever its protocol.
	AllPorts Ports = "all"
	// WebPorts is http and https.
	WebPorts Ports = "80,443"
)

// maxPortRanges bounds the firewall rules that one set needs.
const maxPortRanges = 64

type portRange struct{ first, last uint16 }

// ParsePorts reads service names, numbers, ranges (8000-8100 or 8000:8100) or "all",
// separated by commas or spaces.
func ParsePorts(text string) (Ports, error) {
	var ranges []portRange
	for item := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		r, err := parsePortRange(item)
		if err != nil {
			return "", err
		}
		ranges = append(ranges, r)
	}
	if len(ranges) == 0 {
		return "", errors.New("no port given: write names, numbers, ranges or all")
	}
	ranges = mergePortRanges(ranges)
	if len(ranges) > maxPortRanges {
		return "", fmt.Errorf("more than %d separate ports: use ranges, or all", maxPortRanges)
	}
	if ranges[0].first <= 1 && ranges[0].last == 65535 {
		return AllPorts, nil
	}
	items := make([]string, len(ranges))
	for i, r := range ranges {
		items[i] = strconv.Itoa(int(r.first))
		if r.last != r.first {
			items[i] += "-" + strconv.Itoa(int(r.last))
		}
	}
	return Ports(strings.Join(items, ",")), nil
}

func parsePortRange(item string) (portRange, error) {
	if item == string(AllPorts) || item == "anyport" {
		return portRange{0, 65535}, nil
	}
	if unicode.IsLetter(rune(item[0])) {
		if port, err := net.LookupPort("ip", item); err == nil {
			return portRange{uint16(port), uint16(port)}, nil
		}
	}
	from, to, isRange := strings.Cut(strings.Replace(item, ":", "-", 1), "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(from, 10, 16)
	last, lastErr := strconv.ParseUint(to, 10, 16)
	if firstErr != nil || lastErr != nil || first > last || last == 0 {
		return portRange{}, fmt.Errorf("%q is no port: write a name (https), a number up to 65535, a range (8000-8100) or all", item)
	}
	return portRange{uint16(first), uint16(last)}, nil
}

func mergePortRanges(ranges []portRange) []portRange {
	slices.SortFunc(ranges, func(a, b portRange) int { return cmp.Compare(a.first, b.first) })
	merged := ranges[:1]
	for _, r := range ranges[1:] {
		if previous := &merged[len(merged)-1]; int(r.first) <= int(previous.last)+1 {
			previous.last = max(previous.last, r.last)
		} else {
			merged = append(merged, r)
		}
	}
	return merged
}

// Ranges yields the first and last port of each range, in ascending order.
func (p Ports) Ranges() iter.Seq2[uint16, uint16] {
	return func(yield func(first, last uint16) bool) {
		for item := range strings.FieldsFuncSeq(string(p), func(r rune) bool { return r == ',' }) {
			if r, err := parsePortRange(item); err == nil && !yield(r.first, r.last) {
				return
			}
		}
	}
}

// Contains reports whether the set covers a port.
func (p Ports) Contains(port uint16) bool {
	for first, last := range p.Ranges() {
		if first <= port && port <= last {
			return true
		}
	}
	return false
}

// TouchesWeb reports whether the set has either of WebPorts.
func (p Ports) TouchesWeb() bool { return p == WebPorts || p.Contains(80) || p.Contains(443) }

// overlaps reports whether two sets share a port. It is small enough to be inlined, since for most requests the sets are equal.
func (p Ports) overlaps(other Ports) bool { return p == other || p.overlapsUnequal(other) }

func (p Ports) overlapsUnequal(other Ports) bool {
	switch other {
	case AllPorts:
		return true
	case WebPorts:
		return p.TouchesWeb()
	}
	for first, last := range p.Ranges() {
		for otherFirst, otherLast := range other.Ranges() {
			if first <= otherLast && otherFirst <= last {
				return true
			}
		}
	}
	return false
}
