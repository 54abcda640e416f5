package flood_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/flood"
)

func TestBansByOtherRulesAtTheSameTimeAreOneFlood(t *testing.T) {
	start := time.Unix(1_800_000_000, 0)
	ban := func(client, jail string, at, length time.Duration) flood.Ban {
		return flood.Ban{Client: netip.MustParsePrefix(client + "/32"), Jail: jail, At: start.Add(at), Until: start.Add(at + length)}
	}
	for name, c := range map[string]struct {
		second flood.Ban
		isNew  bool
	}{
		"another jail":              {ban("192.0.2.1", "b", time.Second, time.Hour), false},
		"one that is heard of late": {ban("192.0.2.1", "b", -time.Minute, time.Hour), false},
		"another client":            {ban("192.0.2.2", "b", 0, time.Hour), true},
		"the same rule again":       {ban("192.0.2.1", "a", time.Minute, time.Hour), true},
		"one that ended before":     {ban("192.0.2.1", "b", -2*time.Minute, time.Minute), true},
		"one of much later":         {ban("192.0.2.1", "b", 30*time.Minute, time.Hour), true},
	} {
		var floods flood.Tracker
		if first, second := floods.IsNew(ban("192.0.2.1", "a", 0, time.Hour)), floods.IsNew(c.second); !first || second != c.isNew {
			t.Errorf("%s: the first is new: %v, the second: %v", name, first, second)
		}
	}
}

func TestAMillionFloodsLeaveOnlyATenthRemembered(t *testing.T) {
	const floods, remembered = 1_000_000, 100_000
	var tracker flood.Tracker
	newIn := func(jail string, from, to int) (n int) {
		for i := from; i < to; i++ {
			client := netip.PrefixFrom(netip.AddrFrom4([4]byte{198, byte(i >> 16), byte(i >> 8), byte(i)}), 32)
			if tracker.IsNew(flood.Ban{Client: client, Jail: jail, Until: time.Time{}.Add(time.Hour)}) {
				n++
			}
		}
		return n
	}
	if newIn("a", 0, floods) != floods || newIn("b", floods-1, floods) != 0 || newIn("b", 0, remembered) < remembered*9/10 {
		t.Fatal("the latest flood is forgotten, or the first ones are remembered")
	}
}
