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
	// maxSights bounds a Novelty. At the cap the clients with the fewest go, and a path of theirs may count again.
	maxSights = 2_000_000
	// runsPerClient is how many series of ids one client may interleave.
	runsPerClient = 16
	// maxStep lets a run skip ids that were deleted.
	maxStep = 3
	// maxPerPage is more than the links of a listing that a crawler follows, and less than the pictures of a gallery.
	maxPerPage = 100
)

// A Novelty remembers what clients have asked for. It is not safe for concurrent use.
type Novelty struct {
	// Window is how long it does, and Depth the most paths of one client. More than a ban takes are of no use.
	Window time.Duration
	Depth  int

	seen   map[client.Key][]sight // the oldest first
	sights int
}

type sight struct {
	what, at uint32
	// id is the furthest of a run, and step its direction. For a path, id stands for the page that referred to it.
	id, step int64
}

var seed = maphash.MakeSeed()

// Counts reports whether a matching line is a strike.
func (n *Novelty) Counts(count Count, key client.Key, line *nginxlog.Line, at time.Time) bool {
	n.makeRoom(at)
	if count == SequentialIDs {
		return n.continuesRun(key, line, at)
	}
	fresh := sight{what: uint32(maphash.Bytes(seed, line.Path())), at: uint32(at.Unix())}
	if count == DistinctPages {
		fresh.id = referringPage(line)
	}
	sights, fromSamePage := n.live(key, at), 0
	for _, s := range sights {
		if s.what == fresh.what {
			return false
		}
		if fresh.id != 0 && s.id == fresh.id {
			fromSamePage++
		}
	}
	if fromSamePage >= maxPerPage {
		return false
	}
	n.store(key, append(sights, fresh), n.Depth)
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

func (n *Novelty) continuesRun(key client.Key, line *nginxlog.Line, at time.Time) bool {
	fresh, numbered := lastNumber(line.Target())
	if !numbered {
		return false
	}
	sights, counts := n.live(key, at), false
	if i := slices.IndexFunc(sights, func(s sight) bool { return s.what == fresh.what }); i >= 0 {
		// Going back and forth between two ids is no run.
		fresh.step = fresh.id - sights[i].id
		counts = fresh.step != 0 && max(fresh.step, -fresh.step) <= maxStep && fresh.step*sights[i].step >= 0
		if fresh.step == 0 {
			fresh.step = sights[i].step
		} else if max(fresh.step, -fresh.step) > maxStep {
			fresh.step = 0
		}
		sights = slices.Delete(sights, i, i+1)
	}
	fresh.at = uint32(at.Unix())
	n.store(key, append(sights, fresh), runsPerClient)
	return counts
}

func lastNumber(target []byte) (s sight, found bool) {
	const digits = "0123456789"
	end := bytes.LastIndexAny(target, digits) + 1
	before := bytes.TrimRight(target[:end], digits)
	id, err := strconv.ParseInt(string(target[len(before):end]), 10, 56)
	return sight{what: uint32(maphash.Bytes(seed, before)), id: id}, err == nil
}

func (n *Novelty) live(key client.Key, now time.Time) []sight {
	sights := n.seen[key]
	for len(sights) > 0 && now.Sub(time.Unix(int64(sights[0].at), 0)) >= n.Window {
		sights = sights[1:]
	}
	return sights
}

func (n *Novelty) store(key client.Key, sights []sight, most int) {
	if n.seen == nil {
		n.seen = map[client.Key][]sight{}
	}
	sights = sights[max(len(sights)-most, 0):]
	n.sights += len(sights) - len(n.seen[key])
	n.seen[key] = sights
}

func (n *Novelty) makeRoom(now time.Time) {
	if n.sights < maxSights {
		return
	}
	n.Sweep(now, func() {})
	for fewest := 1; n.sights > maxSights*9/10; fewest *= 2 {
		n.ForgetFunc(func(key client.Key) bool { return n.sights > maxSights*9/10 && len(n.seen[key]) <= fewest })
	}
}

// Sweep drops the clients whose lines are all out of the window.
func (n *Novelty) Sweep(now time.Time, pause func()) {
	n.ForgetFunc(func(key client.Key) bool {
		pause()
		return len(n.live(key, now)) == 0
	})
}

// ForgetFunc forgets every client for which match is true.
func (n *Novelty) ForgetFunc(match func(client.Key) bool) {
	for key := range n.seen {
		if match(key) {
			n.Forget(key)
		}
	}
}

// Forget drops what one client has asked for.
func (n *Novelty) Forget(key client.Key) {
	n.sights -= len(n.seen[key])
	delete(n.seen, key)
}
