package limiter

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync/atomic"
	"testing"
)

// challengedBy challenges every request, with a provider that takes each answer for its reply.
func challengedBy(t *testing.T, challenge Challenge, zones ...Zone) (r *rig, calls *atomic.Int32) {
	calls = new(atomic.Int32)
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		fmt.Fprint(w, r.PostFormValue("response"))
	}))
	t.Cleanup(provider.Close)
	challenge.SiteKey = "key"
	challenge.Secret = "secret"
	challenge.VerifyURL = provider.URL
	return newRig(t, nil).routes(Route{Name: "all", Zones: zones, Challenge: challenge, Bots: &Bots{UserAgent: regexp.MustCompile(""), Challenged: true}}), calls
}

func TestAProvidersScoreAndHostNameCount(t *testing.T) {
	for _, c := range []struct {
		challenge     Challenge
		reply, origin string
		want          int
	}{
		{Challenge{Provider: ReCaptcha}, `"score": 0.1`, "", 403},
		{Challenge{Provider: ReCaptcha}, `"score": 0.9`, "", 200},
		{Challenge{Provider: ReCaptcha, MinScore: 0.1}, `"score": 0.1`, "", 200},
		{Challenge{Provider: HCaptcha}, `"score": 0.1`, "", 200},
		{Challenge{Provider: Turnstile}, `"hostname": "API.example.com"`, "", 200},
		{Challenge{Provider: Turnstile}, `"hostname": "www.example.com"`, "", 403},
		{Challenge{Provider: Turnstile}, `"hostname": "www.example.com"`, "https://www.example.com", 200},
		{Challenge{Provider: Turnstile}, `"hostname": "notexample.com"`, "https://notexample.com", 403},
		{Challenge{Provider: Turnstile, Hosts: "a.test B.test"}, `"hostname": "b.test"`, "", 200},
	} {
		r, _ := challengedBy(t, c.challenge)
		got := r.get("Host: api.example.com:8443", "Origin: "+c.origin, `X-Challenge-Response: {"success": true, `+c.reply+"}")
		equal(t, fmt.Sprint(c), got.Status, c.want)
	}
}

func TestAClientOverItsLimitHasNoAnswerVerified(t *testing.T) {
	r, calls := challengedBy(t, Challenge{Provider: Turnstile}, Zone{Name: "z", Key: "ip", Rate: hourly, Burst: 2}, Zone{Name: "c", Key: "ip", Connections: 1})
	equal(t, "a right answer", r.statuses(1, `X-Challenge-Response: {"success": true}`), "200")
	equal(t, "wrong ones", r.statuses(4, `X-Challenge-Response: {}`), "403 403 429 429")
	equal(t, "the calls", calls.Load(), 3)
}

func TestEach401NamesWhatItAsksFor(t *testing.T) {
	r := newRig(t, nil).routes(Route{Name: "all", APIKey: "header:X-Key"})
	equal(t, "the header", r.get().Header().Get("WWW-Authenticate"), `ApiKey realm="api"`)
}
