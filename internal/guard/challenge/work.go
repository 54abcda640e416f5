package challenge

import (
	"encoding/base64"
	"encoding/json"
	"strconv"
	"time"

	"github.com/altcha-org/altcha-lib-go"
)

// A puzzle is a proof of work in ALTCHA's format.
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
