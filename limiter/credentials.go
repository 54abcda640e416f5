package limiter

import "time"

// A Consumer is the owner of an API key.
type Consumer struct {
	Name string
	// Tier is nil if the key's tier is not known, and its requests then get 503.
	Tier *Tier
	// Secret is asked for only on routes that want signatures.
	Secret func() string
}

// A Tier limits each of its consumers, over all routes that want a key. Its parts may be left out.
type Tier struct {
	Rate  Rate `json:"rate"`
	Burst int  `json:"burst"`
	// Quota is the requests of a day, or of a month if Monthly, in UTC.
	Quota   int  `json:"quota"`
	Monthly bool `json:"monthly"`
}

// Validate reports why the tier cannot be used.
func (t Tier) Validate() error { return t.internal().Validate() }

// A Usage is how much of its quota a consumer is known here to have used. It is a floor under the count,
// which keeps that over a restart of this host or of Redis.
type Usage struct {
	Consumer string    `json:"consumer"`
	Until    time.Time `json:"until"`
	Requests int64     `json:"requests"`
}

// A Token says how a route verifies JSON Web Tokens. One that fails counts as none.
type Token struct {
	// From is where the token stands. The default is header:Authorization, after "Bearer".
	From Key
	// Secret is for the HS algorithms, and JWKS the address of the public keys for all others.
	Secret []byte
	JWKS   string
	// Algorithms is by default HS256 with a secret, and else RS256 and ES256.
	Algorithms       []string
	Issuer, Audience string
	// Required refuses a request without a token. Claims does so too, and each must hold.
	Required bool
	Claims   []Claim
}

// A Claim holds if the token's claim of that name is the value, or has it in a list or among its scopes.
type Claim struct{ Name, Value string }
