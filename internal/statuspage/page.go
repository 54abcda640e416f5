// Package statuspage shows the daemon's state in a browser, first of all to someone whom an alert has just woken.
// The page changes nothing and has no outside assets. Its one script only fetches it again.
package statuspage

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/explain"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/safetext"
	"github.com/edgeban/edgeban/internal/store"
	"github.com/edgeban/edgeban/internal/traffic"
)

// Inputs are what the page asks.
type Inputs struct {
	Now      func() time.Time
	Settings func() Settings
	Clients  func() *client.Rules
	Status   func() control.Status
	Explain  func(client string) (control.Explanation, error)
	Locks    func(values []string) (control.LockList, error)
	// History returns the latest bans and unbans, and whether those are all since then.
	History    func(since time.Time) (_ []store.Event, all bool, _ error)
	LatestBans func(n int) []control.Entry
	Top        func(traffic.Query) (traffic.Report, error)
	Minutes    func(now time.Time) []traffic.Minute
}

var (
	//go:embed page.html
	source string
	//go:embed page.css
	style string
	//go:embed refresh.js
	script string
)

// layout is parsed at its first use, since every command would otherwise pay for that.
var layout = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"style":   func() template.CSS { return template.CSS(style) },
		"script":  func() template.JS { return template.JS(script) },
		"text":    safetext.Escape,
		"stamp":   stamp,
		"clock":   func(t time.Time) string { return t.UTC().Format("15:04") },
		"between": between,
		"short":   short,
		"percent": func(part, whole uint64) string {
			return fmt.Sprintf("%.1f%%", 100*float64(part)/max(float64(whole), 1))
		},
		"sum": func(a, b uint64) uint64 { return a + b },
	}).Parse(source))
})

func stamp(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

// between leaves out the units that nobody reads beside the larger ones.
func between(from, to time.Time) string {
	d := max(to.Sub(from), 0)
	switch {
	case d >= duration.Day:
		d = d.Round(time.Hour)
	case d >= 10*time.Minute:
		d = d.Round(time.Minute)
	}
	return duration.Format(d)
}

// short fits a number above a narrow bar.
func short(n uint64) string {
	if n >= 1000 {
		return fmt.Sprintf("%.0fk", float64(n)/1000)
	}
	return fmt.Sprint(n)
}

type view struct {
	control.Status
	*summary
	situation
	Now time.Time
	// Suspended says why nothing is enforced, if so.
	Suspended   string
	HasPassword bool
	// Query is what was searched for, and either of the others its answer.
	Query       string
	Explanation *explain.Text
	Mistake     string

	configDir string
}

// Command is one that works as it stands on the daemon's host.
func (v view) Command(arguments string) string {
	if dir, err := syntax.Quote(v.configDir, syntax.LangBash); err == nil && v.configDir != "" {
		arguments += " -c " + dir
	}
	return "sudo edgeban " + arguments
}

// ByJail counts the bans in force, apart from those of the jails that only observe.
func (v view) ByJail() []row {
	counts := maps.Clone(v.JailBans)
	for _, j := range v.Jails {
		if j.Enforce == banner.Observe && v.Mode != registry.Observe {
			delete(counts, j.Name)
		}
	}
	return topRows(counts)
}

type page struct {
	Inputs
	summaries summaries
}

// New returns the page, for those who may see it.
func New(inputs Inputs) http.Handler { return requirePassword(inputs, &page{Inputs: inputs}) }

func (p *page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	settings := p.Settings()
	v := view{Status: p.Status(), Now: p.Now(), HasPassword: settings.Password != "", configDir: settings.ConfigDir}
	v.summary = p.summaries.get(func() *summary { return p.summarize(v.Mode) })
	v.Suspended = control.Suspension(v.DryRun, v.Mode)
	v.situation = p.assess(&v)
	v.Query = strings.TrimSpace(r.URL.Query().Get("client"))
	if v.Query != "" {
		p.search(&v)
	}
	var body bytes.Buffer
	if err := layout().Execute(&body, v); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	hash := sha256.Sum256([]byte(script))
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'; "+
		"connect-src 'self'; script-src 'sha256-"+base64.StdEncoding.EncodeToString(hash[:])+"'")
	header.Set("Cache-Control", "no-store")
	_, _ = body.WriteTo(w) // fails only if the visitor has gone
}

// search takes a value that no lock has for a mistyped address.
func (p *page) search(v *view) {
	wording := explain.Wording{Stamp: stamp, Now: v.Now}
	explanation, notAnAddress := p.Explain(v.Query)
	if notAnAddress == nil {
		v.Explanation = new(wording.Client(explanation))
		return
	}
	if list, _ := p.Locks([]string{v.Query}); len(list.Locks) > 0 {
		v.Explanation = new(wording.Account(v.Query, list))
		return
	}
	v.Mistake = notAnAddress.Error() + "; nor does this host know of a lock on an account of that name"
}
