package serial_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edgeban/edgeban/internal/serial"
)

func TestWorkIsDoneInOrderUpToTheLimitAndTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := serial.Queue{Limit: 6}
		var taken, done []int
		for i := range 6 {
			work := func() {
				time.Sleep(time.Second)
				done = append(done, i)
			}
			if queue.Add(2, work) {
				taken = append(taken, i)
			}
			synctest.Wait()
		}
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		queue.Close(ctx)
		if !slices.Equal(taken, []int{0, 1, 2, 3}) || !slices.Equal(done, []int{0, 1}) || queue.Add(1, func() {}) {
			t.Errorf("took %v, and did %v", taken, done)
		}
	})
}
