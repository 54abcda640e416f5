package advice

import (
	"cmp"
	"fmt"
	"maps"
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
}

var (
	siteScale  = scale{Limit{5 * perSecond, 50}, minute, allRequests}
	loginScale = scale{Limit{5, 10}, 10 * minute, loginAttempts}
)

const (
	// headroom is for the day that is busier than the log.
	headroom = 1.5
	// In loginScale's window anybody may log in ownLogins times, and an office that browses officeLogins times.
	ownLogins, officeLogins = 6, 60
	manyGuesses             = 100
	// maxNamedPaths bounds the login paths in the lines for nginx.
	maxNamedPaths = 20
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
		Nginx: []string{}, Groups: []Group{}, Doubts: append([]string{}, l.doubts(all)...),
	}
	if why := l.tooLittle(len(visitors)); why != "" {
		a.Doubts = append(a.Doubts, why)
		a.Groups = l.findGroups(all, usual, nil)
		return a, nil
	}
	a.Site = l.propose(all, visitors, siteScale)
	a.Login = l.proposeForLogins(all, visitors)
	a.Nginx = nginxLines(a.Site, a.Login)
	a.Groups = l.findGroups(all, usual, &a.Site.Limit)
	if l.span() < fullSpan {
		a.Doubts = append(a.Doubts, fmt.Sprintf("the log covers only %s, and a busier hour may need more", duration.Format(l.span())))
	}
	return a, nil
}

func (l *Log) propose(all, visitors []*sender, on scale) *Proposal {
	pace := 0
	for _, s := range visitors {
		pace = max(pace, peak(on.requestsOf(s), on.window))
	}
	p := &Proposal{}
	rate := max(roundRate(headroom*float64(pace)*minute/float64(on.window)), on.lowest.Rate)
	for _, s := range visitors {
		if _, need := (Limit{rate, math.MaxInt32}).play(asLogged(on.requestsOf(s))); need > p.Need {
			p.Need = need
			p.Busiest = s.addr.String()
		}
	}
	burst := headroom * float64(p.Need)
	if l.wholeSeconds { // one burst may be logged in two seconds
		burst += float64(rate / perSecond)
	}
	p.Forecast = l.forecast(all, Limit{rate, max(roundUp(burst), on.lowest.Burst)}, on.requestsOf)
	return p
}

func (l *Log) proposeForLogins(all, visitors []*sender) *Proposal {
	paths := slices.DeleteFunc(slices.Sorted(maps.Keys(l.loginPaths)), func(path string) bool { return !plainPath.MatchString(path) })
	if len(paths) == 0 {
		return nil
	}
	users := slices.DeleteFunc(slices.Clone(visitors), func(s *sender) bool {
		tries := peak(s.logins, loginScale.window)
		return tries > officeLogins || tries > ownLogins && (!s.browses() || s.mostlyLogsIn())
	})
	p := l.propose(all, users, loginScale)
	slices.SortStableFunc(paths, func(a, b string) int { return cmp.Compare(l.loginPaths[b], l.loginPaths[a]) })
	p.Paths = paths[:min(len(paths), maxNamedPaths)]
	p.Guesses, p.Guessers = l.passingGuesses(all, p.Forecast)
	return p
}

// passingGuesses is zero unless they are too many to be people who have the form in their cache.
func (l *Log) passingGuesses(all []*sender, f Forecast) (guesses, guessers int) {
	for _, s := range all {
		if len(s.logins) > 0 && s.mostlyLogsIn() && !s.browses() && l.refusals(s.logins, f.Limit, likeliest) == 0 {
			guesses += len(s.logins)
			guessers++
		}
	}
	if guesses < manyGuesses || 4*guesses < f.Requests-f.Refused {
		return 0, 0
	}
	return guesses, guessers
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
