package challenge

import (
	"encoding/base64"
	"encoding/json"
	"testing"

	"github.com/altcha-org/altcha-lib-go"
)

func TestAnAnswerEarnsOnePassHoweverOftenItIsSent(t *testing.T) {
	passes := newStore().NewPasses(PassSettings{Requests: 10, Life: challengeLife}, "secret")
	const number = 7
	secret := passes.secretFor(formFrom("203.0.113.9", "").Client)
	set, err := altcha.CreateChallenge(altcha.ChallengeOptions{HMACKey: secret, Number: new(int64(number)), Expires: new(noon.Add(challengeLife))})
	if err != nil {
		t.Fatal(err)
	}
	answer, err := json.Marshal(altcha.Payload{Algorithm: set.Algorithm, Challenge: set.Challenge, Salt: set.Salt, Number: number, Signature: set.Signature})
	if err != nil {
		t.Fatal(err)
	}
	given := map[string]int{}
	for range 10 * maxRedemptions {
		r := formFrom("203.0.113.9", "")
		r.HTTP.Header.Set(answerHeader, base64.StdEncoding.EncodeToString(answer))
		if _, refused := passes.Redeem(r); refused == nil {
			given[r.Writer.Header().Get("Set-Cookie")]++
		}
	}
	if len(given) != 1 {
		t.Fatalf("these are given: %v", given)
	}
	for cookie, times := range given {
		if times != maxRedemptions {
			t.Errorf("%s is given %d times", cookie, times)
		}
	}
}
