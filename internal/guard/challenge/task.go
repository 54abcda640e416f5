package challenge

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/page"
)

// A task is the part of a refusal that says how to answer.
type task struct {
	Provider Provider `json:"provider"`
	Header   string   `json:"header"`
	How      string   `json:"how"`
	SiteKey  string   `json:"siteKey,omitempty"`
	Altcha   *puzzle  `json:"altcha,omitempty"`
	// DelayMs is how long a zone would refuse the request that brings the answer.
	DelayMs int64 `json:"delayMs,omitempty"`

	// store is nil if a form cannot be kept.
	store *Store
	// again is true if an answer was refused.
	again bool
}

const (
	firstAsking = "Answer this challenge, and send the request again."
	wrongAnswer = "The answer is wrong or has expired. Answer this challenge instead."
)

func (c *Challenge) ask(secret string, now time.Time, message string) *guard.Refusal {
	t := &task{
		Provider: cmp.Or(c.Provider, Altcha), Header: answerHeader, SiteKey: c.SiteKey, How: "Send the token from the provider's widget in the header.",
		store: c.store, again: message != firstAsking,
	}
	if t.Provider == Altcha {
		var err error
		if t.Altcha, err = setWork(secret, cmp.Or(c.Difficulty, defaultDifficulty), now); err != nil {
			return guard.CannotCheck()
		}
		t.How = "Find the number up to maxnumber for which the SHA-256 of salt and number, in hex, is challenge. " +
			"Send base64 of a JSON object with algorithm, challenge, salt, signature and that number in the header."
	}
	return &guard.Refusal{Status: http.StatusForbidden, Code: guard.ChallengeRequired, Message: message, Challenge: t}
}

func (t *task) Postpone(delay time.Duration) {
	t.DelayMs = (delay + time.Millisecond - 1).Milliseconds()
}

func (t *task) ForBrowser(r *guard.Request) *page.Challenge {
	provider := services[t.Provider]
	shown := &page.Challenge{
		ProviderScript: provider.Script, ProviderClass: provider.Class, SiteKey: t.SiteKey,
		Cookies: answerCookies, Then: page.AskToResend, Delay: time.Duration(t.DelayMs) * time.Millisecond, Again: t.again,
	}
	if t.Altcha != nil {
		puzzle, _ := json.Marshal(t.Altcha) // it holds only text and a number
		shown.Puzzle = string(puzzle)
	}
	switch {
	case r.HTTP.Method == http.MethodGet:
		shown.Then = page.Reload
	case r.HTTP.Method == http.MethodPost && t.store != nil:
		if sealed := t.store.sealForm(r); sealed != "" {
			shown.Then = page.Submit
			shown.Action = formAction(r.HTTP)
			shown.Field = formName
			shown.Value = sealed
		}
	}
	return shown
}

// formAction is empty where the page has the form's address, which nginx may have rewritten since.
// A library such as Turbo fetches the page, and shows it at another.
func formAction(r *http.Request) string {
	navigated := r.Header.Get("Sec-Fetch-Mode") == "navigate" || r.Header.Get("Upgrade-Insecure-Requests") != ""
	target := r.URL.RequestURI()
	if navigated || strings.HasPrefix(target, "//") { // which would name another host
		return ""
	}
	return target
}
