package page

import (
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/health"
)

var (
	//go:embed page.html
	builtInSource string
	builtIn       = &Template{parsed: template.Must(template.New("page.html").Parse(builtInSource))}
)

// A Template is safe for concurrent use.
type Template struct {
	parsed  *template.Template
	lacks   []string
	failure health.LastError
}

// states are those in which script.js can leave a challenge. A template has a sentence for each.
var states = []string{"blocked", "working", "asking", "again", "cookies", "provider", "resend", "expired"}

// Parse reads a template, and tries it on each sort of refusal. Errors begin with the name.
func Parse(name, text string) (*Template, error) {
	if !utf8.ValidString(text) {
		return nil, errors.New(name + " is not in UTF-8: save it so")
	}
	parsed, err := template.New(name).Parse(text)
	if err != nil {
		return nil, err
	}
	request := &http.Request{Host: "example.com"}
	for _, sample := range []Refusal{
		{Status: http.StatusTooManyRequests, Code: "RATE_LIMIT_EXCEEDED", Wait: time.Second},
		{Status: http.StatusTooManyRequests, Code: "LOCKED_OUT", Wait: time.Minute},
		{Status: http.StatusTooManyRequests, Code: "BANNED", Wait: time.Hour},
		{Status: http.StatusTooManyRequests, Code: "BANNED", Wait: detector.Forever},
		{Status: http.StatusBadGateway, Code: "UPSTREAM_FAILED"},
	} {
		if err := parsed.Execute(io.Discard, newContent(request, sample, "help@example.com")); err != nil {
			return nil, err
		}
	}

	var shown strings.Builder
	challenge := newContent(request, Refusal{Status: http.StatusForbidden, Code: "CHALLENGE_REQUIRED", Challenge: &Challenge{}, ServesScript: true}, "")
	if err := parsed.Execute(&shown, challenge); err != nil {
		return nil, err
	}
	return &Template{parsed: parsed, lacks: missingParts(shown.String(), challenge)}, nil
}

func missingParts(shown string, challenge content) (missing []string) {
	if !strings.Contains(shown, string(challenge.Check)) {
		missing = append(missing, "{{.Check}}")
	}
	if !strings.Contains(shown, string(challenge.Script)) {
		missing = append(missing, "{{.Script}}")
	}
	for _, state := range states {
		if attribute := fmt.Sprintf("data-edgeban=%q", state); !strings.Contains(shown, attribute) {
			missing = append(missing, attribute)
		}
	}
	return missing
}

// LacksForChallenges names what the template needs before it can show one.
func (t *Template) LacksForChallenges() []string { return t.lacks }

// Failure is why the built-in page lately had to stand in, or nil.
func (t *Template) Failure() error { return t.failure.Current(time.Now()) }
