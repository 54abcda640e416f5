package limiter

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// signatures is the guard of a route that wants signed requests.
type signatures struct {
	validity time.Duration
	used     *table
}

// signaturesTable is in brackets so that no zone has its name.
const signaturesTable = "(signatures)"

// maxValidity also bounds how long a signature is remembered.
const maxValidity = 5 * time.Minute

func (s signatures) verify(x *exchange) *refusal {
	wrong := func(message string) *refusal {
		return &refusal{status: http.StatusUnauthorized, code: SignatureInvalid, message: message}
	}
	l, r := x.limiter, x.Request
	stamp := r.Header.Get("X-Timestamp")
	seconds, stampErr := strconv.ParseInt(stamp, 10, 40)
	given, err := hex.DecodeString(r.Header.Get("X-Signature"))
	switch {
	case stampErr != nil || err != nil || len(given) != sha256.Size || x.consumer.Secret == nil:
		return wrong("The request needs X-Timestamp in Unix seconds, and X-Signature in hex.")
	// Without Redis, what was used before this Limiter began is forgotten.
	case l.options.Clock().Sub(time.Unix(seconds, 0)).Abs() > s.validity || l.redis == nil && seconds < l.started.Unix():
		return wrong("X-Timestamp is too far from now.")
	}
	if refused := x.readBody(); refused != nil {
		return refused
	}
	mac := hmac.New(sha256.New, []byte(x.consumer.Secret()))
	fmt.Fprintf(mac, "%s\n%s\n%s\n%s\n%x", r.Method, r.RequestURI, stamp, r.Header.Get("X-Nonce"), sha256.Sum256(x.body))
	if !hmac.Equal(given, mac.Sum(nil)) {
		return wrong("X-Signature does not match the request.")
	}
	x.claimOnce(s.used, hash(string(given)), 2*s.validity+time.Second)
	return nil
}

// claimOnce refuses the request if it is not the first with that id within so long, on any host.
func (x *exchange) claimOnce(used *table, id id, life time.Duration) {
	x.claims = append(x.claims, claim{rule: rule{once, 1, life.Microseconds()}, table: used, id: id, shared: x.limiter.redis != nil})
}
