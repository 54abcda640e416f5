package limiter

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

// A Code tells a program why the limiter answered in place of the handler.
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

	AmbiguousRequest Code = "AMBIGUOUS_REQUEST"
	MalformedRequest Code = "MALFORMED_REQUEST"
	BodyTooLarge     Code = "BODY_TOO_LARGE"
	UnsupportedBody  Code = "UNSUPPORTED_BODY"
	RequestTimeout   Code = "REQUEST_TIMEOUT"
	NoRoute          Code = "NO_ROUTE"

	Unavailable     Code = "LIMITER_UNAVAILABLE"
	Overloaded      Code = "OVERLOADED"
	UpstreamFailed  Code = "UPSTREAM_FAILED"
	UpstreamTimeout Code = "UPSTREAM_TIMEOUT"
)

// schemes name what each 401 asks for.
var schemes = map[Code]string{KeyRequired: "ApiKey", SignatureInvalid: "Signature", TokenRequired: "Bearer"}

// A refusal is the limiter's own answer. Its message holds no text of the client's.
type refusal struct {
	status  int
	code    Code
	message string
	wait    time.Duration
	zone    string
	earned  bool
	// own marks a lock on the client's address together with something else, which no stranger can cause.
	own  bool
	task *task
}

func badRequest(code Code, message string) *refusal {
	return &refusal{status: http.StatusBadRequest, code: code, message: message}
}

func unavailable() *refusal {
	return &refusal{status: http.StatusServiceUnavailable, code: Unavailable, message: "Requests cannot be checked now. Try again later.", wait: time.Second}
}

// abandoned is for a client that is too slow, or has gone.
func abandoned() *refusal {
	return &refusal{status: http.StatusRequestTimeout, code: RequestTimeout, message: "The request did not arrive in time."}
}

type refusalBody struct {
	Error      string `json:"error"`
	Message    string `json:"message"`
	Code       Code   `json:"code"`
	RetryAfter int64  `json:"retryAfter,omitempty"`
	Docs       string `json:"docs,omitempty"`
	Challenge  *task  `json:"challenge,omitempty"`
}

func (r *refusal) write(w http.ResponseWriter, docs string) {
	body := refusalBody{Error: http.StatusText(r.status), Message: r.message, Code: r.code, RetryAfter: r.retryAfter(), Docs: docs, Challenge: r.task}
	header := w.Header()
	values := []string{"application/json", "no-store", strconv.FormatInt(body.RetryAfter, 10)}
	header["Content-Type"], header["Cache-Control"] = values[:1:1], values[1:2:2]
	if body.RetryAfter > 0 {
		header["Retry-After"] = values[2:]
	}
	if r.status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", schemes[r.code]+` realm="api"`)
	}
	w.WriteHeader(r.status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}

// retryAfter is never too early. A limit that many clients share spreads their return over a tenth more.
func (r *refusal) retryAfter() int64 {
	seconds := math.Ceil(r.wait.Seconds())
	if r.code == RateLimitExceeded {
		seconds = max(seconds, math.Floor(r.wait.Seconds()*(1+rand.Float64()/10)))
	}
	return int64(seconds)
}
