// Package jail holds a jail's settings, and what it has counted against each client. It is told of strikes,
// and knows neither where they come from nor what becomes of its bans.
package jail

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/parse/nginxlog/witness"
	"github.com/edgeban/edgeban/internal/safetext"
	"github.com/edgeban/edgeban/internal/source"
)

// MaxClients is the most clients that one jail counts at a time.
const MaxClients = 1_000_000

// DoubtFactor is how many times the strikes a ban takes while others seem to cause them. It is finite, or a flooder
// could switch banning off by giving that impression.
const DoubtFactor = 10

// A Jail is not safe for concurrent use.
type Jail struct {
	*Settings
	// Strikes counts those of this host since the start, doubtful ones too.
	Strikes uint64
	// Witness pairs error lines with access lines, and Unconfirmed has those that found none.
	Witness     *witness.Witness
	Unconfirmed Unconfirmed
	// Evicting is noted when the jail forgets clients for lack of room, and Holding when it holds a doubtful strike back.
	Evicting, Holding health.Notice
	// OutOfTime has the lines that its filter gave up on, and Overrun those that found no room to wait for it.
	OutOfTime, Overrun health.Notice
	// Resolved has the addresses for which IgnoreNames stand.
	Resolved []netip.Addr

	counted, doubtful *detector.Detector[client.ID]
	distinct          *filter.Distinct
	evidence          evidence
	networks          map[client.ID]*network
	// needs is what a line must have to be a strike, apart from its status.
	needs [][]string
	// reasons words the rule of each rung, once for all the bans that cite it.
	reasons []string
}

// New returns a jail that has counted nothing.
func New(settings *Settings) *Jail {
	j := &Jail{Settings: settings}
	j.ForgetAll()
	return j
}

// Configure keeps the counts, unless the jail now bans in another way: bans that were only observed,
// or were on the wrong ports, must not shield a client from one that bites.
func (j *Jail) Configure(settings *Settings) {
	keepsCounts := j.Enforce == settings.Enforce && j.Ports == settings.Ports && j.Networks == settings.Networks
	j.Settings = settings
	if keepsCounts {
		j.applySettings()
	} else {
		j.ForgetAll()
	}
}

func (j *Jail) applySettings() {
	window := j.Policy.Window
	j.counted.SetPolicy(j.Policy)
	tooManyDoubtful := detector.Rung{Strikes: min(DoubtFactor*j.topStrikes(), 100_000), Duration: time.Second}
	j.doubtful.SetPolicy(detector.Policy{Window: window, Ladder: []detector.Rung{tooManyDoubtful}})
	j.Witness.Depth = 2 * j.topStrikes()
	j.distinct.Depth = 2 * j.topStrikes()
	j.distinct.Window = window

	j.needs = nil
	if j.Filter != nil {
		j.needs = slices.DeleteFunc(j.Needs(), func(variables []string) bool { return variables[0] == "status" })
	}
	j.reasons = nil
	for _, rung := range j.Policy.Ladder {
		reason := fmt.Sprintf("%d strikes in %s", rung.Strikes, duration.Format(window))
		if rung.Strikes == 1 {
			reason = "1 strike"
		}
		if j.CountsNetworks() {
			reason += fmt.Sprintf(", from %d or more addresses", j.Networks.MinAddresses)
		}
		j.reasons = append(j.reasons, reason)
	}
}

func (j *Jail) topStrikes() int { return j.Policy.Ladder[len(j.Policy.Ladder)-1].Strikes }

// Ignores reports whether ignoreip names an address.
func (j *Jail) Ignores(addr netip.Addr) bool { return j.IgnoresWithin(client.Single(addr)) }

// IgnoresWithin reports whether it names any of a subnet.
func (j *Jail) IgnoresWithin(subnet netip.Prefix) bool {
	return slices.ContainsFunc(j.Ignore, subnet.Overlaps) || slices.ContainsFunc(j.Resolved, subnet.Contains)
}

// NoteOutOfTime takes a line that the filter gave up on.
func (j *Jail) NoteOutOfTime(line []byte, now time.Time) {
	if j.OutOfTime.Note(now) {
		j.OutOfTime.Detail = safetext.Excerpt(line)
	}
}

// CountsLine reports whether a line that the filter matches is a strike here.
func (j *Jail) CountsLine(event *parse.Event) bool {
	if event.Kind == parse.Text {
		return true
	}
	return !j.Spares(event.Nginx) && (event.Kind == parse.Error || nginxlog.Lacking(j.needs, event.Nginx.Logs) == "")
}

// IsDistinct reports whether such a line counts under the filter's count key, given the client's earlier ones.
func (j *Jail) IsDistinct(key client.ID, event *parse.Event, at time.Time) bool {
	return j.Filter.Count == filter.EveryLine || j.distinct.Counts(j.Filter.Count, key, event.Nginx, at)
}

// AddStrikes counts n strikes that this host saw, and returns the ban that they earn the client's Unit.
func (j *Jail) AddStrikes(key client.ID, at time.Time, n int, now time.Time) (_ detector.Verdict, earned bool) {
	return j.add(strikes{client: key, at: at, n: n}, now)
}

// AddRemoteStrikes is AddStrikes for those of another host.
func (j *Jail) AddRemoteStrikes(key client.ID, at time.Time, n int, now time.Time) (_ detector.Verdict, earned bool) {
	return j.add(strikes{client: key, at: at, n: n, remote: true}, now)
}

func (j *Jail) add(s strikes, now time.Time) (verdict detector.Verdict, earned bool) {
	if j.CountsNetworks() {
		verdict, earned = j.addToNetwork(s)
	} else {
		verdict, earned = s.addTo(j.counted, s.client)
	}
	j.Evicting.Follow(j.counted.Evicted(), now)
	return verdict, earned
}

// Hold takes a strike that others may have caused, and returns how many are to count now.
func (j *Jail) Hold(key client.ID, at, now time.Time) int {
	j.Holding.Note(now)
	if _, tooMany := j.doubtful.Strike(key, at, 1); !tooMany {
		return 0
	}
	j.doubtful.Forget(key)
	return j.topStrikes()
}

// HoldsAny reports whether strikes of any client are held back.
func (j *Jail) HoldsAny() bool { return j.doubtful.Len() > 0 }

// Release returns the strikes that were held for a doubt that has passed.
func (j *Jail) Release(key client.ID, at time.Time) int {
	strikes := j.doubtful.Standing(key, at).Strikes
	j.doubtful.Forget(key)
	return strikes
}

// HasStrikes reports whether any were counted against the client of a ban when that began.
func (j *Jail) HasStrikes(ban banner.Record) bool {
	return j.counted.Standing(client.IDOf(ban.Client), ban.At).Strikes > 0
}

// Adopt takes over a ban by this jail on any host, or from before a restart.
func (j *Jail) Adopt(r banner.Record) {
	if r.Enforce == j.Enforce && r.Ports == j.Ports {
		j.counted.Adopt(client.IDOf(r.Client), detector.Verdict{At: r.At, Until: r.Until, Rung: r.Rung, Top: r.Top, Offences: r.Offences})
	}
}

// Record is a verdict as the ledger keeps it.
func (j *Jail) Record(banned netip.Prefix, verdict detector.Verdict, node string) banner.Record {
	// A late line must still find the ban of its own time.
	memory := max(j.Policy.Memory(verdict.Offences), source.MaxDelay)
	return banner.Record{
		Kind: banner.Ban, Client: banned, At: verdict.At.UTC(), Until: verdict.Until.UTC(), Keep: verdict.Until.Add(memory).UTC(),
		Node: node, Jail: j.Name, Ports: j.Ports, Enforce: j.Enforce, Rung: verdict.Rung, Offences: verdict.Offences, Top: verdict.Top,
		Reason: j.reasons[verdict.Rung-1],
	}
}
