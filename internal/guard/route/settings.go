package route

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/apikey"
	"github.com/edgeban/edgeban/internal/guard/challenge"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/internal/guard/lockout"
	"github.com/edgeban/edgeban/internal/guard/page"
	"github.com/edgeban/edgeban/internal/guard/token"
	"github.com/edgeban/edgeban/internal/guard/zone"
)

// Settings are the limits on some requests.
type Settings struct {
	Name string
	// Match is empty for the one route that takes what no other does.
	Match []Match
	// Zones all apply. A request that one refuses costs nothing in the others.
	Zones   []zone.Settings
	Lockout *lockout.Settings
	// APIKey is where a request must have a key that Options.Consumer knows. Its tier then applies too.
	APIKey key.Spec
	// Signed is for how long a request's signature holds. Zero asks for none.
	Signed time.Duration
	Token  *token.Settings
	// AnonymousZones apply to requests without a valid token, in place of the zones that count by its claims.
	AnonymousZones []zone.Settings
	Bots           *Bots
	Challenge      challenge.Settings
	// LatencyTarget sheds requests while the handler takes longer to answer, or fails. Zero sheds none.
	LatencyTarget time.Duration
	// Inspections look at what a request says. They cost most, so they come after every limit is paid. No client is exempt.
	Inspections []guard.Guard
	// DryRun counts and reports, but limits nobody. Keys, signatures and tokens are still required.
	DryRun  bool
	OnError counter.OnError
	// Docs is an address that refusals name.
	Docs string
	// Origins are spelled as guard.ParseOrigin returns them.
	Origins guard.Origins
	// Page changes, for this route, the page that Options.Page describes.
	Page page.Settings
	// Handler serves the route in place of the wrapped handler, if it is set.
	Handler http.Handler
}

// Bots says which requests look automated, and what they meet.
type Bots struct {
	// A request looks so if its User-Agent matches, or it lacks one of the headers.
	UserAgent      *regexp.Regexp
	MissingHeaders []string
	// Zones apply on top of the route's.
	Zones []zone.Settings
	// Challenged ones must answer a challenge every half hour.
	Challenged bool
}

func (b *Bots) suspects(r *http.Request) bool {
	if b.UserAgent != nil && b.UserAgent.MatchString(r.UserAgent()) {
		return true
	}
	return slices.ContainsFunc(b.MissingHeaders, func(name string) bool { return r.Header.Get(name) == "" })
}

// challenged picks the requests that must answer a challenge. It is nil if none must.
func (b *Bots) challenged() func(*http.Request) bool {
	if b == nil || !b.Challenged {
		return nil
	}
	return b.suspects
}

// MayChallenge reports whether any request to the route can meet a challenge.
func (r Settings) MayChallenge() bool {
	afterFailures := r.Lockout != nil && r.Lockout.ChallengeAfter+r.Lockout.ChallengeAllAfter > 0
	return afterFailures || r.Bots.challenged() != nil
}

// Validate reports why Configure would refuse the routes.
func Validate(routes []Settings) error {
	var names []string
	owners := map[string]string{}
	for _, r := range routes {
		if r.Name == "" || slices.Contains(names, r.Name) {
			return fmt.Errorf("each route needs a name of its own, which %q is not", r.Name)
		}
		if err := r.validate(); err != nil {
			return fmt.Errorf("route %s: %w", r.Name, err)
		}
		for _, p := range r.patterns() {
			if other, taken := owners[p.text]; taken && other != r.Name {
				return fmt.Errorf("the routes %s and %s match the same requests: make one route with the zones of both", other, r.Name)
			}
			owners[p.text] = r.Name
		}
		names = append(names, r.Name)
	}
	return nil
}

func (r Settings) validate() error {
	errs := []error{r.Challenge.Validate(), r.validateZones()}
	for _, m := range r.Match {
		errs = append(errs, m.Validate())
	}
	for _, origin := range r.Origins {
		if spelled, err := guard.ParseOrigin(origin); spelled != origin {
			errs = append(errs, cmp.Or(err, fmt.Errorf("browsers spell the origin %s as %s", origin, spelled)))
		}
	}
	if r.Lockout != nil {
		errs = append(errs, r.Lockout.Validate())
	}
	if r.Token != nil {
		errs = append(errs, r.Token.Validate())
	}
	if r.APIKey != "" {
		errs = append(errs, r.APIKey.ValidatePlace())
	}
	switch {
	case !slices.Contains([]counter.OnError{"", counter.Local, counter.Open, counter.Closed}, r.OnError):
		return fmt.Errorf("OnError %q is unknown", r.OnError)
	case r.Signed != 0 && (r.APIKey == "" || r.Signed < time.Second || r.Signed > apikey.MaxValidity):
		return errors.New("signatures need an API key, and are valid from a second to 5 minutes")
	case r.Bots != nil && (r.Bots.UserAgent == nil && len(r.Bots.MissingHeaders) == 0 || len(r.Bots.Zones) == 0 && !r.Bots.Challenged):
		return errors.New("bots need both a sign, by user agent or missing headers, and zones or a challenge")
	}
	return cmp.Or(errs...)
}

func (r Settings) validateZones() error {
	zones := slices.Concat(r.Zones, r.AnonymousZones)
	if r.Bots != nil {
		zones = append(zones, r.Bots.Zones...)
	}
	needsToken := len(r.AnonymousZones) > 0
	for i, z := range zones {
		if err := z.Validate(); err != nil {
			return fmt.Errorf("zone %s: %w", z.Name, err)
		}
		if slices.ContainsFunc(zones[:i], func(other zone.Settings) bool { return other.Name == z.Name }) {
			return fmt.Errorf("it has the zone %s twice", z.Name)
		}
		if z.Sync > 0 && r.Lockout != nil {
			return fmt.Errorf("it has a lockout or a challenge, so its zones must be exact: give it a zone without sync in place of %s", z.Name)
		}
		needsToken = needsToken || z.Key.NeedsToken()
	}
	if r.Lockout != nil {
		needsToken = needsToken || slices.ContainsFunc(slices.Concat(r.Lockout.Keys, r.Lockout.ChallengeKeys), key.Spec.NeedsToken)
	}
	if needsToken && r.Token == nil {
		return errors.New("it counts by tokens, and so needs a secret or a JWKS to verify them")
	}
	return nil
}
