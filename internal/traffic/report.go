package traffic

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A Query asks who has sent most.
type Query struct {
	By     Dimension     `json:"by"`
	Window time.Duration `json:"window"`
	Rows   int           `json:"rows"`
}

// A Report is its answer.
type Report struct {
	// From and To are the times of the first and the last request.
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
	Total Count     `json:"total"`
	Rows  []Row     `json:"rows"`
	// Missed is the most by which a row can be too low, since small senders are forgotten.
	Missed uint64 `json:"missed"`
	// Sampled is true if some of the rows' counts are estimates.
	Sampled bool `json:"sampled"`
}

// A Row has a key that is safe to print.
type Row struct {
	Key string `json:"key"`
	Count
	// Note is for the caller to say what it knows of a client.
	Note string `json:"note,omitempty"`
}

// ShareOf is the row's part of a total, in percent.
func (c Count) ShareOf(total Count) float64 {
	return min(100*float64(c.Requests)/float64(max(total.Requests, 1)), 100)
}

// Latest is the time of the last request, or zero.
func (c *Counter) Latest() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.slots[c.newest]; s != nil {
		return time.Unix(s.last, 0)
	}
	return time.Time{}
}

// Report takes a window of zero for all that is remembered.
func (c *Counter) Report(q Query, now time.Time) (Report, error) {
	report, counts, err := c.sum(q, now)
	if err != nil {
		return report, err
	}
	entries := make([]entry, 0, len(counts))
	for key, count := range counts {
		entries = append(entries, entry{key: key, Count: count})
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.key, b.key)) })
	for _, e := range entries[:min(len(entries), max(q.Rows, 0))] {
		report.Rows = append(report.Rows, Row{Key: showKey(q.By, e.key), Count: e.Count})
	}
	return report, nil
}

func (c *Counter) sum(q Query, now time.Time) (report Report, counts map[string]Count, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	dimension := slices.Index(c.dimensions, q.By)
	if dimension < 0 {
		return report, nil, fmt.Errorf("requests are not counted by %q", q.By)
	}
	if err := c.settings.Lacks(q.By); err != nil {
		return report, nil, err
	}
	counts = map[string]Count{}
	for _, s := range c.slots {
		first, last := time.Unix(s.first, 0), time.Unix(s.last, 0)
		if q.Window > 0 && now.Sub(last) >= q.Window {
			continue
		}
		if report.From.IsZero() || first.Before(report.From) {
			report.From = first
		}
		if last.After(report.To) {
			report.To = last
		}
		report.Total.add(s.total)
		report.Missed += s.tables[dimension].missed
		report.Sampled = report.Sampled || s.isSampled()
		for _, e := range s.tables[dimension].entries {
			count := counts[e.key]
			count.add(e.Count)
			counts[e.key] = count
		}
	}
	return report, counts, nil
}

// A Minute is one by the clock.
type Minute struct {
	From time.Time
	Count
}

// Minutes returns those that the daemon's counter remembers, up to the one that is running.
func (c *Counter) Minutes(now time.Time) []Minute {
	minutes := make([]Minute, Memory/time.Minute)
	since := now.Truncate(time.Minute).Add(time.Minute - Memory)
	for i := range minutes {
		minutes[i].From = since.Add(time.Duration(i) * time.Minute)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.slots {
		if offset := time.Unix(s.first, 0).Sub(since); offset >= 0 && offset < Memory {
			minutes[offset/time.Minute].add(s.total)
		}
	}
	return minutes
}
