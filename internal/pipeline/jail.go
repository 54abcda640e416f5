package pipeline

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/parse/nginxlog/witness"
	"github.com/edgeban/edgeban/limiter/pathmatch"
)

// maxClients is the most clients that one jail counts at a time.
const maxClients = 1_000_000

// doubtFactor is how many times the strikes it takes while others seem to cause them. It is finite, or a flooder
// could switch banning off by giving that impression.
const doubtFactor = 10

// A jailState is a jail with what it has counted.
type jailState struct {
	*config.Jail
	detector *detector.Detector[client.Key]
	// held counts the doubtful strikes.
	held *detector.Detector[client.Key]
	// needs is what a line must have to be a strike, apart from its status.
	needs    [][]string
	witness  *witness.Witness
	novelty  *filter.Novelty
	evidence evidence
	// reasons words the rule of each rung, once for all the bans that cite it.
	reasons []string

	strikes           uint64
	unconfirmed       unconfirmed
	evicting, holding notice
}

// forgetAll must be followed by configure.
func (j *jailState) forgetAll(policy detector.Policy) {
	j.detector = detector.New[client.Key](policy, maxClients)
	j.held = detector.New[client.Key](policy, maxClients)
	j.witness = &witness.Witness{}
	j.novelty = &filter.Novelty{}
	j.evicting = notice{}
}

func (j *jailState) topStrikes() int { return j.Policy.Ladder[len(j.Policy.Ladder)-1].Strikes }

// hold takes a doubtful strike, and returns how many are to count now.
func (j *jailState) hold(key client.Key, at, now time.Time) int {
	j.holding.note(now)
	if _, tooMany := j.held.Strike(key, at, 1); !tooMany {
		return 0
	}
	j.held.Forget(key)
	return j.topStrikes()
}

// release returns the strikes that were held for a doubt that has passed.
func (j *jailState) release(key client.Key, at time.Time) int {
	strikes := j.held.Standing(key, at).Strikes
	j.held.Forget(key)
	return strikes
}

func (j *jailState) configure(settings *config.Jail) {
	j.Jail = settings
	j.detector.SetPolicy(settings.Policy)
	j.held.SetPolicy(detector.Policy{Window: j.Policy.Window, Ladder: []detector.Rung{{Strikes: min(doubtFactor*j.topStrikes(), 100_000), Duration: time.Second}}})
	j.needs = nil
	if j.Filter != nil {
		j.needs = slices.DeleteFunc(j.Needs(), func(variables []string) bool { return variables[0] == "status" })
	}
	j.witness.Depth = j.topStrikes() * 2
	j.novelty.Window = settings.Policy.Window
	j.novelty.Depth = j.witness.Depth
	j.reasons = nil
	for _, rung := range settings.Policy.Ladder {
		j.reasons = append(j.reasons, fmt.Sprintf("%d strikes in %s", rung.Strikes, duration.Format(settings.Policy.Window)))
	}
}

func (j *jailState) ignores(addr netip.Addr) bool {
	return slices.ContainsFunc(j.Ignore, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

func (j *jailState) sparesTarget(target string) bool {
	return j.NotPath != nil && j.NotPath(pathmatch.AppendNormal(nil, []byte(target)))
}

// takes reports whether a line that the filter matches is a strike here.
func (j *jailState) takes(line *nginxlog.Line) bool {
	return !j.Spares(line) && (line.Kind == nginxlog.Error || config.Lacking(j.needs, line.Logs) == "")
}

func (j *jailState) forget(key client.Key) {
	j.detector.Forget(key)
	j.held.Forget(key)
	j.witness.Forget(key)
	j.novelty.Forget(key)
}

func (j *jailState) forgetFunc(match func(client.Key) bool) {
	j.detector.ForgetFunc(match)
	j.held.ForgetFunc(match)
	j.witness.ForgetFunc(match)
	j.novelty.ForgetFunc(match)
}

func (j *jailState) adopt(r banner.Record) {
	if r.Enforce == j.Enforce && r.Ports == j.Ports {
		j.detector.Adopt(client.KeyOf(r.Client), detector.Verdict{At: r.At, Until: r.Until, Rung: r.Rung, Top: r.Top, Offences: r.Offences})
	}
}

func (j *jailState) record(prefix netip.Prefix, verdict detector.Verdict, node string) banner.Record {
	memory := max(j.Policy.Memory(verdict.Offences), lateness)
	return banner.Record{
		Kind: banner.Ban, Client: prefix, At: verdict.At.UTC(), Until: verdict.Until.UTC(), Keep: verdict.Until.Add(memory).UTC(),
		Node: node, Jail: j.Name, Ports: j.Ports, Enforce: j.Enforce, Rung: verdict.Rung, Offences: verdict.Offences, Top: verdict.Top,
		Reason: j.reasons[verdict.Rung-1],
	}
}
