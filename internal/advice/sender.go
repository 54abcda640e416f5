package advice

import (
	"hash/maphash"
	"math/bits"
	"net/netip"

	"github.com/edgeban/edgeban/internal/client"
)

// A sender is one address, and what it has asked for.
type sender struct {
	addr     netip.Addr
	times    []millis
	attempts []attempt
	newPaths int
	// missing counts the pages that were not there.
	assets, missing               int
	assetPaths, pagePaths, agents variety
	// agent is the one of most of its requests, if any is: each other one takes a vote from its lead.
	agent *agent
	lead  int

	// These are filled once all is read.
	protection string
	demand     demand
	kind       kind
	// logins has the times of the attempts that the limit for logins covers.
	logins []millis
}

// A variety tells a few values from many, by a bit of each one's hash.
type variety uint64

func (v *variety) add(hash uint64) { *v |= 1 << (hash % 64) }

func (v variety) count() int { return bits.OnesCount64(uint64(v)) }

func (s *sender) noteAgent(text []byte, all agents) {
	if s.agent != nil && s.agent.text == string(text) {
		s.lead++
		return
	}
	s.agents.add(maphash.Bytes(seed, text))
	if s.lead > 0 {
		s.lead--
		return
	}
	s.agent = all.find(text)
	s.lead = 1
}

func (s *sender) pages() int { return len(s.times) - s.assets }

// browses is true of one that fetches pages together with what they load.
func (s *sender) browses() bool {
	return s.assets >= 2 && s.pages() > 0 && 10*s.assets >= s.pages() && s.agent.claims() == claimsBrowser
}

// isShared is true of an address with several programs behind it, as an office has.
func (s *sender) isShared() bool { return s.agents.count() >= 3 }

func (s *sender) isProxy() bool {
	return s.protection == client.TrustedProxy || s.protection == client.CloudflareEdge
}

// mostlyLogsIn allows for a form and a redirect with each attempt.
func (s *sender) mostlyLogsIn(attempts int) bool { return 3*attempts >= s.pages() }

// mostlyFails is true of more failed logins than a person, or an office, is patient for.
func (s *sender) mostlyFails() bool {
	failed := 0
	for _, a := range s.attempts {
		if a.failed {
			failed++
		}
	}
	return failed >= manyTries && 4*failed >= 3*len(s.attempts)
}

// A demand is the most that one address has sent in two seconds, and in a minute.
type demand struct{ atOnce, perMinute int }

func (d demand) times(factors demand) demand {
	return demand{d.atOnce * factors.atOnce, d.perMinute * factors.perMinute}
}

func (d demand) atLeast(other demand) demand {
	return demand{max(d.atOnce, other.atOnce), max(d.perMinute, other.perMinute)}
}

func (d demand) atMost(other demand) demand {
	return demand{min(d.atOnce, other.atOnce), min(d.perMinute, other.perMinute)}
}

func (d demand) within(other demand) bool { return d.atMost(other) == d }

// peak is the most of the times that lie within one window.
func peak(times []millis, window millis) (most int) {
	from := 0
	for i, at := range times {
		for at-times[from] >= window {
			from++
		}
		most = max(most, i-from+1)
	}
	return most
}

// A page has loaded within pageSeconds. A busy office pauses within officeSeconds, or within loadingSeconds if it loads assets too.
const pageSeconds, officeSeconds, loadingSeconds = 15, 45, 300

// keepsOn is true of one that has sent something in each of so many seconds in a row.
func (s *sender) keepsOn(seconds int) bool {
	run := 1
	for i := 1; i < len(s.times) && run < seconds; i++ {
		switch gap := s.times[i]/second - s.times[i-1]/second; {
		case gap == 1:
			run++
		case gap > 1:
			run = 1
		}
	}
	return run >= seconds
}
