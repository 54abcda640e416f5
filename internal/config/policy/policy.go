// Package policy reads the keys that jails and lockouts share: how many strikes ban for how long.
package policy

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/ini/value"
)

// Read reads how a jail counts. The defaults are fail2ban's.
func Read(s *reader.Section) detector.Policy {
	rung := detector.Rung{Strikes: 5, Duration: 10 * time.Minute}
	policy := detector.Policy{Window: 10 * time.Minute, Decay: duration.Day}
	reader.Key(s, "findtime", &policy.Window, duration.ParseWindow)
	reader.Key(s, "maxretry", &rung.Strikes, value.Between(1, 100_000))
	reader.Key(s, "bantime", &rung.Duration, duration.ParseBanTime)
	reader.Key(s, "lockout", &policy.Ladder, ParseLadder)
	if len(policy.Ladder) == 0 || !ladderWins(s) {
		policy.Ladder = []detector.Rung{rung}
	}
	ReadEscalation(s, &policy, false)
	return policy
}

// ReadEscalation reads how bans grow for repeaters. Increment is the default of bantime.increment.
func ReadEscalation(s *reader.Section, policy *detector.Policy, increment bool) {
	var escalation detector.Escalation
	reader.Key(s, "bantime.increment", &increment, value.Bool)
	reader.Key(s, "bantime.factor", &escalation.Factor, value.Positive)
	reader.Key(s, "bantime.multipliers", &escalation.Multipliers, value.ListOf(value.Positive))
	reader.Key(s, "bantime.maxtime", &escalation.Max, duration.ParseBanTime)
	reader.Key(s, "bantime.rndtime", &escalation.Jitter, duration.Parse)
	reader.Key(s, "bantime.decay", &policy.Decay, duration.ParseWindow)
	if increment {
		policy.Escalation = &escalation
	}
}

// ladderWins settles a jail that has both a lockout and a maxretry or bantime:
// its own key beats a default, and a later file beats an earlier one.
func ladderWins(s *reader.Section) bool {
	rank := func(key string) int {
		const ownBonus = 1 << 20
		if v := s.Own.Value(key); v != nil {
			return v.Layer + ownBonus
		}
		if v := s.Defaults.Value(key); v != nil {
			return v.Layer
		}
		return 0
	}
	ladder := rank("lockout")
	single := max(rank("maxretry"), rank("bantime"))
	if ladder == single {
		s.Mistake(s.At("lockout"), "lockout takes the place of maxretry and bantime: keep one or the other")
	}
	return ladder >= single
}

var spacedColon = regexp.MustCompile(`\s*:\s*`)

// ParseLadder reads rungs such as 5:1m 10:15m.
func ParseLadder(text string) ([]detector.Rung, error) {
	ladder, err := value.ListOf(func(item string) (rung detector.Rung, err error) {
		strikes, length, found := strings.Cut(item, ":")
		rung.Strikes, err = strconv.Atoi(strikes)
		if err != nil || !found {
			return rung, fmt.Errorf("%q is no step: write strikes:duration, as in 5:1m 10:15m 20:1h", item)
		}
		rung.Duration, err = duration.ParseBanTime(length)
		return rung, err
	})(spacedColon.ReplaceAllString(text, ":"))
	if err != nil || len(ladder) == 0 {
		return nil, err
	}
	return ladder, detector.Policy{Window: time.Second, Ladder: ladder}.Validate()
}
