package lockout

import (
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/redislink"
	"github.com/edgeban/edgeban/internal/redistest"
)

func TestALockThatFindsNoRoomInTheIndexStillHolds(t *testing.T) {
	h := &host{now: time.Date(2030, 1, 30, 0, 0, 0, 0, time.UTC), saved: map[string]Lock{}}
	h.restart()
	lock := &Lock{Until: h.now.Add(time.Hour), Keep: h.now.Add(time.Hour)}
	for i := range 10 * maxIndexed {
		h.store.index(strconv.Itoa(i), lock)
	}
	h.fail()
	h.fail()
	if wait := h.fail(); wait != time.Minute || !h.store.IsFull() {
		t.Errorf("the wait is %v, or the index is not reported as full", wait)
	}
	if listed, unsaved := len(h.store.locks), len(h.store.TakeChanges(false)); listed != maxIndexed || unsaved != maxIndexed {
		t.Errorf("%d are listed, and %d wait to be saved", listed, unsaved)
	}
}

func BenchmarkPastTheCap(b *testing.B) {
	client := redistest.Start(b)
	link := redislink.New(client, "test")
	for b.Loop() {
		store := NewStore(&guard.Env{Redis: link, Clock: time.Now, Counts: counter.NewStore(link, func() int64 { return time.Now().UnixMicro() })}, Options{})
		var requests sync.WaitGroup
		const atOnce = 100
		for request := range atOnce {
			requests.Go(func() {
				for i := range 10 * maxIndexed / atOnce {
					store.indexInRedis(fmt.Sprint(request, ":", i), &Lock{}, time.Hour)
				}
			})
		}
		requests.Wait()
		if listed, err := client.ZCard(b.Context(), store.redisIndex()[0]).Result(); listed != maxIndexed || !store.IsFull() {
			b.Errorf("Redis lists %d, or the index is not reported as full (%v)", listed, err)
		}
	}
}
