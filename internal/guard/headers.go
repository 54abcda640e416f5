package guard

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// ConsumerHeader tells the application whose key a request has. A client's own is removed.
const ConsumerHeader = "X-Consumer-Id"

// SameHeader takes an underscore for a dash, as CGI, PHP and WSGI do.
func SameHeader(a, b string) bool {
	return len(a) == len(b) && strings.EqualFold(strings.ReplaceAll(a, "_", "-"), strings.ReplaceAll(b, "_", "-"))
}

// NormalHost is in lower case, and has no port or final dot.
func NormalHost(host string) string {
	afterAddress := strings.LastIndexByte(host, ']') + 1
	if colon := strings.IndexByte(host[afterAddress:], ':'); colon >= 0 {
		host = host[:afterAddress+colon]
	}
	return strings.TrimRight(strings.ToLower(host), ".")
}

// A gauge is what the X-RateLimit or the X-Quota headers say.
type gauge struct {
	limit, remaining int64
	reset            time.Duration
}

var (
	rateHeaders  = [3]string{"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset"}
	quotaHeaders = [3]string{"X-Quota-Limit", "X-Quota-Remaining", "X-Quota-Reset"}
)

// AssumeLimit gives the X-RateLimit headers a limit for as long as no zone has been asked. The first that is not zero holds.
func (r *Request) AssumeLimit(limit int64) {
	if r.rate.limit == 0 {
		r.rate = gauge{limit: limit, remaining: limit}
	}
}

func (g gauge) write(header http.Header, names *[3]string, now func() time.Time) {
	if g.limit == 0 {
		return
	}
	// The margin takes up the moment since the reset was reckoned, so that a day's quota ends at midnight.
	const margin = 50 * time.Millisecond
	reset := now().Add(g.reset + time.Second - margin).Unix()
	values := []string{strconv.FormatInt(g.limit, 10), strconv.FormatInt(g.remaining, 10), strconv.FormatInt(reset, 10)}
	for i, name := range names {
		header[name] = values[i : i+1 : i+1]
	}
}
