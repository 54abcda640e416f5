package route

import (
	"bufio"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/guard"
)

const (
	// A client that holds a place in a zone of connections may take readTimeout over each readStep bytes.
	readTimeout = 20 * time.Second
	readStep    = 32 << 10
)

// An exchange is one request and its answer. It stands in for the ResponseWriter, to see the status.
type exchange struct {
	http.ResponseWriter
	request guard.Request
	router  *Router
	// heldStatus is zero unless the answer is being held back.
	heldStatus int
}

func (x *exchange) beginAnswer(status int) {
	if x.request.Status != 0 {
		return
	}
	x.request.Answer(status, x.router.headerClock)
	if observe := x.router.options.Observe; observe != nil {
		observe(x.event())
	}
}

func (x *exchange) event() Event {
	r := &x.request
	e := Event{Request: r.HTTP, Client: r.Client, Route: r.Route.Name, Status: r.Status, DryRuns: r.DryRuns, Findings: r.Findings}
	if r.Refused == nil {
		e.FailedLogin = r.FailedLogin
		return e
	}
	e.Code = r.Refused.Code
	e.Cause = r.Refused.Cause
	e.Zone = r.Refused.Zone
	e.Earned = r.Refused.IsStrike && !r.Route.DryRun
	return e
}

func (x *exchange) WriteHeader(status int) {
	if x.heldStatus != 0 || x.startsHolding(status) {
		return
	}
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		x.beginAnswer(status)
	}
	x.ResponseWriter.WriteHeader(status)
}

func (x *exchange) Write(text []byte) (int, error) {
	if x.isHolding() {
		return x.hold(text)
	}
	x.beginAnswer(http.StatusOK)
	if x.request.Pacers != nil && x.request.Refused == nil {
		return x.writePaced(text)
	}
	return x.write(text)
}

func (x *exchange) writePaced(text []byte) (written int, err error) {
	r := &x.request
	size := len(text)
	for _, p := range r.Pacers {
		size = min(size, p.Chunk())
	}
	for chunk := range slices.Chunk(text, max(size, 1)) {
		if delay := x.router.env.Counts.Pace(r.Pacers, len(chunk)); delay > 0 && !r.Sleep(delay) {
			return written, r.HTTP.Context().Err()
		}
		n, err := x.write(chunk)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (x *exchange) write(text []byte) (written int, err error) {
	if !x.request.HoldsConnection || len(text) == 0 {
		return x.ResponseWriter.Write(text)
	}
	for step := range slices.Chunk(text, readStep) {
		cutOff := x.cutOffLater()
		n, err := x.ResponseWriter.Write(step)
		cutOff.Stop()
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// cutOffLater sets no deadline until it is due, since the server may have one of its own.
func (x *exchange) cutOffLater() *time.Timer {
	connection := http.NewResponseController(x.ResponseWriter)
	return time.AfterFunc(readTimeout, func() { _ = connection.SetWriteDeadline(time.Now()) }) // not every writer can
}

func (x *exchange) Flush() {
	if x.isHolding() {
		return
	}
	x.beginAnswer(http.StatusOK)
	if x.request.HoldsConnection {
		defer x.cutOffLater().Stop()
	}
	_ = http.NewResponseController(x.ResponseWriter).Flush() // the next write fails too
}

func (x *exchange) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	x.beginAnswer(http.StatusSwitchingProtocols)
	return http.NewResponseController(x.ResponseWriter).Hijack()
}

func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }
