package duration_test

import (
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/duration"
)

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"3600": time.Hour, "1M": time.Minute, "1h30m": 90 * time.Minute, "1h 30m": 90 * time.Minute, "2 days": 48 * time.Hour, "1w": 168 * time.Hour,
		"24*60*60": 24 * time.Hour, "1.5h": 90 * time.Minute,
		"": 0, "1 000": 0, "1,5h": 0, "-5": 0, "5x": 0, "2*": 0, "101y": 0, "0": 0,
	} {
		if got, err := duration.ParseBanTime(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}
