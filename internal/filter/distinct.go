package filter

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/evict"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

// A Count says which of a filter's matching lines are strikes.
type Count string

// The ways to count.
const (
	EveryLine Count = ""
	// DistinctPaths counts a path once for each client within the window.
	DistinctPaths Count = "distinct-paths"
	// DistinctPages is DistinctPaths, but what one page refers to counts only up to maxPerPage.
	DistinctPages Count = "distinct-pages"
	// SequentialIDs counts a target whose last number is next to that of the client's last one like it.
	SequentialIDs Count = "sequential-ids"
)

func parseCount(text string) (Count, error) {
	switch count := Count(strings.ToLower(text)); count {
	case "lines":
		return EveryLine, nil
	case DistinctPaths, DistinctPages, SequentialIDs:
		return count, nil
	}
	return "", fmt.Errorf("%q is unknown: choose from lines, %s, %s, %s", text, DistinctPaths, DistinctPages, SequentialIDs)
}

const (
	// maxSeenPaths bounds a Distinct. At the cap the clients with the fewest go, and a path of theirs may count again.
	maxSeenPaths = 2_000_000
	// runsPerClient is how many series of ids one client may interleave.
	runsPerClient = 16
	// maxStep lets a run skip ids that were deleted.
	maxStep = 3
	// maxPerPage is more than the links of a listing that a crawler follows, and less than the pictures of a gallery.
	maxPerPage = 100
)

// A Distinct remembers what clients have asked for. It is not safe for concurrent use.
type Distinct struct {
	// Window is how long it does, and Depth the most paths of one client. More than a ban takes are of no use.
	Window time.Duration
	Depth  int

	seen  map[client.ID][]seenPath // the oldest first
	total int
}

type seenPath struct {
	hash, at uint32
	// id is the furthest of a run, and step its direction. For a path, id stands for the page that referred to it.
	id, step int64
}

var seed = maphash.MakeSeed()

// Counts reports whether a matching line is a strike.
func (d *Distinct) Counts(count Count, key client.ID, line *nginxlog.Line, at time.Time) bool {
	d.makeRoom(at)
	if count == SequentialIDs {
		return d.continuesRun(key, line, at)
	}
	fresh := seenPath{hash: uint32(maphash.Bytes(seed, line.Path())), at: uint32(at.Unix())}
	if count == DistinctPages {
		fresh.id = referringPage(line)
	}
	paths, fromSamePage := d.live(key, at), 0
	for _, s := range paths {
		if s.hash == fresh.hash {
			return false
		}
		if fresh.id != 0 && s.id == fresh.id {
			fromSamePage++
		}
	}
	if fromSamePage >= maxPerPage {
		return false
	}
	d.store(key, append(paths, fresh), d.Depth)
	return true
}

// referringPage is zero for a Referer without a path, which is all that browsers tell of another site, and what scrapers make up.
func referringPage(line *nginxlog.Line) int64 {
	referer := line.Variable("http_referer")
	if bytes.Count(bytes.TrimRight(referer, "/"), []byte("/")) <= len("//") {
		return 0
	}
	return int64(maphash.Bytes(seed, referer))
}

func (d *Distinct) continuesRun(key client.ID, line *nginxlog.Line, at time.Time) bool {
	fresh, numbered := lastNumber(line.Target())
	if !numbered {
		return false
	}
	paths, counts := d.live(key, at), false
	if i := slices.IndexFunc(paths, func(s seenPath) bool { return s.hash == fresh.hash }); i >= 0 {
		// Going back and forth between two ids is no run.
		fresh.step = fresh.id - paths[i].id
		counts = fresh.step != 0 && max(fresh.step, -fresh.step) <= maxStep && fresh.step*paths[i].step >= 0
		if fresh.step == 0 {
			fresh.step = paths[i].step
		} else if max(fresh.step, -fresh.step) > maxStep {
			fresh.step = 0
		}
		paths = slices.Delete(paths, i, i+1)
	}
	fresh.at = uint32(at.Unix())
	d.store(key, append(paths, fresh), runsPerClient)
	return counts
}

func lastNumber(target []byte) (s seenPath, found bool) {
	const digits = "0123456789"
	end := bytes.LastIndexAny(target, digits) + 1
	before := bytes.TrimRight(target[:end], digits)
	id, err := strconv.ParseInt(string(target[len(before):end]), 10, 56)
	return seenPath{hash: uint32(maphash.Bytes(seed, before)), id: id}, err == nil
}

func (d *Distinct) live(key client.ID, now time.Time) []seenPath {
	paths := d.seen[key]
	for len(paths) > 0 && now.Sub(time.Unix(int64(paths[0].at), 0)) >= d.Window {
		paths = paths[1:]
	}
	return paths
}

func (d *Distinct) store(key client.ID, paths []seenPath, most int) {
	if d.seen == nil {
		d.seen = map[client.ID][]seenPath{}
	}
	paths = paths[max(len(paths)-most, 0):]
	d.total += len(paths) - len(d.seen[key])
	d.seen[key] = paths
}

func (d *Distinct) makeRoom(now time.Time) {
	if d.total < maxSeenPaths {
		return
	}
	d.Sweep(now, func() {})
	length := func(paths []seenPath) int { return len(paths) }
	_, d.total = evict.TenthBySize(d.seen, maxSeenPaths, length, length)
}

// Sweep drops the clients whose lines are all out of the window.
func (d *Distinct) Sweep(now time.Time, pause func()) {
	d.ForgetFunc(func(key client.ID) bool {
		pause()
		return len(d.live(key, now)) == 0
	})
}

// ForgetFunc forgets every client for which match is true.
func (d *Distinct) ForgetFunc(match func(client.ID) bool) {
	for key := range d.seen {
		if match(key) {
			d.Forget(key)
		}
	}
}

// Forget drops what one client has asked for.
func (d *Distinct) Forget(key client.ID) {
	d.total -= len(d.seen[key])
	delete(d.seen, key)
}
