// Package advice finds in finished logs the limit_req that spares a site's visitors, and forecasts what any other would refuse.
// It only proposes: nothing here bans, or changes a file.
package advice

import (
	"bytes"
	"hash/maphash"
	"math"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/rules/geo"
)

// Every request is kept, since logs come in any order and standard input cannot be read twice.
const (
	MaxRequests  = 50_000_000
	MaxAddresses = 2_000_000
)

// closedByNginx is the status of "return 444", which comes before any limit.
const closedByNginx = 444

// Settings say what the requests of a site are.
type Settings struct {
	Clients *client.Rules
	// Assets are what a page loads by itself, and Logins the paths at which a POST is an attempt. Either may be nil.
	Assets, Logins filter.Paths
	// NamedLogins are those of the Logins that the operator gave, or nil.
	NamedLogins filter.Paths
	// Only is nil unless all other paths are to be left out.
	Only filter.Paths
	// ASNs may be nil.
	ASNs *geo.Database
}

// A Log is all requests of some files, by the address that nginx would count them under.
type Log struct {
	Settings
	senders    map[client.ID]*sender
	agents     agents
	loginPaths map[string]*loginPath

	// Requests includes those that no limit could count.
	Requests                    uint64
	counted, undated, forwarded uint64
	// relayed counts the requests that say they are for another address than nginx has.
	relayed     uint64
	first, last millis
	// wholeSeconds is true if some stamps are no finer.
	wholeSeconds bool
	// Full is true once a request has found no room.
	Full bool
}

// millis is a Unix time in nginx's own unit.
type millis int64

const second, minute = 1000, 60 * 1000

// NewLog returns an empty one.
func NewLog(settings Settings) *Log {
	return &Log{Settings: settings, senders: map[client.ID]*sender{}, agents: agents{}, loginPaths: map[string]*loginPath{}, first: math.MaxInt64}
}

var seed = maphash.MakeSeed()

// Add takes one request.
func (l *Log) Add(r *parse.Request) {
	l.Requests++
	line := r.Line
	path := line.Path()
	isNoise := line.Status == http.StatusBadRequest && len(path) == 0
	switch {
	case isNoise, line.Status == closedByNginx, l.Only != nil && !l.Only(path):
		return
	case line.Time.IsZero():
		l.undated++
		return
	case !r.Addr.IsValid():
		l.forwarded++
		return
	}
	s := l.senderAt(r.Addr)
	if s == nil {
		l.Full = true
		return
	}
	l.counted++
	if len(l.Clients.TrustedProxies) > 0 && client.Canonical(line.Addr()) != r.Addr {
		l.forwarded++
	}
	if chain := line.Variable("http_x_forwarded_for"); len(chain) > len("-") && !bytes.Contains(chain, line.AddrText()) {
		l.relayed++
	}
	at := l.arrivalOf(r)
	l.first = min(l.first, at)
	l.last = max(l.last, at)
	s.times = append(s.times, at)
	s.noteAgent(line.Variable("http_user_agent"), l.agents)
	if l.Assets != nil && l.Assets(path) {
		s.assets++
		s.assetPaths.add(maphash.Bytes(seed, path))
		return
	}
	s.pagePaths.add(maphash.Bytes(seed, path))
	if isMissing(line.Status) {
		s.missing++
	} else if l.Logins != nil && string(line.Method()) == http.MethodPost && l.Logins(path) {
		l.addLogin(s, at, path, line.Status)
	}
}

func isMissing(status int) bool {
	return status == http.StatusNotFound || status == http.StatusMethodNotAllowed || status == http.StatusGone
}

// senderAt returns nil if there is no room for another request.
func (l *Log) senderAt(addr netip.Addr) *sender {
	key := client.ID(addr.As16())
	s := l.senders[key]
	if l.counted == MaxRequests || s == nil && len(l.senders) == MaxAddresses {
		return nil
	}
	if s == nil {
		s = &sender{addr: addr}
		l.senders[key] = s
	}
	return s
}

// arrivalOf goes back by $request_time, since nginx limits a request when it comes and logs it when it ends.
func (l *Log) arrivalOf(r *parse.Request) millis {
	var took time.Duration
	if r.Line.Logs("request_time") {
		took = r.Line.Duration().Round(time.Millisecond)
	}
	if exact := r.Line.Variable("msec"); len(exact) > 0 {
		if seconds, err := strconv.ParseFloat(string(exact), 64); err == nil {
			return millis(math.Round(seconds*second)) - millis(took.Milliseconds())
		}
	}
	l.wholeSeconds = true
	return millis(r.Line.Time.Add(-took.Round(time.Second)).Unix() * second)
}

// all returns the senders in the order of their addresses, each with its requests in order. No request may follow.
func (l *Log) all() []*sender {
	all := make([]*sender, 0, len(l.senders))
	for _, s := range l.senders {
		slices.Sort(s.times)
		s.protection, _ = l.Clients.Protects(client.Single(s.addr))
		all = append(all, s)
	}
	slices.SortFunc(all, func(a, b *sender) int { return a.addr.Compare(b.addr) })
	return all
}

// span is for a log that checkUsable has passed.
func (l *Log) span() time.Duration {
	return time.Duration(l.last-l.first)*time.Millisecond + time.Second
}
