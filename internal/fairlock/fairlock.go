// Package fairlock lets a long walk share the lock that it holds.
package fairlock

import (
	"runtime"
	"sync"
)

// stepsPerHold is how many steps a walk takes before it lets others have the lock.
const stepsPerHold = 2000

// Yield lets those who wait for a held lock have their turn, and takes it again.
func Yield(held sync.Locker) {
	held.Unlock()
	runtime.Gosched()
	held.Lock()
}

// Pauser returns what a walk is to call at each step. It yields now and then.
func Pauser(held sync.Locker) (pause func()) {
	steps := 0
	return func() {
		steps++
		if steps%stepsPerHold == 0 {
			Yield(held)
		}
	}
}
