package detector

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"time"
)

// Forever is the length of a lockout that does not end.
const Forever = 100 * 365 * 24 * time.Hour

// maxStrikes bounds the memory of one key, which holds a time for each strike.
const maxStrikes = 100_000

// A Rung locks a key out for Duration when its count reaches Strikes.
type Rung struct {
	Strikes  int
	Duration time.Duration
}

// A Policy says how many strikes earn which lockout.
type Policy struct {
	// Window is how long a strike counts.
	Window time.Duration
	// Ladder rises in strikes. Its last rung clears the count and is one offence.
	Ladder []Rung
	// Escalation lengthens the last rung for keys with earlier offences. Nil keeps it fixed.
	Escalation *Escalation
	// Decay is the time without a lockout after which remembered offences halve. Zero remembers none.
	Decay time.Duration
}

// An Escalation doubles the last rung for each remembered offence.
type Escalation struct {
	// Factor scales the result. Zero means 1.
	Factor float64
	// Multipliers, indexed by the number of offences, replace the doubling. The last one repeats.
	Multipliers []float64
	// Jitter is the most that is added at random, so that a bot cannot time its return.
	Jitter time.Duration
	// Max caps the result before the jitter is added. Zero means no cap.
	Max time.Duration
}

// Validate reports why the policy cannot be used.
func (p Policy) Validate() error {
	if p.Window <= 0 {
		return errors.New("the window must be longer than zero")
	}
	if len(p.Ladder) == 0 {
		return errors.New("the ladder needs at least one step")
	}
	var previous Rung
	for _, rung := range p.Ladder {
		switch {
		case rung.Strikes < 1 || rung.Strikes > maxStrikes:
			return fmt.Errorf("a step takes 1 to %d strikes, not %d", maxStrikes, rung.Strikes)
		case rung.Duration <= 0 || rung.Duration > Forever:
			return fmt.Errorf("the step at %d strikes must last longer than zero, and at most 100 years", rung.Strikes)
		case rung.Strikes <= previous.Strikes || rung.Duration < previous.Duration:
			return fmt.Errorf("the step at %d strikes must take more strikes than the one before it, and last at least as long", rung.Strikes)
		}
		previous = rung
	}
	return nil
}

// Memory is how long after a lockout ends its offences are still remembered.
func (p Policy) Memory(offences int) time.Duration {
	halvings := bits.Len(uint(offences))
	return time.Duration(min(float64(p.Decay)*float64(halvings), float64(Forever)))
}

func (p Policy) top() Rung { return p.Ladder[len(p.Ladder)-1] }

// remembered is what is left of offences after a quiet time.
func (p Policy) remembered(offences int, quiet time.Duration) int {
	if quiet <= 0 {
		return offences
	}
	if p.Decay <= 0 {
		return 0
	}
	return offences >> (quiet / p.Decay)
}

// topDuration is the length of the last rung for a key with that many earlier offences.
func (p Policy) topDuration(offences int) time.Duration {
	base := p.top().Duration
	escalation := p.Escalation
	if escalation == nil || offences == 0 {
		return base
	}
	scale := math.Exp2(float64(offences))
	if n := len(escalation.Multipliers); n > 0 {
		scale = escalation.Multipliers[min(offences, n-1)]
	}
	if escalation.Factor > 0 {
		scale *= escalation.Factor
	}
	length := float64(base) * scale
	if escalation.Max > 0 {
		length = min(length, float64(escalation.Max))
	}
	length = min(length+rand.Float64()*float64(escalation.Jitter), float64(Forever))
	return max(base, time.Duration(length).Round(time.Second))
}
