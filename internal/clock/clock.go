//go:build !lab

// Package clock is the daemon's wall clock. Only the build for the test lab can be set wrong.
package clock

import "time"

// Now is the time by which bans begin and end.
func Now() time.Time { return time.Now() }
