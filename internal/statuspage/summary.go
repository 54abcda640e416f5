package statuspage

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/gaissmai/bart"
	"github.com/oschwald/maxminddb-golang/v2"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/flood"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/rules/geo"
	"github.com/edgeban/edgeban/internal/store"
	"github.com/edgeban/edgeban/internal/traffic"
)

const (
	// A phone has room for the values of so many bars.
	slots, slotLength = 13, 2 * time.Hour
	rowsShown         = 8
	bansShown         = 10
)

// A summary is what takes a walk over the bans: those in force, and those of the last day.
type summary struct {
	Latest []control.Entry
	Slots  [slots]slot
	// Peak is the most bans in one slot.
	Peak     uint64
	Rankings []ranking
	// WouldBan has the latest bans of observing jails.
	WouldBan []store.Event
	Caveats  []string

	// recent has when jails have banned or challenged in the last minutes, and lastBan when they last did.
	recent  []time.Time
	lastBan time.Time
}

type slot struct {
	From                           time.Time
	Enforced, Challenged, Observed uint64
}

func (s slot) All() uint64 { return s.Enforced + s.Challenged + s.Observed }

type ranking struct {
	Title string
	// Searchable rows name clients.
	Searchable bool
	Rows       []row
}

type row struct {
	Name  string
	Count int
}

// summaries keeps open pages from taking more than a tenth of a core, just when an attack has made the bans many.
type summaries struct {
	mu    sync.Mutex
	last  *summary
	until time.Time
}

func (s *summaries) get(summarize func() *summary) *summary {
	const quick = 100 * time.Millisecond
	s.mu.Lock()
	defer s.mu.Unlock()
	began := time.Now()
	if began.Before(s.until) {
		return s.last
	}
	s.last = summarize()
	if took := time.Since(began); took > quick {
		s.until = began.Add(10 * took)
	}
	return s.last
}

// summarize takes observed bans for the jails' own in the mode observe, in which there are no others.
func (p *page) summarize(mode registry.ModeName) *summary {
	now := p.Now()
	s := &summary{Latest: p.LatestBans(bansShown)}
	since := now.Truncate(slotLength).Add(-(slots - 1) * slotLength)
	for i := range s.Slots {
		s.Slots[i].From = since.Add(time.Duration(i) * slotLength)
	}
	events, all, err := p.History(now.Add(-duration.Day))
	if err != nil {
		s.Caveats = append(s.Caveats, "The history cannot be read: "+err.Error())
	} else if !all {
		s.Caveats = append(s.Caveats, "There were too many bans to show them all. These are the latest.")
	}
	var bans []store.Event
	var lifted bart.Lite
	for _, e := range slices.Backward(onePerFlood(events)) {
		if e.Action == string(banner.Unban) {
			lifted.Insert(prefixOf(e))
			continue
		}
		s.chart(e, since)
		if e.User == "" && (e.Action != string(banner.Observe) || mode == registry.Observe) {
			s.noteJailsBan(e.At, now)
		}
		switch {
		case lifted.LookupPrefix(prefixOf(e)):
		case e.Action == string(banner.Ban):
			bans = append(bans, e)
		case e.Action == string(banner.Observe) && len(s.WouldBan) < rowsShown:
			s.WouldBan = append(s.WouldBan, e)
		}
	}
	s.Rankings = []ranking{
		{"Address", true, rank(bans, func(e store.Event) string { return e.Client })},
		{"Network", true, rank(bans, func(e store.Event) string { return client.NetworkOf(prefixOf(e)).String() })},
		{"Route", false, rank(bans, func(e store.Event) string { return e.Route })},
	}
	if path := p.Settings().GeoIP; path != "" {
		s.rankCountries(bans, path)
	}
	return s
}

func (s *summary) chart(e store.Event, since time.Time) {
	at := &s.Slots[min(max(e.At.Sub(since)/slotLength, 0), slots-1)]
	switch e.Action {
	case string(banner.Observe):
		at.Observed++
	case string(banner.Challenge):
		at.Challenged++
	default:
		at.Enforced++
	}
	s.Peak = max(s.Peak, at.All())
}

func (s *summary) noteJailsBan(at, now time.Time) {
	s.lastBan = clock.Later(s.lastBan, at)
	if now.Sub(at) < traffic.Memory {
		s.recent = append(s.recent, at)
	}
}

func (s *summary) bansBetween(from, to time.Time) (n int) {
	for _, at := range s.recent {
		if !at.Before(from) && at.Before(to) {
			n++
		}
	}
	return n
}

func onePerFlood(events []store.Event) []store.Event {
	floods := map[string]*flood.Tracker{string(banner.Ban): {}, string(banner.Challenge): {}, string(banner.Observe): {}}
	return slices.DeleteFunc(events, func(e store.Event) bool {
		tracker := floods[e.Action]
		return tracker != nil && !tracker.IsNew(flood.Ban{Client: prefixOf(e), Jail: e.Jail, Reason: e.Reason, At: e.At, Until: e.Until})
	})
}

// rankCountries opens the database each time, so that an update needs no reload.
func (s *summary) rankCountries(bans []store.Event, path string) {
	countries, err := maxminddb.Open(path)
	if err != nil {
		s.Caveats = append(s.Caveats, "Countries are not shown, since geoip_file cannot be read: "+err.Error())
		return
	}
	defer countries.Close()
	s.Rankings = append(s.Rankings, ranking{"Country", false, rank(bans, func(e store.Event) string {
		return cmp.Or(geo.CountryOf(countries.Lookup(prefixOf(e).Addr())), "unknown")
	})})
}

func prefixOf(e store.Event) netip.Prefix {
	prefix, _ := client.ParsePrefix(e.Client) // the daemon wrote it
	return prefix
}

func rank(bans []store.Event, by func(store.Event) string) []row {
	counts := map[string]int{}
	for _, e := range bans {
		counts[by(e)]++
	}
	delete(counts, "")
	return topRows(counts)
}

func topRows(counts map[string]int) (rows []row) {
	for name, count := range counts {
		if count > 0 {
			rows = append(rows, row{name, count})
		}
	}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name)) })
	return rows[:min(len(rows), rowsShown)]
}
