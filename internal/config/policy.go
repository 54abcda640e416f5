package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/duration"
)

// readPolicy reads how a jail counts. The defaults are fail2ban's.
func readPolicy(s *section) detector.Policy {
	rung := detector.Rung{Strikes: 5, Duration: 10 * time.Minute}
	policy := detector.Policy{Window: 10 * time.Minute, Decay: duration.Day}
	read(s, "findtime", &policy.Window, duration.ParseWindow)
	read(s, "maxretry", &rung.Strikes, between(1, 100_000))
	read(s, "bantime", &rung.Duration, duration.ParseBanTime)
	read(s, "lockout", &policy.Ladder, parseLadder)
	if len(policy.Ladder) == 0 || !ladderWins(s) {
		policy.Ladder = []detector.Rung{rung}
	}
	readEscalation(s, &policy, false)
	return policy
}

func readEscalation(s *section, policy *detector.Policy, increment bool) {
	var escalation detector.Escalation
	read(s, "bantime.increment", &increment, parseBool)
	read(s, "bantime.factor", &escalation.Factor, parsePositive)
	read(s, "bantime.multipliers", &escalation.Multipliers, listOf(parsePositive))
	read(s, "bantime.maxtime", &escalation.Max, duration.ParseBanTime)
	read(s, "bantime.rndtime", &escalation.Jitter, duration.Parse)
	read(s, "bantime.decay", &policy.Decay, duration.ParseWindow)
	if increment {
		policy.Escalation = &escalation
	}
}

// ladderWins settles a jail that has both a lockout and a maxretry or bantime:
// its own key beats a default, and a later file beats an earlier one.
func ladderWins(s *section) bool {
	rank := func(key string) int {
		const ownBonus = 1 << 20
		if v := s.own.Value(key); v != nil {
			return v.Layer + ownBonus
		}
		if v := s.defaults.Value(key); v != nil {
			return v.Layer
		}
		return 0
	}
	ladder := rank("lockout")
	single := max(rank("maxretry"), rank("bantime"))
	if ladder == single {
		s.mistake(s.at("lockout"), "lockout takes the place of maxretry and bantime: keep one or the other")
	}
	return ladder >= single
}

var spacedColon = regexp.MustCompile(`\s*:\s*`)

func parseLadder(text string) ([]detector.Rung, error) {
	ladder, err := listOf(func(item string) (rung detector.Rung, err error) {
		strikes, length, found := strings.Cut(item, ":")
		rung.Strikes, err = strconv.Atoi(strikes)
		if err != nil || !found {
			return rung, fmt.Errorf("%q is no rung: write strikes:duration, as in 5:1m 10:15m 20:1h", item)
		}
		rung.Duration, err = duration.ParseBanTime(length)
		return rung, err
	})(spacedColon.ReplaceAllString(text, ":"))
	if err != nil || len(ladder) == 0 {
		return nil, err
	}
	return ladder, detector.Policy{Window: time.Second, Ladder: ladder}.Validate()
}
