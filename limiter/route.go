package limiter

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// A Route is the limits on some requests.
type Route struct {
	Name string
	// Match is empty for the one route that takes what no other does.
	Match []Match
	// Zones all apply. A request that one refuses costs nothing in the others.
	Zones   []Zone
	Lockout *Lockout
	// APIKey is where a request must have a key that Options.Consumer knows. Its tier then applies too.
	APIKey Key
	// Signed is for how long a request's signature holds. Zero asks for none.
	Signed time.Duration
	Token  *Token
	// AnonymousZones apply to requests without a valid token, in place of the zones that count by its claims.
	AnonymousZones []Zone
	Bots           *Bots
	Challenge      Challenge
	// LatencyTarget sheds requests while the handler takes longer to answer, or fails. Zero sheds none.
	LatencyTarget time.Duration
	// DryRun counts and reports, but limits nobody. Keys, signatures and tokens are still required.
	DryRun  bool
	OnError OnError
	// Docs is an address that refusals name.
	Docs string
	// Handler serves the route in place of the wrapped handler, if it is set.
	Handler http.Handler
}

// OnError is what a route does while Redis is out of reach.
type OnError string

// The choices. The zero value is Local.
const (
	// Local counts on this host alone.
	Local OnError = "local"
	// Open lets requests through.
	Open OnError = "open"
	// Closed answers 503.
	Closed OnError = "closed"
)

// Validate reports why Configure would refuse the routes.
func Validate(routes []Route) error {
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

func (r Route) validate() error {
	errs := []error{r.Challenge.validate(), r.validateZones()}
	for _, m := range r.Match {
		errs = append(errs, m.Validate())
	}
	if r.Lockout != nil {
		errs = append(errs, r.Lockout.validate())
	}
	if r.Token != nil {
		errs = append(errs, r.Token.validate())
	}
	if r.APIKey != "" {
		errs = append(errs, r.APIKey.validateSingle())
	}
	switch {
	case !slices.Contains([]OnError{"", Local, Open, Closed}, r.OnError):
		return fmt.Errorf("OnError %q is unknown", r.OnError)
	case r.Signed != 0 && (r.APIKey == "" || r.Signed < time.Second || r.Signed > maxValidity):
		return errors.New("signatures need an API key, and are valid from a second to 5 minutes")
	case r.Bots != nil && (r.Bots.UserAgent == nil && len(r.Bots.MissingHeaders) == 0 || len(r.Bots.Zones) == 0 && !r.Bots.Challenged):
		return errors.New("bots need both a sign, by user agent or missing headers, and zones or a challenge")
	}
	return cmp.Or(errs...)
}

func (r Route) validateZones() error {
	zones := slices.Concat(r.Zones, r.AnonymousZones)
	if r.Bots != nil {
		zones = append(zones, r.Bots.Zones...)
	}
	needsToken := len(r.AnonymousZones) > 0
	for i, z := range zones {
		if err := z.Validate(); err != nil {
			return fmt.Errorf("zone %s: %w", z.Name, err)
		}
		if slices.ContainsFunc(zones[:i], func(other Zone) bool { return other.Name == z.Name }) {
			return fmt.Errorf("it has the zone %s twice", z.Name)
		}
		needsToken = needsToken || z.Key.NeedsToken()
	}
	if r.Lockout != nil {
		needsToken = needsToken || slices.ContainsFunc(slices.Concat(r.Lockout.Keys, r.Lockout.ChallengeKeys), Key.NeedsToken)
	}
	if needsToken && r.Token == nil {
		return errors.New("it counts by tokens, and so needs a secret or a JWKS to verify them")
	}
	return nil
}
