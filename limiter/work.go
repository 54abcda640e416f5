package limiter

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"strconv"
	"time"

	"github.com/altcha-org/altcha-lib-go"
	"github.com/redis/go-redis/v9"
)

// A puzzle is a proof of work as ALTCHA's widget takes it.
type puzzle struct {
	Algorithm string `json:"algorithm"`
	Challenge string `json:"challenge"`
	MaxNumber int64  `json:"maxnumber"`
	Salt      string `json:"salt"`
	Signature string `json:"signature"`
}

func setWork(secret string, difficulty int, now time.Time) (*puzzle, error) {
	c, err := altcha.CreateChallenge(altcha.ChallengeOptions{HMACKey: secret, MaxNumber: int64(difficulty), Expires: new(now.Add(challengeLife))})
	return new(puzzle(c)), err
}

// verifyWork returns the puzzle that was solved, which is the same however the answer is spelled.
func verifyWork(answer, secret string, now time.Time) (solved string, right bool) {
	var payload altcha.Payload
	text, err := base64.StdEncoding.DecodeString(answer)
	if err != nil || json.Unmarshal(text, &payload) != nil {
		return "", false
	}
	expires, _ := strconv.ParseInt(altcha.ExtractParams(payload).Get("expires"), 10, 64)
	right, err = altcha.VerifySolutionSafe(payload, secret, false)
	return payload.Challenge, right && err == nil && now.Unix() < expires
}

// secretScript returns the secret that hosts share, and takes the one given if there is none.
var secretScript = redis.NewScript(`redis.call('SET', KEYS[1], ARGV[1], 'NX') return redis.call('GET', KEYS[1])`)

// secretMemory is how long hosts may disagree after Redis has lost the secret.
const secretMemory = 10 * time.Second

func (l *Limiter) challengeSecret() (string, error) {
	l.mu.Lock()
	if l.secret == "" {
		l.secret = rand.Text()
	}
	secret := l.secret
	fresh := l.now()-l.secretRead < secretMemory.Microseconds()
	l.mu.Unlock()
	if l.redis == nil || fresh {
		return secret, nil
	}
	secret, err := l.redis.do(&call{script: secretScript, keys: []string{l.options.Prefix + "challenge-secret"}, args: []any{secret}}).Text()
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.secret, l.secretRead = secret, l.now()
	}
	return secret, err
}
