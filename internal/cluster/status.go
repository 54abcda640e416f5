package cluster

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/cluster/redisconn"
	"github.com/edgeban/edgeban/internal/health"
)

const maxOffset = 5 * time.Second

type state struct {
	connected bool
	err       error // nil until the first attempt has ended
	joined    time.Time
	hosts     []Host

	beats, resyncs, strikesSent, strikesHeard           uint64
	refused                                             map[Rejection]health.Notice
	duplicateName, ledgerFull, droppedStrikes, eviction health.Notice
}

// Status says how this host fares in the cluster.
type Status struct {
	Connected bool `json:"connected"`
	Signed    bool `json:"signed"`
	// Hosts is left for the caller to fill.
	Hosts          []Host               `json:"hosts"`
	Offset         float64              `json:"clock_offset_seconds"`
	Queued         int                  `json:"queued"`
	Resyncs        uint64               `json:"resyncs"`
	StrikesSent    uint64               `json:"strikes_sent"`
	StrikesHeard   uint64               `json:"strikes_received"`
	StrikesDropped uint64               `json:"strikes_dropped"`
	Refused        map[Rejection]uint64 `json:"refused"`
	Problems       []health.Problem     `json:"-"`
}

var rejectionAdvice = map[Rejection]string{
	Unsigned:  "were not signed: give every host the secret_file",
	Altered:   "had a wrong signature: check that every host has the same secret_file, and who else can write to Redis",
	Replayed:  "came twice or too late: unless Redis was slow, check who else can write to it",
	Newer:     "came from a newer edgeban: upgrade this host",
	Malformed: "were malformed or dated over a day ahead: check the hosts' clocks, and who else can write to Redis",
}

func (c *Cluster) update(change func(*state)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.state)
}

func (c *Cluster) reject(why Rejection) {
	c.update(func(s *state) {
		notice := s.refused[why]
		notice.Note(time.Now())
		s.refused[why] = notice
	})
}

// Status never waits for Redis.
func (c *Cluster) Status() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, settings := &c.state, c.redis.Settings()
	status := Status{
		Connected: s.connected, Signed: len(settings.Keys) > 0, Offset: time.Duration(c.offset.Load()).Round(time.Millisecond).Seconds(),
		Resyncs: s.resyncs, StrikesSent: s.strikesSent, StrikesHeard: s.strikesHeard, Refused: map[Rejection]uint64{},
	}
	status.Queued, status.StrikesDropped = c.outbox.status()
	s.droppedStrikes.Follow(status.StrikesDropped, time.Now())
	for why, notice := range s.refused {
		status.Refused[why] = notice.Count
	}

	if s.err != nil {
		status.Problems = append(status.Problems, health.Problem{Kind: health.Alone, Message: fmt.Sprintf(
			"this host is alone: it keeps banning, but shares nothing until Redis at %s works again: %s", settings.Addrs, advise(s.err, settings.Mode))})
	}
	for _, host := range s.hosts {
		if host.Lost && s.connected {
			status.Problems = append(status.Problems, health.Problem{Kind: health.HostLost, Subject: host.Node, Message: fmt.Sprintf(
				"%s has been silent since %s, so it has died or lost Redis: run systemctl status edgeban there. If it is gone for good, this ends within an hour",
				host.Node, host.Seen.UTC().Format("15:04:05 MST"))})
		}
	}
	report := func(notice health.Notice, kind health.Kind, subject, message string) {
		if notice.Current(time.Now()) {
			status.Problems = append(status.Problems, health.Problem{Kind: kind, Subject: subject, Message: message})
		}
	}
	for _, why := range Rejections {
		report(s.refused[why], health.Refused, string(why), fmt.Sprintf("%d messages or records in Redis were refused because they %s", s.refused[why].Count, rejectionAdvice[why]))
	}
	report(s.eviction, health.Eviction, "", s.eviction.Detail)
	report(s.duplicateName, health.DuplicateName, "", "another host is also named "+c.Node+": set node in [daemon], so that their bans can be told apart")
	report(s.ledgerFull, health.TableFull, "cluster", banner.ErrFull.Error()+", so bans from other hosts are refused")
	report(s.droppedStrikes, health.TableFull, "strikes", fmt.Sprintf("%d strikes could not be sent to Redis in time, and count only on this host", s.droppedStrikes.Count))
	status.Problems = append(status.Problems, Host{Node: c.Node, Offset: status.Offset}.Problems()...)
	return status
}

// Problems reports a clock that is far enough off to make bans end at different moments.
func (h Host) Problems() []health.Problem {
	if math.Abs(h.Offset) <= maxOffset.Seconds() {
		return nil
	}
	return []health.Problem{{Kind: health.Clock, Subject: h.Node, Message: fmt.Sprintf(
		"the clock of %s is %+.0f s off Redis's, so bans do not end there when they do elsewhere: run NTP on both", h.Node, h.Offset)}}
}

func advise(err error, mode redisconn.Mode) string {
	switch code, _, _ := strings.Cut(err.Error(), " "); code {
	case "MOVED":
		if mode == redisconn.Cluster {
			return "its keys have moved to another node"
		}
		return "it is a Redis Cluster, so set mode = cluster"
	case "NOAUTH", "WRONGPASS":
		return "it refuses the user or password, so check url and password_file"
	case "OOM":
		return "it is full, so raise its maxmemory"
	}
	return err.Error()
}
