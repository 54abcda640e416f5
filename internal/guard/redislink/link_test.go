package redislink

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/internal/redistest"
)

// slowRedis takes so long for each pipeline, and asks no server.
type slowRedis struct {
	redistest.SettableClock
	delay time.Duration
}

func (s slowRedis) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, _ []redis.Cmder) error {
		select {
		case <-time.After(s.delay):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func TestNoCallWaitsLongerThanTheTimeoutForASlowRedis(t *testing.T) {
	for _, delay := range []time.Duration{40 * time.Millisecond, 50 * time.Millisecond, 80 * time.Millisecond} {
		client := redis.NewClient(&redis.Options{})
		defer client.Close()
		client.AddHook(slowRedis{delay: delay})
		synctest.Test(t, func(t *testing.T) {
			link := New(client, "test")
			var calls sync.WaitGroup
			waits := make([]time.Duration, 8000)
			for i := range waits {
				calls.Go(func() {
					began := time.Now()
					link.Run(probeScript, nil)
					waits[i] = time.Since(began)
				})
				time.Sleep(time.Second / time.Duration(len(waits)))
			}
			calls.Wait()
			time.Sleep(time.Second) // for the last probe
			if worst := slices.Max(waits); worst > Timeout {
				t.Errorf("with Redis at %v, a call waited %v", delay, worst)
			}
		})
	}
}

// synctest fails if the probe is still running when the test ends.
func TestCloseEndsTheSearchForALostRedis(t *testing.T) {
	client := redis.NewClient(&redis.Options{})
	defer client.Close()
	client.AddHook(slowRedis{delay: time.Hour})
	synctest.Test(t, func(t *testing.T) {
		link := New(client, "test")
		link.Run(probeScript, nil)
		if err := link.Err(); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		link.Close()
		link.Close()
		if err := link.Run(probeScript, nil).Err(); !errors.Is(err, redis.ErrClosed) {
			t.Fatal(err)
		}
	})
}
