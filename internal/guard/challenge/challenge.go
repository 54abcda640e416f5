// Package challenge asks a client to prove some work, or to pass a provider's test, after failed logins or if it looks like a bot.
package challenge

import (
	"cmp"
	"net/http"
	"time"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/counter"
)

const (
	answerHeader            = "X-Challenge-Response"
	challengeLife, passLife = 10 * time.Minute, 30 * time.Minute
	maxAnswer               = 8 << 10
	defaultDifficulty       = 200_000
)

// A Challenge is the guard of a route that may challenge. It runs after the route's lockout.
type Challenge struct {
	Settings
	store *Store
	// suspects is nil unless bots are challenged.
	suspects func(*http.Request) bool
	used     *counter.Table
}

// New takes valid settings. A request for which suspects is true must answer a challenge every half hour.
func (s *Store) New(settings Settings, suspects func(*http.Request) bool) *Challenge {
	return &Challenge{Settings: settings, store: s, suspects: suspects, used: s.env.Counts.Table("(answers)", counter.Once)}
}

// Check is the guard.
func (c *Challenge) Check(r *guard.Request) *guard.Refusal {
	suspect := c.suspects != nil && c.suspects(r.HTTP)
	if !r.NeedsChallenge && !suspect {
		return nil
	}
	secret, err := c.store.secretFor(r.Client)
	if err != nil {
		return guard.CannotCheck()
	}
	now := c.store.env.Clock()
	if !r.NeedsChallenge && hasPass(r.HTTP, secret, now) {
		return nil
	}
	answer := cmp.Or(r.ChallengeAnswer, r.HTTP.Header.Get(answerHeader))
	if answer == "" && r.FormCookie == "" {
		answer = takeAnswerCookies(r)
	}
	if answer == "" {
		return c.ask(secret, now, firstAsking)
	}
	if c.isOutsourced() {
		if refused := r.PayAddressCharges(); refused != nil {
			return refused
		}
	}

	id, right, err := c.verify(r, answer, secret, now)
	if err != nil {
		c.store.noteFailure(err)
		return guard.CannotCheck()
	}
	if !right {
		return c.ask(secret, now, wrongAnswer)
	}
	r.ChargeOnce(c.store.env, c.used, id, challengeLife+time.Minute, func() *guard.Refusal {
		return c.ask(secret, now, "The answer has been used. Answer this challenge instead.")
	})
	if suspect {
		grantPass(r, secret, now)
	}
	return nil
}

func (c *Challenge) verify(r *guard.Request, answer, secret string, now time.Time) (_ counter.ID, right bool, _ error) {
	if len(answer) > maxAnswer {
		return counter.ID{}, false, nil
	}
	if c.isOutsourced() {
		right, err := c.siteverify(r, answer)
		return counter.Hash(answer), right, err
	}
	solved, right := verifyWork(answer, secret, now)
	return counter.Hash(solved), right, nil
}
