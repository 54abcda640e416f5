package crowd

import (
	"math"
	"time"
)

// Settings say what a crowd is: Floor addresses in a minute, and Factor times the usual. It lasts until For after it was last seen.
type Settings struct {
	// Floor is zero if nobody watches for crowds.
	Floor  int
	Factor float64
	For    time.Duration
	// Shared makes the hosts of a cluster count together.
	Shared bool
}

func (s Settings) threshold(usual int) int {
	return max(s.Floor, int(math.Ceil(s.Factor*float64(usual))))
}
