package nft

import (
	"errors"
	"slices"
	"time"

	"github.com/google/nftables"
)

// maxElements keeps a message under 64 KiB. Past that a length field overflows,
// and the library reports success for elements that the kernel never saw.
const maxElements = 1000

func (r *ruleset) write(list editList) error {
	if r.nat64 {
		list.addNAT64()
	}
	for _, key := range list.order() {
		set, err := r.set(key.set)
		if err != nil {
			return err
		}
		for chunk := range slices.Chunk(list[key], maxElements) {
			if err := r.writeChunk(set, chunk, key.replaces); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *ruleset) writeChunk(set *kernelSet, chunk []edit, replaces bool) error {
	now, monotonic := r.now(), time.Now()
	var old []nftables.SetElement
	wanted := make([]nftables.SetElement, 0, len(chunk))
	for _, e := range chunk {
		element := nftables.SetElement{Key: e.addr.AsSlice()}
		if replaces {
			old = append(old, element)
		}
		left := e.until.Sub(now)
		set.remember(e.addr, monotonic.Add(left), e.permanent)
		if !e.permanent {
			// The kernel would take a timeout under a millisecond for none at all.
			if left < time.Millisecond {
				continue
			}
			element.Timeout = left
		}
		wanted = append(wanted, element)
	}
	var err error
	if replaces {
		// Adding again does not renew a timeout on every kernel, and deleting an element
		// that has expired aborts the batch. Add, delete, add works everywhere.
		err = errors.Join(r.conn.SetAddElements(set.Set, old), r.conn.SetDeleteElements(set.Set, old))
	}
	if len(wanted) > 0 {
		err = errors.Join(err, r.conn.SetAddElements(set.Set, wanted))
	}
	if err != nil {
		return err
	}
	return r.conn.Flush()
}
