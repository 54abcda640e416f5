package config_test

import (
	"fmt"
	"testing"
)

const loginRoute = "[route login]\nmatch = POST /login\nupstream = http://127.0.0.1:8000\n"

func TestAPatternIsPlainTextOrARegularExpression(t *testing.T) {
	l := mustLoad(t, files{"limit.conf": loginRoute + "failure_header = location:/login?error=1\r\n\r\n  X-Failed:\nfailure_body = Wrong (try again)\u00a0# why\n  \"ok\": ?false"}).Routes[0].Lockout
	patterns := l.FailurePatterns
	got := fmt.Sprint(len(l.Policy.Ladder), patterns.Headers[0].Pattern.MatchString("https://a.example/Login?error=1"), patterns.Headers[1].Pattern.MatchString("1"),
		patterns.Body.MatchString("WRONG (try again)"), patterns.Body.MatchString(`{"ok":false}`), patterns.Body.MatchString(`{"ok":true}`))
	if want := "3 true true true true false"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAMistakeInALoginsKeysIsNamed(t *testing.T) {
	for keys, want := range map[string]string{
		"failure_header = /login":                    "write Name: pattern",
		"success_body = Welcome (":                   `put \ before`,
		"failure_body = .*":                          "must not fit an empty one",
		"failure_status = 200\nsuccess_status = 200": "tell them apart by a header or the body",
		"cors_origins = app.example.com":             "write each as https://app.example.com",
		"template_file = gone.html":                  "gone.html",
		"template_file = wrong.html":                 "wrong.html:1",
	} {
		_, err := load(t, files{"limit.conf": loginRoute + keys, "wrong.html": "{{.Typo}}"})
		wantAll(t, fmt.Sprint(err), "limit.conf:", want)
	}
}

func TestALoginThatWillNotWorkAsMeantIsWarnedOf(t *testing.T) {
	cfg := mustLoad(t, files{
		"edgeban.conf": "[page]\ntemplate_file = own.html", "own.html": "No.",
		"limit.conf": loginRoute + "challenge_after = 3\ncors_origins = HTTPS://App.example:443/, http://localhost:3000\n" +
			"[route blog]\nmatch = /wp-login.php\nupstream = http://127.0.0.1:8000\nfailure_status = 200",
	})
	wantAll(t, fmt.Sprint(cfg.Warnings, cfg.Routes[0].Origins), "[route login] shows its challenges on the built-in page", "{{.Check}}",
		"[route blog] takes each look at the form", "[https://app.example http://localhost:3000]")
}
