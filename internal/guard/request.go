package guard

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/page"
)

// A Route is what guards may need to know of a request's route.
type Route struct {
	Name    string
	DryRun  bool
	OnError counter.OnError
	// Docs is an address that refusals name.
	Docs    string
	Page    page.Settings
	Origins Origins
	// IgnoreClientAbort is true if a client must not end its request early by hanging up.
	IgnoreClientAbort bool
}

// A Request is one on its way past the guards. It must not be copied after Begin.
type Request struct {
	HTTP   *http.Request
	Writer http.ResponseWriter
	Client Client
	Route  *Route
	// CanonicalPath is true if the request spells its route in the ordinary way.
	CanonicalPath bool
	// ServesScript is true if the page's script can be had at the request's address.
	ServesScript bool

	// A form that comes back from a challenge's page brings these.
	ChallengeAnswer, FormCookie string

	// Guards leave these for those that come later.
	Consumer string
	// TokenClaim is nil without a valid token. TokenUnverified is true if that may be only because the JWKS is out of reach.
	TokenClaim      func(name string) string
	TokenUnverified bool
	// NeedsChallenge is true after enough failed logins.
	NeedsChallenge bool
	Pacers         []counter.Pacer
	Bill           counter.Bill

	// Status is zero until the answer begins, and Refused is nil unless that is edgeban's own.
	Status  int
	Refused *Refusal
	// AnswerBody is the start of the application's answer, if ReadsAnswer.
	ReadsAnswer bool
	AnswerBody  []byte
	FailedLogin bool
	// DryRuns names the zones that would have refused the request, were they not dry runs.
	DryRuns []string
	// Findings are what inspections have found.
	Findings []Finding
	// HoldsConnection is true if a zone counts the request's connection.
	HoldsConnection bool

	body
	upload
	payment
	afterDelay              []Guard
	onPass, onAnswer, onEnd []func()
}

// Begin readies a request for guards that charge it, after which it must End.
func (r *Request) Begin(counts *counter.Store) { r.Bill.Open(counts) }

// CheckAgainAfterDelay runs a guard once more if a zone makes the request wait.
func (r *Request) CheckAgainAfterDelay(g Guard) { r.afterDelay = append(r.afterDelay, g) }

// OnPass calls f when the request goes to the application.
func (r *Request) OnPass(f func()) { r.onPass = append(r.onPass, f) }

// OnAnswer calls f once Status is known, before the client learns it. As with defer, the last comes first.
func (r *Request) OnAnswer(f func()) { r.onAnswer = append(r.onAnswer, f) }

// OnEnd calls f when the request is over, even if the application has panicked.
func (r *Request) OnEnd(f func()) { r.onEnd = append(r.onEnd, f) }

// PassOn says that all guards have passed the request.
func (r *Request) PassOn() {
	for _, f := range r.onPass {
		f()
	}
	r.HTTP = r.HTTP.WithContext(context.WithValue(r.HTTP.Context(), requestKey{}, r))
}

type requestKey struct{}

// Of returns the request that was passed on as r, or nil.
func Of(r *http.Request) *Request {
	passed, _ := r.Context().Value(requestKey{}).(*Request)
	return passed
}

// Refuse answers in place of the application.
func (r *Request) Refuse(refused *Refusal) {
	r.Refused = refused
	if refused.Status == http.StatusTooManyRequests {
		r.rate.remaining = 0
		r.rate.reset = max(r.rate.reset, refused.Wait)
	}
	r.Route.Origins.allow(r.Writer.Header(), r.HTTP)
	retryAfter := refused.writeHeaders(r.Writer.Header())
	if !page.IsWanted(r.HTTP) {
		refused.writeJSON(r.Writer, retryAfter, r.Route.Docs)
		return
	}
	shown := page.Refusal{Status: refused.Status, Code: string(refused.Code), Wait: refused.Wait, Client: r.Client.Addr, ServesScript: r.ServesScript}
	if refused.Challenge != nil {
		shown.Challenge = refused.Challenge.ForBrowser(r)
	}
	r.Route.Page.Write(r.Writer, r.HTTP, shown)
}

// Answer is called just before the answer's header is sent, so that the client's next request finds this one counted.
func (r *Request) Answer(status int, now func() time.Time) {
	r.Status = status
	r.rate.write(r.Writer.Header(), &rateHeaders, now)
	r.quota.write(r.Writer.Header(), &quotaHeaders, now)
	for _, f := range slices.Backward(r.onAnswer) {
		f()
	}
}

// End gives back what the request holds.
func (r *Request) End() {
	for _, f := range r.onEnd {
		f()
	}
	r.Bill.Close()
}

// Sleep reports whether the client is still there.
func (r *Request) Sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-r.HTTP.Context().Done():
		return false
	}
}
