package page

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/detector"
)

func TestOnlyWhoPrefersHTMLGetsThePage(t *testing.T) {
	for accept, want := range map[string]bool{
		"text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,*/*;q=0.8": true,
		"text/vnd.turbo-stream.html, text/html, application/xhtml+xml":               true,
		"text/html, */*":                    true,
		"text/html, application/json;q=0.9": true,

		"":                                    false,
		"*/*":                                 false,
		"application/json, text/html;q=0.1":   false,
		"text/html, application/json":         false,
		"text/html, application/problem+json": false,
		"text/html;q=0":                       false,
		"text/html;q=0.5, */*":                false,
		"text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2": false,
	} {
		if got := IsWanted(&http.Request{Header: http.Header{"Accept": {accept}}}); got != want {
			t.Errorf("%q: got %v", accept, got)
		}
	}
}

func show(s Settings, refusal Refusal, host string) string {
	answer := httptest.NewRecorder()
	s.Write(answer, &http.Request{Host: host}, refusal)
	return answer.Body.String()
}

func TestTheWaitIsInWordsAndNeverTooShort(t *testing.T) {
	for wait, want := range map[time.Duration]string{
		time.Millisecond: "in 1 second.", 30500 * time.Millisecond: "in 31 seconds.", 59 * time.Second: "in 1 minute.", 61 * time.Second: "in 2 minutes.",
		time.Hour - time.Second: "in 1 hour.", 61 * time.Minute: "in 61 minutes.", 2 * time.Hour: "in 2 hours.", 25 * time.Hour: "in 25 hours.",
		7*24*time.Hour - time.Minute: "in 7 days.", detector.Forever - time.Hour: "does not end by itself",
	} {
		if shown := show(Settings{}, Refusal{Status: 429, Code: "BANNED", Wait: wait}, ""); !strings.Contains(shown, want) {
			t.Errorf("%v: %q is missing from %s", wait, want, shown)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	own, err := Parse("own.html", `<a href="{{.ContactLink}}">{{.Contact}}</a> {{.Host}}`)
	if err != nil {
		t.Fatal(err)
	}
	got := show(Settings{Template: own, Contact: "javascript:<b>"}, Refusal{Status: 429}, "<img>")
	if want := `<a href="">javascript:&lt;b&gt;</a> &lt;img&gt;`; got != want {
		t.Errorf("got %s", got)
	}
	if inline := strings.ToLower(script); strings.Contains(inline, "</script") || strings.Contains(inline, "<!--") {
		t.Error("the script would end its own element")
	}
}

func TestAWrongTemplateIsNamedWhenItIsRead(t *testing.T) {
	for text, want := range map[string]string{
		"{{if .Wait}}": "own.html:1", "\n{{.Typo}}": "own.html:2", "{{.Wait.Count}}": "nil pointer", "Gr\xfc\xdfe": "UTF-8", `<a href="{{.Code}}`: "own.html",
	} {
		if _, err := Parse("own.html", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestATemplateShowsChallengesOnlyIfItCan(t *testing.T) {
	translated := strings.ReplaceAll(strings.ReplaceAll(builtInSource, "One moment", "Einen Moment"), "\n", "\r\n")
	for text, want := range map[string]string{
		translated: "Einen Moment",
		strings.Replace(translated, `data-edgeban="cookies"`, "", 1): "One moment",
		strings.Replace(translated, "{{.Script}}", "", 1):            "One moment",
		"Nein": "One moment",
	} {
		own, err := Parse("own.html", text)
		if err != nil {
			t.Fatal(err)
		}
		if shown := show(Settings{Template: own}, Refusal{Status: 403, Challenge: &Challenge{}, ServesScript: true}, ""); !strings.Contains(shown, want) {
			t.Errorf("%q is missing, and the template lacks %v", want, own.LacksForChallenges())
		}
	}
}
