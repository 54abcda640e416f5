package apikey

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/counter"
)

// MaxValidity is the longest that a signature may hold, which also bounds how long one is remembered.
const MaxValidity = 5 * time.Minute

type signatures struct {
	env      *guard.Env
	validity time.Duration
	used     *counter.Table
}

func wrongSignature(message string) *guard.Refusal {
	return &guard.Refusal{Status: http.StatusUnauthorized, Code: guard.SignatureInvalid, Message: message}
}

func (s *signatures) verify(r *guard.Request, consumer Consumer) *guard.Refusal {
	header := r.HTTP.Header
	stamp := header.Get("X-Timestamp")
	seconds, stampErr := strconv.ParseInt(stamp, 10, 40)
	given, err := hex.DecodeString(header.Get("X-Signature"))
	if stampErr != nil || err != nil || len(given) != sha256.Size || consumer.Secret == nil {
		return wrongSignature("The request needs X-Timestamp in Unix seconds, and X-Signature in hex.")
	}
	// Without Redis, what was used before this process began is forgotten.
	mayBeForgotten := s.env.Redis == nil && seconds < s.env.Started.Unix()
	if mayBeForgotten || s.env.Clock().Sub(time.Unix(seconds, 0)).Abs() > s.validity {
		return wrongSignature("X-Timestamp is too far from now.")
	}
	body, refused := r.Body()
	if refused != nil {
		return refused
	}
	mac := hmac.New(sha256.New, []byte(consumer.Secret()))
	fmt.Fprintf(mac, "%s\n%s\n%s\n%s\n%x", r.HTTP.Method, r.HTTP.RequestURI, stamp, header.Get("X-Nonce"), sha256.Sum256(body))
	if !hmac.Equal(given, mac.Sum(nil)) {
		return wrongSignature("X-Signature does not match the request.")
	}
	reused := func() *guard.Refusal { return wrongSignature("This signature has been used.") }
	r.ChargeOnce(s.env, s.used, counter.Hash(string(given)), 2*s.validity+time.Second, reused)
	return nil
}
