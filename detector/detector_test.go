package detector_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/edgeban/edgeban/detector"
)

var (
	start  = time.Unix(1_800_000_000, 0)
	ladder = []detector.Rung{{Strikes: 5, Duration: time.Minute}, {Strikes: 10, Duration: 15 * time.Minute}, {Strikes: 20, Duration: time.Hour}}
)

// A naive detector keeps every strike of one key, and recounts them each time.
type naive struct {
	policy  detector.Policy
	strikes []time.Time
	last    detector.Verdict
}

func (m *naive) strike(at time.Time, n int) (detector.Verdict, bool) {
	inForce := at.Before(m.last.Until)
	if inForce && m.last.Top {
		return detector.Verdict{}, false
	}
	before := 0
	for _, earlier := range m.strikes {
		if at.Sub(earlier) < m.policy.Window {
			before++
		}
	}
	m.strikes = append(m.strikes, slices.Repeat([]time.Time{at}, n)...)
	v := detector.Verdict{At: at, Offences: m.last.Offences}
	for i, rung := range m.policy.Ladder {
		if before < rung.Strikes && rung.Strikes <= before+n {
			v.Rung = i + 1
		}
	}
	if v.Rung == 0 || inForce && v.Rung <= m.last.Rung {
		return detector.Verdict{}, false
	}
	for quiet := at.Sub(m.last.Until); v.Offences > 0 && quiet >= m.policy.Decay; quiet -= m.policy.Decay {
		v.Offences /= 2
	}
	length := m.policy.Ladder[v.Rung-1].Duration
	v.Top = v.Rung == len(m.policy.Ladder)
	if v.Top {
		for range v.Offences {
			length = min(2*length, m.policy.Escalation.Max)
		}
		v.Offences++
		m.strikes = nil
	}
	v.Until = at.Add(length)
	m.last = v
	return v, true
}

func TestAgreesWithANaiveTwin(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	verdicts := 0
	for round := range 200 {
		policy := detector.Policy{
			Window: time.Duration(1+random.IntN(90)) * time.Minute, Ladder: ladder[random.IntN(3):],
			Escalation: &detector.Escalation{Max: 6 * time.Hour}, Decay: 3 * time.Hour,
		}
		d := detector.New[int](policy, 100)
		twins := []*naive{{policy: policy}, {policy: policy}}
		now := start
		for step := range 500 {
			now = now.Add(time.Duration(random.IntN(1<<random.IntN(8))) * time.Minute)
			key := random.IntN(len(twins))
			n := 1 + random.IntN(1<<random.IntN(5))
			got, earned := d.Strike(key, now, n)
			if want, wanted := twins[key].strike(now, n); got != want || earned != wanted {
				t.Fatalf("round %d, step %d: got %+v, want %+v", round, step, got, want)
			} else if earned {
				verdicts++
			}
		}
	}
	if verdicts < 1000 {
		t.Fatalf("only %d verdicts were compared", verdicts)
	}
}

func TestAStrikeCountsWhileYoungerThanTheWindow(t *testing.T) {
	for age, want := range map[time.Duration]bool{time.Minute - 1: true, time.Minute: false} {
		for _, order := range [][]time.Time{{start, start.Add(age)}, {start.Add(age), start}} {
			d := detector.New[int](detector.Policy{Window: time.Minute, Ladder: []detector.Rung{{Strikes: 2, Duration: time.Hour}}}, 1)
			d.Strike(0, order[0], 1)
			if _, earned := d.Strike(0, order[1], 1); earned != want {
				t.Errorf("strikes at %v: verdict %v, want %v", order, earned, want)
			}
		}
	}
}

func TestEscalation(t *testing.T) {
	for want, escalation := range map[[4]time.Duration]*detector.Escalation{
		{1, 1, 1, 1}:  nil,
		{1, 2, 4, 8}:  {},
		{1, 2, 3, 3}:  {Max: 3 * time.Hour},
		{1, 4, 8, 16}: {Factor: 2},
		{1, 5, 9, 9}:  {Multipliers: []float64{1, 5, 9}},
	} {
		now := start
		d := detector.New[int](detector.Policy{Window: time.Minute, Ladder: ladder[2:], Escalation: escalation, Decay: time.Hour}, 1)
		var hours [4]time.Duration
		for i := range hours {
			verdict, _ := d.Strike(0, now, 20)
			hours[i] = verdict.Until.Sub(now) / time.Hour
			now = verdict.Until
		}
		if hours != want {
			t.Errorf("%+v: %d hours, want %d", escalation, hours, want)
		}
	}
}

func TestJitterIsAddedAfterTheCap(t *testing.T) {
	escalation := &detector.Escalation{Max: time.Hour, Jitter: 100 * time.Hour}
	now := start
	d := detector.New[int](detector.Policy{Window: time.Minute, Ladder: ladder[2:], Escalation: escalation, Decay: time.Hour}, 1)
	for range 5 {
		verdict, _ := d.Strike(0, now, 20)
		now = verdict.Until
	}
	if all := now.Sub(start); all <= 5*time.Hour || all > 405*time.Hour {
		t.Fatalf("five bans lasted %v", all)
	}
}

func TestAFullTableDropsThoseFurthestFromALockout(t *testing.T) {
	d := detector.New[int](detector.Policy{Window: time.Hour, Ladder: ladder}, 100)
	d.Strike(-1, start, 4)
	d.Strike(-2, start, 20)
	for key := range 10_000 {
		d.Strike(key, start, 1)
	}
	if near, locked := d.Standing(-1, start), d.Standing(-2, start); near.Strikes != 4 || locked.Until.IsZero() || d.Len() > 100 || d.Evicted() == 0 {
		t.Fatalf("near: %+v, locked: %+v, %d keys, %d evicted", near, locked, d.Len(), d.Evicted())
	}
	d.Sweep(start.Add(2 * time.Hour))
	if d.Len() != 0 {
		t.Fatalf("%d keys outlive their window", d.Len())
	}
}

func TestAdoptingAVerdictTwiceIsOneOffence(t *testing.T) {
	d := detector.New[int](detector.Policy{Window: time.Hour, Ladder: ladder, Decay: time.Hour}, 1)
	verdict := detector.Verdict{At: start, Until: start.Add(time.Hour), Rung: 3, Top: true, Offences: 1}
	d.Adopt(0, verdict)
	d.Adopt(0, verdict)
	if _, earned := d.Strike(0, start, 20); earned || d.Standing(0, start).Offences != 1 {
		t.Fatalf("earned: %v, standing: %+v", earned, d.Standing(0, start))
	}
}
