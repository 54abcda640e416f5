//go:build lab

package clock

import (
	"os"
	"time"
)

var offsetLink = os.Getenv("EDGEBAN_LAB_CLOCK")

// Now is off by the duration that a symbolic link spells, which a test can change in one step.
func Now() time.Time {
	if offsetLink == "" {
		return time.Now()
	}
	text, _ := os.Readlink(offsetLink)
	offset, _ := time.ParseDuration(text)
	return time.Now().Round(0).Add(offset)
}
