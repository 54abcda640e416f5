package advice

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/gaissmai/bart"

	"github.com/edgeban/edgeban/internal/duration"
)

// Advice is all that follows from a log.
type Advice struct {
	From      time.Time `json:"from"`
	To        time.Time `json:"to"`
	Requests  uint64    `json:"requests"`
	Addresses int       `json:"addresses"`
	Visitors  int       `json:"visitors"`
	// Site is absent if the log shows too little, and Login also if it has no logins.
	Site  *Proposal `json:"site,omitempty"`
	Login *Proposal `json:"login,omitempty"`
	// Nginx has the lines for both.
	Nginx  []string `json:"nginx"`
	Groups []Group  `json:"groups"`
	Doubts []string `json:"doubts"`
}

// A Proposal is a limit that spares all visitors.
type Proposal struct {
	Forecast
	// Busiest is the visitor that needs the largest burst, and Need that burst.
	Busiest string `json:"busiest_visitor,omitempty"`
	Need    int    `json:"busiest_burst"`
	// Fastest is the visitor that sends most within Window seconds, and Pace how much. It is absent if the lowest rate suffices.
	Fastest string `json:"fastest_visitor,omitempty"`
	Pace    int    `json:"fastest_requests,omitempty"`
	Window  int    `json:"fastest_seconds,omitempty"`
	// Paths are those of a login.
	Paths []string `json:"paths,omitempty"`
	// Guesses are the attempts that pass, of the Guessers who do little else.
	Guesses  int `json:"guesses_passed,omitempty"`
	Guessers int `json:"guessers_passed,omitempty"`
}

// A scale is how one kind of limit is chosen.
type scale struct {
	// lowest leaves room for the visitors whom a log happens to lack.
	lowest Limit
	// window is the time over which a visitor's pace is taken.
	window     millis
	requestsOf func(*sender) []millis
	// unseen is added to the burst.
	unseen int
}

var siteScale = scale{lowest: Limit{5 * perSecond, 50}, window: minute, requestsOf: allRequests}

const (
	// headroom is for the day that is busier than the log.
	headroom = 1.5
	// unseenAssets is a guess at what a page loads, where the log does not show that.
	unseenAssets = 200
)

// Advise fails if nothing follows from the log.
func (l *Log) Advise() (Advice, error) {
	if err := l.checkUsable(); err != nil {
		return Advice{}, err
	}
	all := l.all()
	usual := sortOut(all)
	visitors := slices.DeleteFunc(slices.Clone(all), func(s *sender) bool { return s.kind != isVisitor })
	a := Advice{
		From: time.UnixMilli(int64(l.first)), To: time.UnixMilli(int64(l.last)), Requests: l.Requests, Addresses: len(all), Visitors: len(visitors),
		Nginx: []string{}, Doubts: append([]string{}, l.doubts(all)...),
	}
	if why := l.tooLittle(len(visitors)); why != "" {
		a.Doubts = append(a.Doubts, why)
		a.Groups = l.findGroups(all, usual, nil)
		return a, nil
	}
	on := siteScale
	if lacksAssets(visitors, usual) {
		on.unseen = unseenAssets
		a.Doubts = append(a.Doubts, fmt.Sprintf("browsers load hardly any images, scripts or styles in this log. If nginx serves those with access_log off, "+
			"the limit still counts them, so the burst has %d more. That is a guess: watch it first with limit_req_dry_run on", unseenAssets))
	}
	a.Site = l.propose(all, visitors, on)
	var loginDoubts []string
	a.Login, loginDoubts = l.proposeForLogins(all, visitors)
	a.Doubts = append(a.Doubts, loginDoubts...)
	a.Nginx = nginxLines(a.Site, a.Login)
	a.Groups = l.findGroups(all, usual, &a.Site.Limit)
	if l.span() < fullSpan {
		a.Doubts = append(a.Doubts, fmt.Sprintf("the log covers only %s, and a busier hour may need more", duration.Format(l.span())))
	}
	return a, nil
}

func (l *Log) propose(all, visitors []*sender, on scale) *Proposal {
	p := &Proposal{}
	pace, fastest := 0, ""
	for _, s := range visitors {
		if own := peak(on.requestsOf(s), on.window); own > pace {
			pace = own
			fastest = s.addr.String()
		}
	}
	rate := max(roundRate(headroom*float64(pace)*minute/float64(on.window)), on.lowest.Rate)
	if rate > on.lowest.Rate {
		p.Fastest = fastest
		p.Pace = pace
		p.Window = int(on.window / second)
	}
	for _, s := range visitors {
		if _, need := (Limit{rate, math.MaxInt32}).play(asLogged(on.requestsOf(s))); need > p.Need {
			p.Need = need
			p.Busiest = s.addr.String()
		}
	}
	burst := headroom*float64(p.Need) + float64(on.unseen)
	if l.wholeSeconds { // one burst may be logged in two seconds
		burst += float64(rate / perSecond)
	}
	p.Forecast = l.forecast(all, Limit{rate, max(roundUp(burst), on.lowest.Burst)}, on.requestsOf)
	return p
}

// roundUp gives a number that a person would have chosen.
func roundUp(n float64) int {
	for power := 1; ; power *= 10 {
		for _, step := range []int{10, 15, 20, 25, 30, 40, 50, 60, 80} {
			if rounded := step * power / 10; float64(rounded) >= n {
				return rounded
			}
		}
	}
}

func roundRate(perMinute float64) Rate {
	if perMinute <= float64(perSecond) {
		return Rate(roundUp(perMinute))
	}
	return Rate(roundUp(perMinute/float64(perSecond))) * perSecond
}

// BrowsersAmong counts the ordinary visitors with a browser among some banned clients. It must follow Advise.
func (l *Log) BrowsersAmong(banned []netip.Prefix) (n int) {
	var within bart.Lite
	for _, prefix := range banned {
		within.Insert(prefix)
	}
	for _, s := range l.senders {
		if s.kind == isVisitor && s.browses() && within.Contains(s.addr) {
			n++
		}
	}
	return n
}
