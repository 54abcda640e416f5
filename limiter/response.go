package limiter

import (
	"bufio"
	"net"
	"net/http"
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
	if x.conclude(http.StatusOK); x.pacers != nil && x.Code == "" {
		return x.writePaced(text)
	}
	return x.ResponseWriter.Write(text)
}

func (x *exchange) Flush() {
	x.conclude(http.StatusOK)
	_ = http.NewResponseController(x.ResponseWriter).Flush() // the next write fails too
}

func (x *exchange) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	x.conclude(http.StatusSwitchingProtocols)
	return http.NewResponseController(x.ResponseWriter).Hijack()
}

func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }
