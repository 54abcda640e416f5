// Package statuspage shows the daemon's state in a browser. The page changes nothing, and has no scripts
// and no outside assets.
package statuspage

import (
	"bytes"
	_ "embed"
	"html/template"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/safetext"
	"github.com/edgeban/edgeban/internal/store"
)

// Inputs are what the page asks.
type Inputs struct {
	Now      func() time.Time
	Settings func() Settings
	Status   func() control.Status
	Explain  func(client string) (control.Explanation, error)
	// Bans returns the latest, observed ones too, and whether those are all since then.
	Bans func(since time.Time) (_ []store.Event, all bool, _ error)
}

//go:embed page.html
var source string

var layout = template.Must(template.New("page").Funcs(template.FuncMap{
	"text":    safetext.Escape,
	"stamp":   func(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" },
	"between": func(from, to time.Time) string { return duration.Format(max(to.Sub(from), 0)) },
	"percent": func(part, rest uint64) float64 { return 100 * float64(part) / max(float64(part+rest), 1) },
}).Parse(source))

type view struct {
	control.Status
	summary
	Now time.Time
	// Query is what was searched for, and either of the others its answer.
	Query       string
	Explanation *control.Explanation
	Mistake     string
}

type page struct {
	Inputs
	// mu lets one visitor at a time read the history.
	mu sync.Mutex
}

// New returns the page, for those who may see it.
func New(inputs Inputs) http.Handler {
	return requirePassword(inputs.Settings, &page{Inputs: inputs})
}

func (p *page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	v := view{Status: p.Status(), Now: p.Now(), Query: strings.TrimSpace(r.URL.Query().Get("client"))}
	v.summary = p.summarize(v.Now)
	p.mu.Unlock()
	if v.Query != "" {
		if explanation, err := p.Explain(v.Query); err != nil {
			v.Mistake = err.Error()
		} else {
			v.Explanation = &explanation
		}
	}
	var body bytes.Buffer
	if err := layout.Execute(&body, v); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'")
	header.Set("Cache-Control", "no-store")
	_, _ = body.WriteTo(w) // fails only if the visitor has gone
}
