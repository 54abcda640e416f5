package survey

import (
	"slices"

	"github.com/edgeban/edgeban/internal/parse"
)

// Counting is what keeps the lines of an access log from being counted wrongly.
type Counting struct {
	// Copies is the most lines that one of its requests leaves in all the logs that are read.
	Copies int
	// SharedStatuses are refusals that others can cause, and that no error line tells from a client's own.
	SharedStatuses []int
	// Beside has the other logs that hold the same requests.
	Beside []*Log
}

// A Reading has the Counting for each access log that is read.
type Reading map[*Log]*Counting

// Reading works out how to count if the logs are read for which reads is true.
func (s *Survey) Reading(reads func(*Log) bool) Reading {
	reading := Reading{}
	for _, log := range s.Logs {
		if reads(log) && !log.IsErrorLog() {
			reading[log] = &Counting{Copies: 1}
		}
	}
	for site := range s.Sites {
		behind := site.behind()
		reading.countCopies(site, behind)
		for _, limit := range site.Limits {
			if limit.refusesUnseen(reads) {
				reading.share(limit.Refusal, limit.Refusal.Status)
			}
		}
		for _, status := range sharedBehind(slices.Concat(behind...), reads) {
			for _, answer := range site.Answers {
				reading.share(answer, status)
			}
		}
	}
	return reading
}

// refusesUnseen is true of a shared limit whose error lines, which would excuse its refusals, are not read.
func (l Limit) refusesUnseen(reads func(*Log) bool) bool {
	return l.Zone.Shared && !l.dryRun && !l.ErrorLine.In(reads)
}

// sharedBehind takes in every limit of a server to which all clients look the same.
func sharedBehind(hops []hop, reads func(*Log) bool) (statuses []int) {
	for _, h := range hops {
		for _, site := range h.to.Sites {
			for _, limit := range site.Limits {
				if limit.refusesUnseen(reads) || !h.namesClient && !limit.dryRun {
					statuses = append(statuses, limit.Refusal.Status)
				}
			}
		}
	}
	slices.Sort(statuses)
	return slices.Compact(statuses)
}

func (r Reading) share(e Event, status int) {
	for _, log := range r.logsOf(e) {
		if c := r[log]; status >= 400 && !slices.Contains(c.SharedStatuses, status) {
			c.SharedStatuses = append(c.SharedStatuses, status)
			slices.Sort(c.SharedStatuses)
		}
	}
}

// logsOf has a log once for each line that the event leaves there.
func (r Reading) logsOf(e Event) (logs []*Log) {
	for _, w := range e.Writes {
		if r[w.Log] != nil {
			logs = append(logs, w.Log)
		}
	}
	return logs
}

func (r Reading) countCopies(site *Site, behind [][]hop) {
	var innerLogs []*Log
	innerLines := 0
	for _, level := range behind {
		most := 0
		for _, h := range level {
			for _, inner := range h.to.Sites {
				for _, e := range inner.Events() {
					logs := r.logsOf(e)
					most = max(most, len(logs))
					innerLogs = appendNew(innerLogs, logs...)
				}
			}
		}
		innerLines += most
	}
	for _, e := range site.Events() {
		own := r.logsOf(e)
		copies := min(len(own)+innerLines, parse.MaxCopies)
		if copies < 2 {
			continue
		}
		all := appendNew(slices.Clone(innerLogs), own...)
		for _, log := range all {
			if c := r[log]; copies > c.Copies {
				c.Copies = copies
				c.Beside = slices.DeleteFunc(slices.Clone(all), func(other *Log) bool { return other == log })
			}
		}
	}
}

func appendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
