package key

import (
	"net/netip"
	"slices"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/counter"
)

// A Tag is the hash of one part of a key, by which a lock is found although its other parts are unknown.
type Tag string

// tag names the way in which the value was normalised, so that parts which differ in that never share one.
func (p Part) tag(value string) Tag {
	way := "as given"
	switch {
	case p.digits:
		way = "digits"
	case p.source == fromIP || p.source == fromField:
		way = string(p.source)
	}
	return Tag(counter.Hash(way, value).Hex())
}

// Tags has one for each part that the request gives.
func (k Key) Tags(r *guard.Request) (tags []Tag) {
	for _, p := range k {
		if value, _ := p.Of(r); value != "" { // a request that cannot be read earns no lock
			tags = append(tags, p.tag(value))
		}
	}
	return tags
}

// TagsOfClient is those of an address, given as the prefix that the key ip counts.
func TagsOfClient(counted netip.Prefix) []Tag {
	return []Tag{Part{source: fromIP}.tag(counted.String())}
}

// TagsOfAccount is all that a value can have which an operator has typed.
func TagsOfAccount(typed string) (tags []Tag) {
	parts := []Part{{source: fromField}, {source: fromHeader}}
	if isPhoneNumber(typed) {
		parts = append(parts, Part{digits: true})
	}
	for _, p := range parts {
		if value := p.normalise(typed); value != "" {
			tags = append(tags, p.tag(value))
		}
	}
	return tags
}

// ShareAny reports whether two lists have a tag in common.
func ShareAny(a, b []Tag) bool {
	return slices.ContainsFunc(a, func(t Tag) bool { return slices.Contains(b, t) })
}
