package health_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edgeban/edgeban/internal/health"
)

func TestANoticeLastsTenMinutesFromItsLastOccurrence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var notices health.Notices
		note := func(subject, message string) {
			notices.Note(health.Problem{Kind: health.Upstream, Subject: subject, Message: message})
		}
		note("a", "first")
		note("b", "other")
		time.Sleep(9 * time.Minute)
		note("a", "second")
		for _, want := range []string{"[{upstream b other} {upstream a second}]", "[{upstream a second}]", "[]"} {
			if got := fmt.Sprint(notices.Problems()); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
			time.Sleep(6 * time.Minute)
		}
	})
}

func TestACounterIsNoticedOnlyWhileItGrows(t *testing.T) {
	var notice health.Notice
	start := time.Unix(1_800_000_000, 0)
	notice.Follow(0, start)
	atZero := notice.Current(start)
	notice.Follow(7, start)
	afterGain := notice.Current(start)
	notice.Follow(7, start.Add(time.Hour))
	if got := fmt.Sprint(atZero, afterGain, notice.Current(start.Add(time.Hour)), notice.Count); got != "false true false 7" {
		t.Fatal(got)
	}
}
