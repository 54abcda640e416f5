package lockout

import (
	"strconv"
	"testing"
	"time"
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
