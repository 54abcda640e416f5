package guard

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/edgeban/edgeban/internal/guard/page"
)

// A Code tells a program why edgeban answered in place of the application.
type Code string

// The codes.
const (
	RateLimitExceeded Code = "RATE_LIMIT_EXCEEDED"
	LockedOut         Code = "LOCKED_OUT"
	Banned            Code = "BANNED"
	QuotaExceeded     Code = "QUOTA_EXCEEDED"

	KeyRequired       Code = "API_KEY_REQUIRED"
	KeyInvalid        Code = "API_KEY_INVALID"
	SignatureInvalid  Code = "SIGNATURE_INVALID"
	TokenRequired     Code = "TOKEN_REQUIRED"
	ClaimRequired     Code = "CLAIM_REQUIRED"
	ChallengeRequired Code = "CHALLENGE_REQUIRED"
	FormExpired       Code = "FORM_EXPIRED"
	Denied            Code = "DENIED"

	AmbiguousRequest Code = "AMBIGUOUS_REQUEST"
	MalformedRequest Code = "MALFORMED_REQUEST"
	BodyTooLarge     Code = "BODY_TOO_LARGE"
	UnsupportedBody  Code = "UNSUPPORTED_BODY"
	RequestTimeout   Code = "REQUEST_TIMEOUT"
	NoRoute          Code = "NO_ROUTE"
	WAFBlocked       Code = "WAF_BLOCKED"
	SchemaInvalid    Code = "SCHEMA_INVALID"

	Unavailable     Code = "LIMITER_UNAVAILABLE"
	Overloaded      Code = "OVERLOADED"
	UpstreamFailed  Code = "UPSTREAM_FAILED"
	UpstreamTimeout Code = "UPSTREAM_TIMEOUT"
)

// schemes name what each 401 asks for.
var schemes = map[Code]string{KeyRequired: "ApiKey", SignatureInvalid: "Signature", TokenRequired: "Bearer"}

// A Refusal is edgeban's own answer.
type Refusal struct {
	Status int
	Code   Code
	// Message holds no text of the client's, apart from Field.
	Message string
	// Field is the part of the request that is wrong, or empty. Its name has passed IsPlainName.
	Field string
	// Cause is the host's own fault, for the operator alone.
	Cause error
	Wait  time.Duration
	Zone  string
	// IsStrike makes it a strike. Nobody but this client can have caused such a refusal.
	IsStrike bool
	// KeyHasAddress marks a lock on the client's address together with something else, which no stranger can cause.
	KeyHasAddress bool
	Challenge     Challenge
}

// A Challenge says how a client can get past a refusal. Its JSON form is for programs.
type Challenge interface {
	// Postpone says that the answer must not come sooner.
	Postpone(delay time.Duration)
	// ForBrowser may set cookies.
	ForBrowser(r *Request) *page.Challenge
}

// BadRequest refuses a request that cannot be read safely.
func BadRequest(code Code, message string) *Refusal {
	return &Refusal{Status: http.StatusBadRequest, Code: code, Message: message}
}

// TooManyRequests is for a zone that is used up.
func TooManyRequests(wait time.Duration) *Refusal {
	return &Refusal{Status: http.StatusTooManyRequests, Code: RateLimitExceeded, Message: "Too many requests. Try again later.", Wait: wait}
}

// CannotCheck is for a guard that lacks something it depends on.
func CannotCheck() *Refusal {
	return &Refusal{Status: http.StatusServiceUnavailable, Code: Unavailable, Message: "Requests cannot be checked now. Try again later.", Wait: time.Second}
}

// TimedOut is for a client that is too slow, or has gone.
func TimedOut() *Refusal {
	return &Refusal{Status: http.StatusRequestTimeout, Code: RequestTimeout, Message: "The request did not arrive in time."}
}

type refusalBody struct {
	Error      string    `json:"error"`
	Message    string    `json:"message"`
	Code       Code      `json:"code"`
	Field      string    `json:"field,omitempty"`
	RetryAfter int64     `json:"retryAfter,omitempty"`
	Docs       string    `json:"docs,omitempty"`
	Challenge  Challenge `json:"challenge,omitempty"`
}

// writeHeaders returns the Retry-After that it has drawn.
func (r *Refusal) writeHeaders(header http.Header) (retryAfter int64) {
	retryAfter = r.RetryAfter()
	// One allocation serves all three, which a flood of refusals notices.
	values := []string{"application/json", "no-store", strconv.FormatInt(retryAfter, 10)}
	header["Content-Type"] = values[0:1:1]
	header["Cache-Control"] = values[1:2:2]
	if retryAfter > 0 {
		header["Retry-After"] = values[2:3:3]
	}
	if scheme := schemes[r.Code]; scheme != "" {
		header.Set("WWW-Authenticate", scheme+` realm="api"`)
	}
	return retryAfter
}

func (r *Refusal) writeJSON(w http.ResponseWriter, retryAfter int64, docs string) {
	body := refusalBody{Error: http.StatusText(r.Status), Message: r.Message, Code: r.Code, Field: r.Field, RetryAfter: retryAfter, Docs: docs, Challenge: r.Challenge}
	w.WriteHeader(r.Status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}

// RetryAfter is in seconds, and never too early. A limit that many clients share spreads their return over a tenth more.
func (r *Refusal) RetryAfter() int64 {
	seconds := math.Ceil(r.Wait.Seconds())
	if r.Code == RateLimitExceeded {
		seconds = max(seconds, math.Floor(r.Wait.Seconds()*(1+rand.Float64()/10)))
	}
	return int64(seconds)
}
