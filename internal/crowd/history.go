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
	minutes [recentMinutes + 2]minuteCount
	// from is the first minute that is known whole. Late lines move it back, but not before notBefore.
	from, notBefore int64
	// peaks has the highest usual of each Unix hour. It is replaced and never changed.
	peaks map[int64]int
}

// A minuteCount estimates its different clients by the share of bits that their hashes have set.
type minuteCount struct {
	minute int64
	bits   []uint64
	set    int
}

const countBits = 1 << 18

func (c *minuteCount) add(hash uint64) {
	bit := hash % countBits
	if word := &c.bits[bit/64]; *word&(1<<(bit%64)) == 0 {
		*word |= 1 << (bit % 64)
		c.set++
	}
}

func (c *minuteCount) estimate() int {
	return int(math.Round(-countBits * math.Log(float64(max(countBits-c.set, 1))/countBits)))
}

func (h *history) see(hash uint64, minute, now int64) {
	h.from = max(min(h.from, minute+1), h.notBefore)
	if minute <= now-int64(len(h.minutes)) {
		return
	}
	c := &h.minutes[minute%int64(len(h.minutes))]
	if c.minute != minute {
		*c = minuteCount{minute: minute, bits: make([]uint64, countBits/64)}
	}
	c.add(hash)
}

// usual is unknown only while a log that was too long to read back is being learned.
func (h *history) usual(now int64) (addresses int, known bool) {
	var counts []int
	for minute := max(h.from, now-1-recentMinutes); minute < now-1; minute++ {
		count := 0
		if c := &h.minutes[minute%int64(len(h.minutes))]; c.minute == minute {
			count = c.estimate()
		}
		counts = append(counts, count)
	}
	hour := now / 60
	if len(counts) > 0 {
		slices.Sort(counts)
		addresses = counts[len(counts)/2] // which neither a burst nor a short outage moves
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
