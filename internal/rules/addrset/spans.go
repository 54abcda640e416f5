package addrset

import (
	"iter"
	"slices"
	"sort"
)

type span[A address[A]] struct{ first, last A }

// spans are in order, and neither overlap nor touch.
type spans[A address[A]] []span[A]

// blocks are spans in any order. One growing slice would leave four times its size as garbage.
type blocks[A address[A]] [][]span[A]

const maxBlock = 1 << 14

func (b *blocks[A]) add(s span[A]) {
	last := len(*b) - 1
	if last < 0 || len((*b)[last]) == cap((*b)[last]) {
		*b = append(*b, make([]span[A], 0, min(16<<min(len(*b), 16), maxBlock)))
		last++
	}
	(*b)[last] = append((*b)[last], s)
}

func (b blocks[A]) merged() spans[A] {
	all := slices.Concat(b...)
	slices.SortFunc(all, func(a, b span[A]) int { return a.first.compare(b.first) })
	kept := all[:0]
	for _, s := range all {
		last := len(kept) - 1
		if last < 0 || s.first.compare(kept[last].last) > 0 && s.first != kept[last].last.next() {
			kept = append(kept, s)
		} else if s.last.compare(kept[last].last) > 0 {
			kept[last].last = s.last
		}
	}
	if len(kept) < cap(kept)/2 {
		return slices.Clone(kept)
	}
	return kept
}

func (all spans[A]) overlaps(first, last A) bool {
	i := sort.Search(len(all), func(i int) bool { return all[i].last.compare(first) >= 0 })
	return i < len(all) && all[i].first.compare(last) <= 0
}

func (all spans[A]) complement() (gaps spans[A]) {
	var from A
	highest := from.previous()
	for _, s := range all {
		if s.first != from {
			gaps = append(gaps, span[A]{from, s.first.previous()})
		}
		if s.last == highest {
			return gaps
		}
		from = s.last.next()
	}
	return append(gaps, span[A]{from, highest})
}

func (all spans[A]) within(others spans[A]) iter.Seq[span[A]] {
	return func(yield func(span[A]) bool) {
		for a, b := all, others; len(a) > 0 && len(b) > 0; {
			if a[0].last.compare(b[0].last) > 0 {
				a, b = b, a
			}
			shared := a[0]
			if b[0].first.compare(shared.first) > 0 {
				shared.first = b[0].first
			}
			if shared.first.compare(shared.last) <= 0 && !yield(shared) {
				return
			}
			a = a[1:]
		}
	}
}
