package statuspage

import (
	"net/netip"
	"testing"
	"time"
)

func TestGuessersPastTheCapShareOneAllowanceAndLockNoOperatorOut(t *testing.T) {
	g := newGuesses()
	now := time.Unix(1_800_000_000, 0)
	from := func(i int) []guesser {
		return []guesser{{client: netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}), 32)}}
	}
	operator := from(0)
	g.admit(operator, true, now)
	const guessers, pause = 10 * maxGuessers, sharedCost / 5
	tried := 0
	for i := range guessers {
		now = now.Add(pause)
		if g.admit(from(1+i), false, now) {
			tried++
		}
	}
	if most := int((allowance+guessers*pause)/sharedCost) + 1; tried > most || g.paidUp.Len() > maxGuessers || !g.admit(operator, true, now) {
		t.Errorf("%d passwords were tried, and %d guessers are remembered; or the operator is refused", tried, g.paidUp.Len())
	}
}
