package advice

import (
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Rate is one that nginx takes, in requests a minute.
type Rate int

var ratePattern = regexp.MustCompile(`^(?:rate=)?([1-9]\d{0,6})\s*(?:r?/([sm]))?;?$`)

// ParseRate reads 10r/s or 30r/m.
func ParseRate(text string) (Rate, error) {
	m := ratePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if m == nil {
		return 0, fmt.Errorf("%q is no rate of nginx's: write a whole number, as in 10r/s or 30r/m", text)
	}
	n, _ := strconv.Atoi(m[1]) // the pattern admits only numbers
	if m[2] == "m" {
		return Rate(n), nil
	}
	return Rate(n) * perSecond, nil
}

const perSecond Rate = 60

func (r Rate) String() string {
	if r%perSecond == 0 {
		return fmt.Sprintf("%dr/s", r/perSecond)
	}
	return fmt.Sprintf("%dr/m", r)
}

// MarshalText is String.
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// A Limit is a limit_req on the client's address. With or without nodelay it refuses the same requests.
type Limit struct {
	Rate  Rate `json:"rate"`
	Burst int  `json:"burst"`
}

// oneRequest is how nginx counts: in whole thousandths, so that it rounds some rates down.
const oneRequest = 1000

// play does to one address's requests what nginx does. It also returns the burst that those which passed have taken.
func (l Limit) play(arrivals iter.Seq[millis]) (refused, burst int) {
	drain := int64(l.Rate) * oneRequest / int64(perSecond)
	var excess, most int64
	var last millis
	first := true
	for at := range arrivals {
		next := max(excess-drain*int64(min(at-last, longAgo))/second+oneRequest, 0)
		if first {
			next = 0
			first = false
		}
		if next > int64(l.Burst)*oneRequest {
			refused++
			continue
		}
		excess = next
		last = at
		most = max(most, excess)
	}
	return refused, int((most + oneRequest - 1) / oneRequest)
}

// longAgo keeps a product within bounds.
const longAgo = 24 * 60 * minute

// A timing guesses when the requests of a log with whole seconds came.
type timing func(times []millis) iter.Seq[millis]

// asLogged has all of a second's requests come at once.
func asLogged(times []millis) iter.Seq[millis] { return slices.Values(times) }

// evenly spreads them over their second.
func evenly(times []millis) iter.Seq[millis] {
	return spread(times, func(_, _, _ int) (from, to millis) { return 0, second })
}

// likeliest takes a second by itself for a burst. In a run of seconds the requests keep the pace of their neighbours.
func likeliest(times []millis) iter.Seq[millis] {
	return spread(times, func(before, n, after int) (from, to millis) {
		switch {
		case before > 0 && after > 0:
			return 0, second
		case before > 0:
			return 0, millis(min(second*n/before, second))
		case after > 0:
			return millis(max(second-second*n/after, 0)), second
		}
		return second / 2, second / 2
	})
}

// spread asks for the part of each second that its n requests fill, given the numbers in the seconds around it.
func spread(times []millis, part func(before, n, after int) (from, to millis)) iter.Seq[millis] {
	countAt := func(i int, at millis) (n int) {
		for i+n < len(times) && times[i+n] == at {
			n++
		}
		return n
	}
	return func(yield func(millis) bool) {
		before := 0
		for i := 0; i < len(times); {
			at := times[i]
			n := countAt(i, at)
			i += n
			after := countAt(i, at+second)
			from, to := part(before, n, after)
			for k := range millis(n) {
				if !yield(at + from + (to-from)*(2*k+1)/millis(2*n)) {
					return
				}
			}
			before = 0
			if after > 0 {
				before = n
			}
		}
	}
}
