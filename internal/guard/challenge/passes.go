package challenge

import (
	"cmp"
	"crypto/hmac"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/internal/guard/page"
)

// maxRedemptions lets tabs that share an answer all go on. They get the same pass.
const maxRedemptions = 3

// PassSettings say how a pass is earned, and what it is good for.
type PassSettings struct {
	Settings
	Life time.Duration
	// Requests is how many it admits on each host.
	Requests int
	// Domains are those under which all host names share a pass.
	Domains []string
}

// Passes let a client who has answered one challenge through for a while. They work on while Redis is down,
// since a whole site depends on them.
type Passes struct {
	PassSettings
	challenge *Challenge
	// ownSecret signs them on a host without Redis.
	ownSecret      string
	uses, redeemed *counter.Table
}

// NewPasses takes valid settings, and a secret that outlives the process.
func (s *Store) NewPasses(settings PassSettings, ownSecret string) *Passes {
	return &Passes{
		PassSettings: settings, challenge: &Challenge{Settings: settings.Settings, store: s}, ownSecret: ownSecret,
		uses: s.env.Counts.Table("(passes)", counter.Quota), redeemed: s.env.Counts.Table("(redeemed answers)", counter.Quota),
	}
}

// secretFor differs from that of a route's challenges, which may be easier.
func (p *Passes) secretFor(client guard.Client) string {
	secret := p.ownSecret
	if p.challenge.store.env.Redis != nil {
		secret, _ = p.challenge.store.sharedSecret() // status shows a Redis that fails
	}
	return counter.Hash("pass", secret, client.Prefix.String()).Hex()
}

// cookieFor has a name for each family, so that a browser which changes between them keeps both passes.
func cookieFor(client guard.Client) string {
	if client.Addr.Is6() {
		return "edgeban_pass6"
	}
	return "edgeban_pass4"
}

// A passText is "EXPIRY.ID.SIGNATURE".
func passText(secret, expiry, id string) string {
	return expiry + "." + id + "." + counter.Hash(secret, expiry, id).Hex()
}

// find returns the ID of the request's pass, and how long that still holds.
func (p *Passes) find(r *guard.Request) (id string, left time.Duration) {
	for _, given := range key.CookieValues(r.HTTP, cookieFor(r.Client)) {
		expiry, rest, _ := strings.Cut(given, ".")
		id, _, _ = strings.Cut(rest, ".")
		expires, _ := strconv.ParseInt(expiry, 10, 64)
		left = time.Unix(expires, 0).Sub(p.challenge.store.env.Clock())
		if left > 0 && hmac.Equal([]byte(given), []byte(passText(p.secretFor(r.Client), expiry, id))) {
			return id, left
		}
	}
	return "", 0
}

// Has reports whether a request brings a pass, and counts nothing.
func (p *Passes) Has(r *guard.Request) bool {
	_, left := p.find(r)
	return left > 0
}

// Use reports whether a request brings a pass that is not used up, and counts it. The last fifth of a pass is
// kept for what a page loads by itself, since that cannot answer a challenge.
func (p *Passes) Use(r *guard.Request) bool {
	id, left := p.find(r)
	limit := p.Requests
	if left > 0 && page.IsWanted(r.HTTP) {
		limit -= limit / 5
	}
	return left > 0 && p.count(p.uses, counter.Hash(id), limit, left) > 0
}

// count returns which use this is, from 1, or zero past the limit.
func (p *Passes) count(table *counter.Table, id counter.ID, limit int, life time.Duration) int {
	counts := p.challenge.store.env.Counts
	var bill counter.Bill
	bill.Open(counts)
	defer bill.Close()
	bill.Add(counter.Charge{Rule: counter.Rule{Kind: counter.Quota, Size: int64(limit), Span: counts.Now().Add(life).UnixMicro()}, Table: table, ID: id})
	if bill.Pay(counter.Local) != nil || bill.Refused() {
		return 0
	}
	return limit - int(bill.Charges[0].Remaining)
}

// Redeem sets the cookie of a new pass if the request brings the answer to a challenge, and otherwise sets the challenge.
// The pass is not new if another request brought the same answer, as a page and its icon do.
func (p *Passes) Redeem(r *guard.Request) (isNew bool, _ *guard.Refusal) {
	secret, now := p.secretFor(r.Client), p.challenge.store.env.Clock()
	answer := cmp.Or(r.HTTP.Header.Get(answerHeader), takeAnswerCookies(r))
	if answer == "" {
		return false, p.ask(secret, now, firstAsking)
	}
	id, right, err := p.challenge.verify(r, answer, secret, now)
	if err != nil {
		p.challenge.store.noteFailure(err)
		return false, guard.CannotCheck()
	}
	if !right {
		return false, p.ask(secret, now, wrongAnswer)
	}
	redemption := p.count(p.redeemed, id, maxRedemptions, challengeLife)
	if redemption == 0 {
		return false, p.ask(secret, now, "The answer has been used. Answer this challenge instead, and keep the cookie that this earns.")
	}
	pass := passText(secret, strconv.FormatInt(now.Add(p.Life).Unix(), 10), id.Hex())
	// It is not Secure, or a site's pages over http could never replace it. It is of no use at another address.
	http.SetCookie(r.Writer, &http.Cookie{
		Name: cookieFor(r.Client), Value: pass, Domain: p.domainOf(r.HTTP.Host), Path: "/", MaxAge: int(p.Life.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
	return redemption == 1, nil
}

func (p *Passes) domainOf(host string) string {
	for _, domain := range p.Domains {
		if strings.HasSuffix("."+guard.NormalHost(host), "."+domain) {
			return domain
		}
	}
	return ""
}

// ask keeps no form, since the gate could not hand it to the application.
func (p *Passes) ask(secret string, now time.Time, message string) *guard.Refusal {
	refused := p.challenge.ask(secret, now, message)
	if t, asked := refused.Challenge.(*task); asked {
		t.store = nil
		t.How += " Keep the cookie that you then get, and follow a redirect."
	}
	return refused
}
