package guard

import "runtime"

// turns leaves a core to bans and to all other requests.
var turns = make(chan struct{}, max(runtime.GOMAXPROCS(0)-1, 1))

// AwaitTurn is for the inspection of a large request, which must call EndTurn. It reports false if the client has gone.
func (r *Request) AwaitTurn() bool {
	select {
	case turns <- struct{}{}:
		return true
	case <-r.HTTP.Context().Done():
		return false
	}
}

// EndTurn lets the next large request be inspected.
func (r *Request) EndTurn() { <-turns }
