package httpserver

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// quietTime is how long idle connections must go unused before they are closed.
const quietTime = 500 * time.Millisecond

// A Drain ends a server's connections without losing a request. Shutdown alone closes an idle connection
// even as nginx sends on it, and drops a request that it has accepted and not yet read.
type Drain struct {
	draining            atomic.Bool
	connections, served atomic.Int64
	// events counts what happens on connections.
	events atomic.Uint64
}

// NewDrain must come before the server serves.
func NewDrain(server *http.Server) *Drain {
	d := &Drain{}
	handler := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if d.draining.Load() {
			w.Header().Set("Connection", "close")
		}
		if r.Header["Upgrade"] == nil { // a WebSocket need never end
			d.served.Add(1)
			defer d.served.Add(-1)
		}
		handler.ServeHTTP(w, r)
	})
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		d.events.Add(1)
		switch state {
		case http.StateNew:
			d.connections.Add(1)
		case http.StateClosed, http.StateHijacked:
			d.connections.Add(-1)
		}
	}
	return d
}

// Wait is for a server that no longer accepts. It has each connection closed by its next answer, and returns when
// none is left, or those that are left are unused.
func (d *Drain) Wait(ctx context.Context) {
	d.draining.Store(true)
	seen, since := d.events.Load(), time.Now()
	for d.connections.Load() > 0 && time.Since(since) < quietTime && ctx.Err() == nil {
		time.Sleep(quietTime / 100)
		if now := d.events.Load(); now != seen || d.served.Load() > 0 {
			seen = now
			since = time.Now()
		}
	}
}
