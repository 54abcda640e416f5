package limiter

import (
	"bufio"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// A gauge is what the X-RateLimit or the X-Quota headers say.
type gauge struct {
	limit, remaining int64
	reset            time.Duration
}

var (
	rateHeaders  = [3]string{"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset"}
	quotaHeaders = [3]string{"X-Quota-Limit", "X-Quota-Remaining", "X-Quota-Reset"}
)

func (g gauge) write(header http.Header, names *[3]string) {
	if g.limit == 0 {
		return
	}
	// The margin takes up the moment since the reset was reckoned, so that a day's quota ends at midnight.
	const margin = 50 * time.Millisecond
	reset := time.Now().Add(g.reset + time.Second - margin).Unix()
	values := []string{strconv.FormatInt(g.limit, 10), strconv.FormatInt(g.remaining, 10), strconv.FormatInt(reset, 10)}
	for i, name := range names {
		header[name] = values[i : i+1 : i+1]
	}
}

// conclude runs before the client learns the outcome, so that its next request finds this one counted.
func (x *exchange) conclude(status int) {
	if x.Status != 0 {
		return
	}
	x.Status = status
	x.gauge.write(x.Header(), &rateHeaders)
	x.quota.write(x.Header(), &quotaHeaders)
	if x.grant != nil && x.Code == "" {
		http.SetCookie(x, x.grant)
	}
	x.leave()
	if x.Code == "" && x.route.Lockout != nil {
		x.judgeLogin()
	}
	if x.answered != nil {
		x.answered()
	}
	if observe := x.limiter.options.Observe; observe != nil {
		observe(x.Event)
	}
}

func (x *exchange) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		x.conclude(status)
	}
	x.ResponseWriter.WriteHeader(status)
}

func (x *exchange) Write(text []byte) (int, error) {
	x.conclude(http.StatusOK)
	if x.pacers != nil && x.Code == "" {
		return x.writePaced(text)
	}
	return x.write(text)
}

const (
	// readPatience is how long a client that holds a place in a zone of connections may take over readStep bytes.
	readPatience = 20 * time.Second
	readStep     = 32 << 10
)

func (x *exchange) write(text []byte) (written int, err error) {
	if !x.holdsPlace || len(text) == 0 {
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
	return time.AfterFunc(readPatience, func() { _ = connection.SetWriteDeadline(time.Now()) }) // not every writer can
}

func (x *exchange) Flush() {
	x.conclude(http.StatusOK)
	if x.holdsPlace {
		defer x.cutOffLater().Stop()
	}
	_ = http.NewResponseController(x.ResponseWriter).Flush() // the next write fails too
}

func (x *exchange) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	x.conclude(http.StatusSwitchingProtocols)
	return http.NewResponseController(x.ResponseWriter).Hijack()
}

func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }
