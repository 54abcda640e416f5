package advice

import (
	"fmt"
	"slices"

	"github.com/edgeban/edgeban/internal/safetext"
)

// This file tells the visitors, for whom a limit must make room, from all other senders.
// It goes by how they behave before it compares them, since attackers may well be the majority.

// A kind is what a sender looks like.
type kind uint8

const (
	isVisitor kind = iota
	isProxy
	isCrawler
	isGuesser
	isScanner
	// isHeavy sends far more than the visitors that it is most like.
	isHeavy
)

const (
	// minVisitors is the fewest from which anything follows, and minBrowsers the fewest that show that a site has assets.
	minVisitors, minBrowsers = 20, 5
	// manyTries is more logins, or missing pages, than a person is patient for.
	manyTries = 20
)

// These say how many times the usual demand is still a visitor's. A gallery loads much at once, and an office much in a minute.
var (
	browserFactors = demand{atOnce: 10, perMinute: 20}
	appFactors     = demand{atOnce: 5, perMinute: 20}
	// steadyFactors are for one browser that never pauses.
	steadyFactors = demand{atOnce: 3, perMinute: 3}
)

var (
	// harmless is always a visitor's. It fits the lowest limit that is advised, so that nobody can raise one with it.
	harmless = demand{atOnce: 30, perMinute: 120}
	// appCeiling is never an app's, however many send it.
	appCeiling = demand{atOnce: 100, perMinute: 300}
)

// usual is what three in four of the senders of each sort stay within. It is zero for a sort of which there are too few.
type usual struct {
	browser demand
	// apps is by the product that an agent begins with, so that a swarm of some other program does not lower it.
	apps map[string]demand
}

func (u usual) hasAssets() bool { return u.browser != demand{} }

// lacksAssets is true if browsers visit, and the log shows at most an icon of what their pages load.
func lacksAssets(visitors []*sender, u usual) bool {
	const pageAndIcons = 4
	browsers := 0
	for _, s := range visitors {
		if s.agent.claims() == claimsBrowser && !s.repeatsOnePath() {
			browsers++
		}
	}
	return browsers >= minBrowsers && u.browser.atOnce <= pageAndIcons
}

// sortOut sets each sender's kind.
func sortOut(all []*sender) usual {
	var browsers []demand
	apps := map[string][]demand{}
	for _, s := range all {
		s.demand = demand{peak(s.times, 2*second), peak(s.times, minute)}
		s.kind = kindByBehaviour(s)
		switch {
		case s.kind != isVisitor || s.keepsOn(pageSeconds) || s.repeatsOnePath():
		case s.browses():
			browsers = append(browsers, s.demand)
		case s.demand.within(appCeiling):
			apps[s.agent.product()] = append(apps[s.agent.product()], s.demand)
		}
	}
	u := usual{thirdQuartile(browsers, minBrowsers), map[string]demand{}}
	for product, demands := range apps {
		u.apps[product] = thirdQuartile(demands, minVisitors)
	}
	for _, s := range all {
		if s.kind == isVisitor && !s.demand.within(u.allowance(s).atLeast(harmless)) {
			s.kind = isHeavy
		}
	}
	return u
}

func kindByBehaviour(s *sender) kind {
	switch {
	case s.isProxy():
		return isProxy
	case len(s.attempts) >= manyTries && s.mostlyLogsIn(len(s.attempts)), s.mostlyFails():
		return isGuesser
	case s.missing >= manyTries && 2*s.missing >= s.pages() && s.missing > s.assets:
		return isScanner
	case s.agent.claims() == claimsCrawler:
		return isCrawler
	case s.repeatsOnePath() && !s.demand.within(harmless):
		return isHeavy
	}
	return isVisitor
}

func (s *sender) repeatsOnePath() bool { return s.pagePaths.count()+s.assetPaths.count() <= 2 }

func thirdQuartile(demands []demand, fewest int) demand {
	if len(demands) < fewest {
		return demand{}
	}
	var atOnce, perMinute []int
	for _, d := range demands {
		atOnce = append(atOnce, d.atOnce)
		perMinute = append(perMinute, d.perMinute)
	}
	slices.Sort(atOnce)
	slices.Sort(perMinute)
	i := len(demands) * 3 / 4
	return demand{atOnce[i], perMinute[i]}
}

// allowance is the most that a sender can ask for and still be a visitor.
func (u usual) allowance(s *sender) demand {
	switch {
	case s.browses() && s.isShared() && !s.keepsOn(loadingSeconds), s.browses() && !s.keepsOn(pageSeconds):
		return u.browser.times(browserFactors)
	case s.browses():
		return u.browser.times(steadyFactors)
	case s.keepsOn(officeSeconds):
		return demand{}
	case u.hasAssets() && s.agent.claims() == claimsBrowser: // at best one with everything in its cache
		return u.browser
	}
	return u.apps[s.agent.product()].times(appFactors).atMost(appCeiling)
}

// describe says in a few words why a sender stands out, or that it does not.
func (s *sender) describe() string {
	text := s.describeKind()
	if s.protection != "" && s.kind != isProxy {
		text += "; it is " + s.protection + ", but nginx would limit it"
	}
	return text
}

func (s *sender) describeKind() string {
	pace := fmt.Sprintf("up to %d a minute", s.demand.perMinute)
	switch {
	case s.kind == isProxy:
		return s.protection + ", with many visitors behind it"
	case s.kind == isGuesser:
		return fmt.Sprintf("password guesser: %d login attempts", len(s.attempts))
	case s.kind == isScanner:
		return fmt.Sprintf("scanner: %d pages that are not there", s.missing)
	case s.kind == isCrawler:
		return fmt.Sprintf("crawler, %s, that says it is %s", pace, s.agent.show())
	case s.kind == isVisitor && s.browses():
		return "ordinary visitor: a browser, " + pace
	case s.kind == isVisitor:
		return "ordinary visitor, " + pace
	case s.browses():
		return "loads pages like a browser, " + pace + ": a large office, or a scraper"
	case s.repeatsOnePath():
		return "flood of one or two paths, " + pace
	case s.agent.claims() == claimsBrowser:
		return "flood or scraper, " + pace + ", that says it is a browser"
	}
	return fmt.Sprintf("program, %s, that says it is %s", pace, s.agent.show())
}

// show quotes an agent, so that it cannot pass for our own words.
func (a *agent) show() string {
	if a.text == "" {
		return "nothing"
	}
	return `"` + safetext.Excerpt([]byte(a.text)) + `"`
}
