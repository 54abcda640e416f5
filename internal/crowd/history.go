package crowd

import (
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// recentMinutes make up what is usual. They end before the last two, which the window overlaps.
	recentMinutes = 10
	// Memory is the age up to which a line matters.
	Memory = (recentMinutes + 2) * time.Minute
	// daysKept is how far back the same time of day is looked at.
	daysKept = 7
)

// A history knows how many addresses are usual. Its times are Unix minutes.
type history struct {
	minutes [recentMinutes + 2]minute
	// median is that of the last look.
	median int
	// from is the first minute that is known whole. Late lines move it back, but not before notBefore.
	from, notBefore int64
	// peaks has the highest usual of each Unix hour. It is replaced and never changed.
	peaks map[int64]int
}

// A minute has the clients whom the site has answered, and those whom a crowd's rules have turned away.
type minute struct {
	number            int64
	answered, refused clientCount
	// passes counts those who were then let in.
	passes int
}

// isBesieged is true if many were turned away for good. They leave other lines too, such as redirects, which must not become usual.
func (m *minute) isBesieged() bool { return 3*(m.refused.estimate()-m.passes) > m.answered.estimate() }

// A clientCount estimates the different clients by the share of bits that their hashes have set.
type clientCount struct {
	bits []uint64
	set  int
}

const countBits = 1 << 18

func (c *clientCount) add(hash uint64) {
	if c.bits == nil {
		c.bits = make([]uint64, countBits/64)
	}
	bit := hash % countBits
	if word := &c.bits[bit/64]; *word&(1<<(bit%64)) == 0 {
		*word |= 1 << (bit % 64)
		c.set++
	}
}

func (c *clientCount) estimate() int {
	return int(math.Round(-countBits * math.Log(float64(max(countBits-c.set, 1))/countBits)))
}

// at takes a minute that is recent enough to be kept.
func (h *history) at(number int64) *minute {
	m := &h.minutes[number%int64(len(h.minutes))]
	if m.number != number {
		*m = minute{number: number}
	}
	return m
}

func (h *history) see(hash uint64, number, now int64) {
	h.from = max(min(h.from, number+1), h.notBefore)
	if number > now-int64(len(h.minutes)) {
		h.at(number).answered.add(hash)
	}
}

// usual is unknown only while a log that was too long to read back is being learned.
func (h *history) usual(now int64) (addresses int, known bool) {
	var counts []int
	for number := max(h.from, now-1-recentMinutes); number < now-1; number++ {
		m := h.at(number)
		count := m.answered.estimate()
		if m.isBesieged() {
			count = min(count, h.median)
		}
		counts = append(counts, count)
	}
	hour := now / 60
	if len(counts) > 0 {
		slices.Sort(counts)
		addresses = counts[len(counts)/2] // which neither a burst nor a short outage moves
		h.median = addresses
	}
	if len(counts) >= recentMinutes/2 {
		h.notePeak(hour, addresses)
	}
	return max(addresses, h.peaks[hour], h.peaks[hour-1], h.onEarlierDays(hour)), len(counts) > 0 || h.notBefore == 0
}

func (h *history) notePeak(hour int64, addresses int) {
	if peak, known := h.peaks[hour]; known && peak >= addresses {
		return
	}
	peaks := map[int64]int{}
	maps.Copy(peaks, h.peaks)
	maps.DeleteFunc(peaks, func(other int64, _ int) bool { return other < hour-daysKept*24-1 || other > hour })
	peaks[hour] = addresses
	h.peaks = peaks
}

// onEarlierDays is what this time of day, give or take an hour, has reached on two days, or on the only one known.
// So a school that starts at eight is usual, and one day's scraper is not.
func (h *history) onEarlierDays(hour int64) int {
	var days []int
	for day := range int64(daysKept) {
		then := hour - 24*(day+1)
		if peak, known := h.peaks[then]; known {
			days = append(days, max(h.peaks[then-1], peak, h.peaks[then+1]))
		}
	}
	if len(days) == 0 {
		return 0
	}
	slices.Sort(days)
	return days[max(len(days)-2, 0)]
}
