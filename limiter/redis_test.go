package limiter

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
)

// slowRedis takes so long for each pipeline, and asks no server.
type slowRedis struct {
	settableClock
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

func TestNoCallWaitsLongerThanThePatienceForASlowRedis(t *testing.T) {
	for _, delay := range []time.Duration{40 * time.Millisecond, 50 * time.Millisecond, 80 * time.Millisecond} {
		client := redis.NewClient(&redis.Options{})
		defer client.Close()
		client.AddHook(slowRedis{delay: delay})
		synctest.Test(t, func(t *testing.T) {
			k := &link{client: client}
			var calls sync.WaitGroup
			waits := make([]time.Duration, 8000)
			for i := range waits {
				calls.Go(func() {
					began := time.Now()
					k.do(&call{script: probeScript})
					waits[i] = time.Since(began)
				})
				time.Sleep(time.Second / time.Duration(len(waits)))
			}
			calls.Wait()
			time.Sleep(time.Second) // for the last probe
			if worst := slices.Max(waits); worst > redisPatience {
				t.Errorf("with Redis at %v, a call waited %v", delay, worst)
			}
		})
	}
}
