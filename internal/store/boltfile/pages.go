// Package boltfile reads bbolt's pages by itself. bbolt believes them all: it passes over a lost commit or a short page
// in silence, overwrites pages that a damaged free list names, and gives up on a whole tree at one bad page.
package boltfile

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

// An Item is a key and its value, as they are in the file.
type Item struct{ Key, Value []byte }

// Faults keeps the first that was found, and whether something may be missing for any of them.
type Faults struct {
	First error
	Lossy bool
}

// Note takes a fault that costs nothing.
func (f *Faults) Note(fault error) { f.First = cmp.Or(f.First, fault) }

// Lose takes one for which something may be missing.
func (f *Faults) Lose(fault error) {
	f.Note(fault)
	f.Lossy = true
}

// Contents is all that a file holds, and whether bbolt may be let loose on it.
type Contents struct {
	mapping  *Mapping
	file     []byte
	pageSize uint64
	// owners counts the trees and lists that each page belongs to, which must be one.
	owners        []uint8
	free, visited []bool

	Buckets map[string][]Item
	// Strays are in pages that are in use, but that no tree leads to any more.
	Strays []Item
	Faults
}

type meta struct{ pageSize, root, freelist, pages, transaction uint64 }

// Read takes a whole file. What it returns points into that.
func Read(mapping *Mapping) *Contents {
	file := mapping.mapped[:mapping.size]
	c := &Contents{mapping: mapping, file: file, Buckets: map[string][]Item{}}
	m, found := c.newestMeta()
	if !found {
		c.Lose(errors.New("it does not begin as a state file does"))
		return c
	}
	c.pageSize = m.pageSize
	pages := min(m.pages, uint64(len(file))/m.pageSize)
	if pages < m.pages {
		c.Lose(errors.New("its end is missing"))
	}
	c.owners = make([]uint8, pages)
	c.free = make([]bool, pages)
	c.visited = make([]bool, pages)
	knowsFree := c.readFreelist(m.freelist)
	for _, bucket := range c.readRoot(m.root, bucketElement) {
		c.Buckets[string(bucket.Key)] = c.readBucket(bucket.Value)
	}
	if c.Lossy && knowsFree {
		c.readStrays()
	}
	if slices.ContainsFunc(c.owners[min(2, pages):], func(n uint8) bool { return n != 1 }) {
		c.Note(errors.New("its list of free pages is wrong"))
	}
	return c
}

// newestMeta takes the later of the two pages that begin a file.
func (c *Contents) newestMeta() (newest meta, found bool) {
	first, hasFirst := c.metaAt(0)
	second, hasSecond := c.metaAt(cmp.Or(first.pageSize, uint64(os.Getpagesize())))
	if hasFirst != hasSecond {
		c.Lose(errors.New("its last changes may be lost"))
	}
	if hasSecond && (!hasFirst || second.transaction > first.transaction) {
		return second, true
	}
	return first, hasFirst
}

func (c *Contents) metaAt(offset uint64) (m meta, valid bool) {
	if offset+pageHeaderSize+metaSize > uint64(len(c.file)) {
		return m, false
	}
	raw := bytes.Clone(c.file[offset+pageHeaderSize:][:metaSize])
	sums := func() bool {
		sum := fnv.New64a()
		sum.Write(raw[:metaSumOffset])
		return sum.Sum64() == native.Uint64(raw[metaSumOffset:])
	}
	valid = sums()
	for bit := 0; !valid && bit < 8*metaSize; bit++ {
		raw[bit/8] ^= 1 << (bit % 8)
		valid = sums()
		if valid {
			c.Note(errors.New("a bit of its header is flipped"))
		} else {
			raw[bit/8] ^= 1 << (bit % 8)
		}
	}
	if !valid || native.Uint32(raw[8:]) < pageHeaderSize+metaSize {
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

func (c *Contents) page(id uint64) page {
	if id < 2 || id >= uint64(len(c.owners)) {
		return nil
	}
	return c.file[id*c.pageSize:]
}

func (c *Contents) own(id uint64, p page) {
	c.mapping.Visit(int(c.pageSize))
	c.visited[id] = true
	if p.id() != id || id+p.overflow() >= uint64(len(c.owners)) {
		c.Note(fmt.Errorf("the header of page %d is wrong", id))
		return
	}
	for i := range p.overflow() + 1 {
		c.owners[id+i]++
	}
}

func (c *Contents) readFreelist(id uint64) (valid bool) {
	p := c.page(id)
	if p == nil || p.flags() != freelistPage {
		c.Note(errors.New("its list of free pages is missing"))
		return false
	}
	c.own(id, p)
	start, count := uint64(pageHeaderSize), p.count()
	if count == longFreelist {
		count = min(native.Uint64(p[start:]), uint64(len(c.owners)))
		start += 8
	}
	for raw := range slices.Chunk(p.slice(start, 8*count), 8) {
		if free := native.Uint64(raw); c.page(free) == nil {
			c.Note(errors.New("its list of free pages is wrong"))
		} else {
			c.free[free] = true
			c.owners[free]++
		}
	}
	return true
}

func (c *Contents) readBucket(header []byte) []Item {
	if len(header) < bucketHeaderSize {
		c.Lose(errors.New("the header of a part is wrong"))
		return nil
	}
	root := native.Uint64(header)
	if root != 0 && len(header) == bucketHeaderSize {
		return c.readRoot(root, 0)
	}
	if root != 0 { // a small bucket has no root, but its only page behind its header
		c.Lose(errors.New("the header of a part is wrong"))
	}
	p := page(header[bucketHeaderSize:])
	if len(p) < pageHeaderSize {
		c.Lose(errors.New("a part breaks off"))
		return nil
	}
	return c.readLeaf(nil, p, 0)
}

func (c *Contents) readRoot(id, flags uint64) []Item {
	if c.page(id) == nil || c.free[id] {
		c.Lose(fmt.Errorf("a part begins at page %d, which is not in use", id))
		return nil
	}
	items := c.readTree(nil, id, flags)
	for i := 1; i < len(items); i++ {
		c.mapping.Visit(len(items[i].Value))
		if bytes.Compare(items[i-1].Key, items[i].Key) >= 0 {
			c.Note(errors.New("its keys are out of order"))
		}
	}
	return items
}

func (c *Contents) readTree(items []Item, id, flags uint64) []Item {
	p := c.page(id)
	if c.visited[id] {
		c.Lose(fmt.Errorf("page %d is used twice", id))
		return items
	}
	c.own(id, p)
	if p.flags() != branchPage {
		return c.readLeaf(items, p, flags)
	}
	for n := range c.countOf(p) {
		raw := p.slice(pageHeaderSize+n*elementSize+8, 8)
		if raw == nil {
			break
		}
		// A wrong number could lead to a page that is outdated, and bring back bans that were lifted.
		childID := native.Uint64(raw)
		if child := c.page(childID); child != nil && bytes.Equal(child.key(0, child.placeOffset()), p.key(n, 0)) {
			items = c.readTree(items, childID, flags)
		} else {
			c.Lose(fmt.Errorf("page %d leads astray", id))
		}
	}
	return items
}

func (c *Contents) countOf(p page) uint64 {
	if p.countByLayout() != p.count() {
		c.Lose(fmt.Errorf("the count of page %d is wrong", p.id()))
		return max(p.countByLayout(), p.count())
	}
	return p.count()
}

func (c *Contents) readLeaf(items []Item, p page, flags uint64) []Item {
	if p.flags() != leafPage {
		c.Lose(fmt.Errorf("the header of page %d is wrong", p.id()))
	}
	for n := range c.countOf(p) {
		key := p.key(n, 4)
		value := p.slice(pageHeaderSize+n*elementSize+p.field(n, 4)+uint64(len(key)), p.field(n, 12))
		if p.field(n, 0) != flags {
			c.Note(fmt.Errorf("an entry of page %d is of the wrong kind", p.id()))
		}
		if len(key) == 0 || value == nil {
			c.Lose(fmt.Errorf("an entry of page %d is out of bounds", p.id()))
			continue
		}
		items = append(items, Item{key, value})
	}
	return items
}

func (c *Contents) readStrays() {
	for id := range uint64(len(c.owners)) {
		if p := c.page(id); p != nil && !c.visited[id] && !c.free[id] && p.id() == id && p.flags() != branchPage {
			c.Strays = c.readLeaf(c.Strays, p, 0)
		}
	}
}
