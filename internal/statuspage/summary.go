package statuspage

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/oschwald/maxminddb-golang/v2"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/flood"
	"github.com/edgeban/edgeban/internal/store"
)

const (
	slots, slotLength = 48, 30 * time.Minute
	rowsShown         = 8
	// A network is what one customer of a provider commonly has.
	networkIPv4, networkIPv6 = 24, 48
)

// A summary is the bans of the last day.
type summary struct {
	Slots [slots]slot
	// Peak is the most bans in one slot.
	Peak     uint64
	Rankings []ranking
	// WouldBan has the latest bans of observing jails.
	WouldBan []store.Event
	Caveats  []string
}

type slot struct {
	From               time.Time
	Enforced, Observed uint64
}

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

func (p *page) summarize(now time.Time) (s summary) {
	since := now.Truncate(slotLength).Add(-(slots - 1) * slotLength)
	for i := range s.Slots {
		s.Slots[i].From = since.Add(time.Duration(i) * slotLength)
	}
	events, all, err := p.Bans(since)
	if err != nil {
		s.Caveats = append(s.Caveats, "The history cannot be read: "+err.Error())
	} else if !all {
		s.Caveats = append(s.Caveats, "There were too many bans to show them all. These are the latest.")
	}
	var bans []store.Event
	for _, e := range slices.Backward(onePerFlood(events)) {
		at := &s.Slots[min(max(e.At.Sub(since)/slotLength, 0), slots-1)]
		if e.Action == string(banner.Ban) {
			at.Enforced++
			bans = append(bans, e)
		} else {
			at.Observed++
			s.WouldBan = append(s.WouldBan, e)
		}
		s.Peak = max(s.Peak, at.Enforced+at.Observed)
	}
	s.WouldBan = s.WouldBan[:min(len(s.WouldBan), rowsShown)]
	s.Rankings = []ranking{
		{"Address", true, rank(bans, func(e store.Event) string { return e.Client })},
		{"Network", true, rank(bans, network)},
		{"Route", false, rank(bans, func(e store.Event) string { return e.Route })},
	}
	if path := p.Settings().GeoIP; path != "" {
		s.rankCountries(bans, path)
	}
	return s
}

func onePerFlood(events []store.Event) []store.Event {
	var enforced, observed flood.Tracker
	return slices.DeleteFunc(events, func(e store.Event) bool {
		floods := &observed
		if e.Action == string(banner.Ban) {
			floods = &enforced
		}
		return !floods.IsNew(flood.Ban{Client: prefixOf(e), Jail: e.Jail, Reason: e.Reason, At: e.At, Until: e.Until})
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
	s.Rankings = append(s.Rankings, ranking{"Country", false, rank(bans, func(e store.Event) (code string) {
		_ = countries.Lookup(prefixOf(e).Addr()).DecodePath(&code, "country", "iso_code") // it is then unknown
		return cmp.Or(code, "unknown")
	})})
}

func prefixOf(e store.Event) netip.Prefix {
	prefix, _ := client.ParsePrefix(e.Client) // the daemon wrote it
	return prefix
}

func network(e store.Event) string {
	prefix, bits := prefixOf(e), networkIPv6
	if prefix.Addr().Is4() {
		bits = networkIPv4
	}
	return netip.PrefixFrom(prefix.Addr(), min(bits, prefix.Bits())).Masked().String()
}

func rank(bans []store.Event, by func(store.Event) string) (rows []row) {
	counts := map[string]int{}
	for _, e := range bans {
		counts[by(e)]++
	}
	delete(counts, "")
	for name, count := range counts {
		rows = append(rows, row{name, count})
	}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name)) })
	return rows[:min(len(rows), rowsShown)]
}
