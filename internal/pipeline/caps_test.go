package pipeline_test

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/source"
)

func (r *rig) wantProblem(part string) {
	r.t.Helper()
	if problems := fmt.Sprint(r.Status(start).Problems); !strings.Contains(problems, part) {
		r.t.Errorf("%q is not among the problems %s", part, problems)
	}
}

func TestStrikesThatFindNoRoomToWaitAreReported(t *testing.T) {
	const maxWaiting = 100_000
	r := newRig(t, "[nginx-login]\nenabled = true\nlockout = 2:1h")
	strike := func(addr string, n int) {
		s := pipeline.RequestStrike{Jail: "nginx-login", Addr: netip.MustParseAddr(addr), At: start}
		for range n {
			r.Strike(s)
		}
	}
	r.whileBanning = func() { // with the pipeline locked
		r.whileBanning = nil
		strike("203.0.113.77", maxWaiting)
		strike("203.0.113.78", 9*maxWaiting)
	}
	r.log(30, 429, 0)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	r.Run(stopped, func() time.Time { return start })
	r.want("nginx-429 0s+1h0m0s, nginx-login 0s+1h0m0s")
	r.wantProblem("faster than they can be counted")
}

func TestLinesThatFindNoRoomToWaitForASlowFilterAreReported(t *testing.T) {
	const log, maxWaiting = "/var/log/app.log", 64 << 20
	r := newRig(t, "[app]\nenabled = true\nlogpath = "+log+"\ndatepattern = {NONE}\nfailregex = ^<ADDR> (?!x)(\\w+\\s?)+$")
	line := []byte(abuser + " " + strings.Repeat("a", 60<<10) + "!\n")
	// A waiting line counts twice its length.
	for range 10 * maxWaiting / (2 * len(line)) {
		r.Read(source.Batch{Path: log, Patterns: []string{log}, Data: line}, start)
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	r.Finish(stopped)
	r.wantProblem("is too slow for its log")
}
