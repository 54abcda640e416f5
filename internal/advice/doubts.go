package advice

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/english"
)

// This file says when a log does not show what nginx's limits would see.

const (
	// Under minSpan nothing follows, and under fullSpan the busiest hour may be missing.
	minSpan, fullSpan = 2 * time.Minute, 20 * time.Hour
	setRealIP         = "a limit on the address would count all of its visitors as one: first set up nginx's realip module (set_real_ip_from)"
)

func (l *Log) checkUsable() error {
	switch {
	case l.counted > 0:
		return nil
	case l.undated > 0:
		return errors.New("the log is too coarse to judge, since its lines have no time: add $msec or $time_local to the log_format")
	case l.forwarded > 0:
		return errors.New("all requests come from a proxy on a Unix socket, and " + setRealIP)
	case l.Only != nil:
		return errors.New("no request is for that path")
	}
	return errors.New("nginx ended each of these requests before any limit could count it")
}

// doubts holds for any limit.
func (l *Log) doubts(all []*sender) (doubts []string) {
	if l.Full {
		doubts = append(doubts, fmt.Sprintf("only the first %d requests are judged, since the limit is %d requests from %d addresses: give fewer files", l.counted, MaxRequests, MaxAddresses))
	}
	if l.undated > 0 {
		doubts = append(doubts, fmt.Sprintf("%d requests are left out, since their lines have no time", l.undated))
	}
	proxied := l.forwarded
	for _, s := range all {
		if s.isProxy() {
			proxied += uint64(len(s.times))
		}
	}
	// A balancer's own health checks are no sign.
	if l.forwarded > 0 || 2*proxied > l.counted || slices.ContainsFunc(all, func(s *sender) bool { return s.isProxy() && s.isShared() }) {
		doubts = append(doubts, fmt.Sprintf("nginx takes a proxy for the client of %s, and %s", english.Plural(proxied, "request"), setRealIP))
	} else if 2*l.relayed > l.counted {
		doubts = append(doubts, "most requests have another address in X-Forwarded-For. If they come through a proxy, "+setRealIP)
	} else if i := slices.IndexFunc(all, l.looksLikeProxy); i >= 0 {
		doubts = append(doubts, fmt.Sprintf("%s sends much of the traffic, with many user agents. If it is a proxy, %s", all[i].addr, setRealIP))
	}
	return doubts
}

func (l *Log) looksLikeProxy(s *sender) bool {
	isNear := s.protection == client.Private || s.protection == client.Loopback
	fifths := 5 * uint64(len(s.times)) / l.counted
	return s.agents.count() >= 8 && (isNear && fifths >= 1 || fifths >= 4)
}

// tooLittle says why no limit can be advised, or nothing if one can.
func (l *Log) tooLittle(visitors int) string {
	if visitors >= minVisitors && l.span() >= minSpan {
		return ""
	}
	return fmt.Sprintf("the log is too short to judge: it has %s in %s, and advice needs %d visitors over %s. "+
		"Give it a day's or a week's, as in access.log*, or try a limit of your own with --rate and --burst",
		english.Plural(visitors, "ordinary visitor"), duration.Format(l.span()), minVisitors, duration.Format(minSpan))
}
