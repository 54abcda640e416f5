package advice

import (
	"cmp"
	"fmt"
	"slices"
)

// A Forecast is what a limit would have done.
type Forecast struct {
	Limit
	Requests int `json:"requests"`
	Refused  int `json:"refused"`
	// Fewest and Most differ from Refused if the log has only whole seconds.
	Fewest int `json:"refused_if_even"`
	Most   int `json:"refused_if_at_once"`
	// Hits has the addresses with the most refusals first.
	Hits []Hit `json:"hits"`
}

// A Hit is an address that would have met a limit.
type Hit struct {
	Client   string `json:"client"`
	Requests int    `json:"requests"`
	Refused  int    `json:"refused"`
	// Visitor is true of one that looks ordinary, and Note says what it looks like.
	Visitor bool   `json:"visitor"`
	Note    string `json:"note"`
}

// Visitors counts the ordinary ones among the hits.
func (f Forecast) Visitors() (n int) {
	for _, hit := range f.Hits {
		if hit.Visitor {
			n++
		}
	}
	return n
}

// Forecast tries a limit on all requests. It also says what is wrong with the log, and fails if nothing follows from it.
func (l *Log) Forecast(limit Limit) (_ Forecast, doubts []string, _ error) {
	if err := l.checkUsable(); err != nil {
		return Forecast{}, nil, err
	}
	all := l.all()
	sortOut(all)
	forecast := l.forecast(all, limit, allRequests)
	doubts = l.doubts(all)
	if forecast.isCoarse() {
		doubts = append(doubts, fmt.Sprintf(
			"the log is too coarse to judge this limit well, since it has only whole seconds. nginx would refuse %d requests if each second's came evenly, "+
				"and %d if they came at once: add $msec to the log_format", forecast.Fewest, forecast.Most))
	}
	return forecast, doubts, nil
}

// isCoarse is true if the forecast may be off by more than a tenth.
func (f Forecast) isCoarse() bool { return 10*max(f.Most-f.Refused, f.Refused-f.Fewest) > f.Refused }

func allRequests(s *sender) []millis { return s.times }

func (l *Log) forecast(all []*sender, limit Limit, requestsOf func(*sender) []millis) Forecast {
	f := Forecast{Limit: limit, Hits: []Hit{}}
	for _, s := range all {
		times := requestsOf(s)
		f.Requests += len(times)
		if len(times) <= limit.Burst+1 {
			continue
		}
		refused := l.refusals(times, limit, likeliest)
		f.Refused += refused
		f.Fewest += min(refused, l.refusals(times, limit, evenly))
		f.Most += max(refused, l.refusals(times, limit, asLogged))
		if refused > 0 {
			f.Hits = append(f.Hits, Hit{Client: s.addr.String(), Requests: len(times), Refused: refused, Visitor: s.kind == isVisitor, Note: s.describe()})
		}
	}
	slices.SortStableFunc(f.Hits, func(a, b Hit) int { return cmp.Compare(b.Refused, a.Refused) })
	return f
}

func (l *Log) refusals(times []millis, limit Limit, guess timing) int {
	if !l.wholeSeconds {
		guess = asLogged
	}
	refused, _ := limit.play(guess(times))
	return refused
}
