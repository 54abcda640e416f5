package limiter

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
	FormExpired       Code = "FORM_EXPIRED"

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
