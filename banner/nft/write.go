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

// minTimeout is the longest tick of any kernel. Before Linux 6.12, a timeout under one tick never expires.
const minTimeout = 10 * time.Millisecond

// element is what the kernel is to hold after an edit, if anything.
func (e edit) element(now time.Time) (_ nftables.SetElement, wanted bool) {
	if e.permanent {
		return nftables.SetElement{Key: e.addr.AsSlice()}, true
	}
	left := e.until.Sub(now)
	return nftables.SetElement{Key: e.addr.AsSlice(), Timeout: left}, left >= minTimeout
}

func (r *ruleset) write(list editList) error {
	if r.nat64 {
		list.addNAT64()
	}
	for _, key := range list.sortedKeys() {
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
	now := r.now()
	monotonic := time.Now()
	var old []nftables.SetElement
	wanted := make([]nftables.SetElement, 0, len(chunk))
	for _, e := range chunk {
		element, isWanted := e.element(now)
		if replaces {
			old = append(old, nftables.SetElement{Key: element.Key})
		}
		if isWanted {
			wanted = append(wanted, element)
		}
		set.updateSample(e.addr, monotonic.Add(e.until.Sub(now)), e.permanent)
	}
	var err error
	if replaces {
		err = r.removeElements(set.Set, old)
	}
	if len(wanted) > 0 {
		err = errors.Join(err, r.conn.SetAddElements(set.Set, wanted))
	}
	if err != nil {
		return err
	}
	return r.conn.Flush()
}

// removeElements comes before an element is written anew, since adding again does not renew a timeout on every kernel.
// It adds them first, because deleting one that has expired aborts the batch.
func (r *ruleset) removeElements(set *nftables.Set, keys []nftables.SetElement) error {
	return errors.Join(r.conn.SetAddElements(set, keys), r.conn.SetDeleteElements(set, keys))
}
