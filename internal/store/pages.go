package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"slices"
)

// This file reads bbolt's pages by itself. bbolt believes them all: it passes over a lost commit or a short page
// in silence, overwrites pages that a damaged free list names, and gives up on a whole tree at one bad page.

// The sizes and flags of bbolt's format 2.
const (
	pageHeaderSize, elementSize, bucketHeaderSize = 16, 16, 16
	metaSumOffset, metaSize                       = 56, 64
	branchPage, leafPage, freelistPage            = 0x01, 0x02, 0x10
	bucketElement                                 = 0x01
	// longFreelist as a page's count says that the real one comes first in the page.
	longFreelist = 0xffff
)

var native = binary.NativeEndian

// An item is a key and its value, as they are in the file.
type item struct{ key, value []byte }

// faults keeps the first that was found, and whether something may be missing for any of them.
type faults struct {
	fault error
	lossy bool
}

func (f *faults) note(fault error) { f.fault = cmp.Or(f.fault, fault) }

func (f *faults) lose(fault error) {
	f.note(fault)
	f.lossy = true
}

// A pageReader finds all that a file holds, and whether bbolt may be let loose on it.
type pageReader struct {
	file     []byte
	pageSize uint64
	// claims counts the trees and lists that each page belongs to, which must be one.
	claims        []uint8
	free, visited []bool

	buckets map[string][]item
	// strays are in pages that are in use, but that no tree leads to any more.
	strays []item
	faults
}

type meta struct{ pageSize, root, freelist, pages, transaction uint64 }

func readPages(file []byte) *pageReader {
	r := &pageReader{file: file, buckets: map[string][]item{}}
	m, found := r.newestMeta()
	if !found {
		r.lose(errors.New("it does not begin as a state file does"))
		return r
	}
	r.pageSize = m.pageSize
	pages := min(m.pages, uint64(len(file))/m.pageSize)
	if pages < m.pages {
		r.lose(errors.New("its end is missing"))
	}
	r.claims = make([]uint8, pages)
	r.free = make([]bool, pages)
	r.visited = make([]bool, pages)
	knowsFree := r.readFreelist(m.freelist)
	for _, bucket := range r.readRoot(m.root, bucketElement) {
		r.buckets[string(bucket.key)] = r.readBucket(bucket.value)
	}
	if r.lossy && knowsFree {
		r.readStrays()
	}
	if slices.ContainsFunc(r.claims[min(2, pages):], func(n uint8) bool { return n != 1 }) {
		r.note(errors.New("its list of free pages is wrong"))
	}
	return r
}

// newestMeta takes the later of the two pages that begin a file.
func (r *pageReader) newestMeta() (newest meta, found bool) {
	first, hasFirst := r.metaAt(0)
	second, hasSecond := r.metaAt(cmp.Or(first.pageSize, uint64(os.Getpagesize())))
	if hasFirst != hasSecond {
		r.lose(errors.New("its last changes may be lost"))
	}
	if hasSecond && (!hasFirst || second.transaction > first.transaction) {
		return second, true
	}
	return first, hasFirst
}

func (r *pageReader) metaAt(offset uint64) (m meta, sound bool) {
	if offset+pageHeaderSize+metaSize > uint64(len(r.file)) {
		return m, false
	}
	raw := bytes.Clone(r.file[offset+pageHeaderSize:][:metaSize])
	sums := func() bool {
		sum := fnv.New64a()
		sum.Write(raw[:metaSumOffset])
		return sum.Sum64() == native.Uint64(raw[metaSumOffset:])
	}
	sound = sums()
	for bit := 0; !sound && bit < 8*metaSize; bit++ {
		raw[bit/8] ^= 1 << (bit % 8)
		sound = sums()
		if sound {
			r.note(errors.New("a bit of its header is flipped"))
		} else {
			raw[bit/8] ^= 1 << (bit % 8)
		}
	}
	if !sound || native.Uint32(raw[8:]) < pageHeaderSize+metaSize {
		return m, false
	}
	return meta{uint64(native.Uint32(raw[8:])), native.Uint64(raw[16:]), native.Uint64(raw[32:]), native.Uint64(raw[40:]), native.Uint64(raw[48:])}, true
}

// A page runs to the end of the file, since its own length may be what is damaged.
type page []byte

func (p page) id() uint64       { return native.Uint64(p) }
func (p page) flags() uint16    { return native.Uint16(p[8:]) }
func (p page) count() uint64    { return uint64(native.Uint16(p[10:])) }
func (p page) overflow() uint64 { return uint64(native.Uint32(p[12:])) }

// field reads a number in the nth element.
func (p page) field(n, offset uint64) uint64 {
	if raw := p.slice(pageHeaderSize+n*elementSize+offset, 4); raw != nil {
		return uint64(native.Uint32(raw))
	}
	return 0
}

// slice is nil if it would reach past the end.
func (p page) slice(offset, size uint64) []byte {
	if offset+size > uint64(len(p)) {
		return nil
	}
	return p[offset : offset+size : offset+size]
}

// key takes the offset in an element at which the key's place and size stand.
func (p page) key(n, offset uint64) []byte {
	return p.slice(pageHeaderSize+n*elementSize+p.field(n, offset), p.field(n, offset+4))
}

func (p page) placeOffset() uint64 {
	if p.flags() == branchPage {
		return 0
	}
	return 4
}

// countByLayout does not trust the count, since the first key follows the last element.
func (p page) countByLayout() uint64 {
	place := p.field(0, p.placeOffset())
	if p.count() == 0 && place != elementSize || place%elementSize != 0 || place > longFreelist*elementSize {
		return p.count()
	}
	return place / elementSize
}

func (r *pageReader) page(id uint64) page {
	if id < 2 || id >= uint64(len(r.claims)) {
		return nil
	}
	return r.file[id*r.pageSize:]
}

func (r *pageReader) claim(id uint64, p page) {
	r.visited[id] = true
	if p.id() != id || id+p.overflow() >= uint64(len(r.claims)) {
		r.note(fmt.Errorf("the header of page %d is wrong", id))
		return
	}
	for i := range p.overflow() + 1 {
		r.claims[id+i]++
	}
}

func (r *pageReader) readFreelist(id uint64) (sound bool) {
	p := r.page(id)
	if p == nil || p.flags() != freelistPage {
		r.note(errors.New("its list of free pages is missing"))
		return false
	}
	r.claim(id, p)
	start, count := uint64(pageHeaderSize), p.count()
	if count == longFreelist {
		count = min(native.Uint64(p[start:]), uint64(len(r.claims)))
		start += 8
	}
	for raw := range slices.Chunk(p.slice(start, 8*count), 8) {
		if free := native.Uint64(raw); r.page(free) == nil {
			r.note(errors.New("its list of free pages is wrong"))
		} else {
			r.free[free] = true
			r.claims[free]++
		}
	}
	return true
}

func (r *pageReader) readBucket(header []byte) []item {
	if len(header) < bucketHeaderSize {
		r.lose(errors.New("the header of a part is wrong"))
		return nil
	}
	root := native.Uint64(header)
	if root != 0 && len(header) == bucketHeaderSize {
		return r.readRoot(root, 0)
	}
	if root != 0 { // a small bucket has no root, but its only page behind its header
		r.lose(errors.New("the header of a part is wrong"))
	}
	p := page(header[bucketHeaderSize:])
	if len(p) < pageHeaderSize {
		r.lose(errors.New("a part breaks off"))
		return nil
	}
	return r.readLeaf(nil, p, 0)
}

func (r *pageReader) readRoot(id, flags uint64) []item {
	if r.page(id) == nil || r.free[id] {
		r.lose(fmt.Errorf("a part begins at page %d, which is not in use", id))
		return nil
	}
	items := r.readTree(nil, id, flags)
	for i := 1; i < len(items); i++ {
		if bytes.Compare(items[i-1].key, items[i].key) >= 0 {
			r.note(errors.New("its keys are out of order"))
		}
	}
	return items
}

func (r *pageReader) readTree(items []item, id, flags uint64) []item {
	p := r.page(id)
	if r.visited[id] {
		r.lose(fmt.Errorf("page %d is used twice", id))
		return items
	}
	r.claim(id, p)
	if p.flags() != branchPage {
		return r.readLeaf(items, p, flags)
	}
	for n := range r.countOf(p) {
		raw := p.slice(pageHeaderSize+n*elementSize+8, 8)
		if raw == nil {
			break
		}
		// A wrong number could lead to a page that is outdated, and bring back bans that were lifted.
		childID := native.Uint64(raw)
		if child := r.page(childID); child != nil && bytes.Equal(child.key(0, child.placeOffset()), p.key(n, 0)) {
			items = r.readTree(items, childID, flags)
		} else {
			r.lose(fmt.Errorf("page %d leads astray", id))
		}
	}
	return items
}

func (r *pageReader) countOf(p page) uint64 {
	if p.countByLayout() != p.count() {
		r.lose(fmt.Errorf("the count of page %d is wrong", p.id()))
		return max(p.countByLayout(), p.count())
	}
	return p.count()
}

func (r *pageReader) readLeaf(items []item, p page, flags uint64) []item {
	if p.flags() != leafPage {
		r.lose(fmt.Errorf("the header of page %d is wrong", p.id()))
	}
	for n := range r.countOf(p) {
		key := p.key(n, 4)
		value := p.slice(pageHeaderSize+n*elementSize+p.field(n, 4)+uint64(len(key)), p.field(n, 12))
		if p.field(n, 0) != flags {
			r.note(fmt.Errorf("an entry of page %d is of the wrong kind", p.id()))
		}
		if len(key) == 0 || value == nil {
			r.lose(fmt.Errorf("an entry of page %d is out of bounds", p.id()))
			continue
		}
		items = append(items, item{key, value})
	}
	return items
}

func (r *pageReader) readStrays() {
	for id := range uint64(len(r.claims)) {
		if p := r.page(id); p != nil && !r.visited[id] && !r.free[id] && p.id() == id && p.flags() != branchPage {
			r.strays = r.readLeaf(r.strays, p, 0)
		}
	}
}
