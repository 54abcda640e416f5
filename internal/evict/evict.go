// Package evict makes room in a bounded table. It frees a tenth at a time, which spreads the cost
// of the walk over many insertions. What an eviction costs is for each table to say.
package evict

// An entry's rank is one of these, or a small number from zero up. Lower ranks go first, and equal ones at random.
const (
	// Expired entries go even if there is room, and do not count as evicted.
	Expired = -1
	// Never marks an entry that stays even if the table remains full.
	Never = -2
)

// Target is the size to which a table with that limit is brought down.
func Target(limit int) int { return limit - max(limit/10, 1) }

// Tenth deletes entries until a tenth of the limit is free, and returns how many it evicted.
func Tenth[K comparable, V any](table map[K]V, limit int, rank func(V) int) (evicted int) {
	evicted, _ = TenthBySize(table, limit, rank, func(V) int { return 1 })
	return evicted
}

// TenthBySize is Tenth for a limit on the sum of the entries' sizes. It also returns the sum that is left.
func TenthBySize[K comparable, V any](table map[K]V, limit int, rank, size func(V) int) (evicted, left int) {
	var sizeByRank []int
	for key, value := range table {
		r := rank(value)
		if r == Expired {
			delete(table, key)
			continue
		}
		left += size(value)
		if r == Never {
			continue
		}
		if r >= len(sizeByRank) {
			sizeByRank = append(sizeByRank, make([]int, r+1-len(sizeByRank))...)
		}
		sizeByRank[r] += size(value)
	}

	excess := left - Target(limit)
	if excess <= 0 {
		return 0, left
	}
	// All below the cutoff goes, and of the cutoff's own rank the excess that remains then.
	cutoff := 0
	for cutoff < len(sizeByRank) && sizeByRank[cutoff] < excess {
		excess -= sizeByRank[cutoff]
		cutoff++
	}
	for key, value := range table {
		r := rank(value)
		if r == Never || r > cutoff || r == cutoff && excess <= 0 {
			continue
		}
		if r == cutoff {
			excess -= size(value)
		}
		delete(table, key)
		left -= size(value)
		evicted++
	}
	return evicted, left
}
