// Package page shows a refusal or a challenge to a browser. Every sentence is in the template, so that
// an operator can replace them all. What is refused, and why, it is told.
package page

import (
	"bytes"
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/munnerz/goautoneg"
)

// Settings say what the page looks like. The zero value is the built-in page.
type Settings struct {
	// Contact is a mail address, a URL or any text.
	Contact  string
	Template *Template
}

// Or fills in what is not set.
func (s Settings) Or(defaults Settings) Settings {
	return Settings{Contact: cmp.Or(s.Contact, defaults.Contact), Template: cmp.Or(s.Template, defaults.Template)}
}

// javaAccept is what Java's HttpURLConnection asks for unless it is told otherwise.
const javaAccept = "text/html, image/gif, image/jpeg,"

// IsWanted reports whether a request asks for HTML rather than JSON.
func IsWanted(r *http.Request) bool {
	accept := r.Header.Get("Accept")
	if !strings.Contains(accept, "text/html") || strings.HasPrefix(accept, javaAccept) {
		return false
	}
	var html, json, anything float64
	for _, a := range goautoneg.ParseAccept(accept) {
		switch {
		case a.Type == "text" && a.SubType == "html":
			html = a.Q
		case strings.HasSuffix(a.SubType, "json"):
			json = max(json, a.Q)
		case a.Type == "*":
			anything = a.Q
		}
	}
	return html > json && html >= anything
}

// Write answers with the page. The built-in one stands in for a template that fails, or cannot show a challenge.
func (s Settings) Write(w http.ResponseWriter, r *http.Request, refusal Refusal) {
	values := newContent(r, refusal, s.Contact)
	chosen := builtIn
	if s.Template != nil && (refusal.Challenge == nil || s.Template.LacksForChallenges() == nil) {
		chosen = s.Template
	}
	var text bytes.Buffer
	if err := chosen.parsed.Execute(&text, values); err != nil {
		chosen.failure.Note(err, time.Now())
		text.Reset()
		_ = builtIn.parsed.Execute(&text, values) // which its tests rule out
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Length", strconv.Itoa(text.Len()))
	w.WriteHeader(refusal.Status)
	_, _ = text.WriteTo(w) // fails only if the client has gone
}
