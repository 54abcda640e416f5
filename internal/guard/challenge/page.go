package challenge

import (
	_ "embed"
	"encoding/json"
	"html/template"
	"net/http"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed altcha/widget.js
	widget string

	pageTemplate = template.Must(template.New("").Parse(pageSource))
)

// A page puts a challenge to a browser. It repeats nothing of the request, which may hold a password:
// it leaves the answer in a cookie, and sends the browser back to its form.
type page struct {
	service
	SiteKey, Puzzle string
	Cookies         []string
	Widget          template.JS
	Reload          bool
}

func (t *task) WritePage(w http.ResponseWriter, r *http.Request) {
	p := page{service: services[t.Provider], SiteKey: t.SiteKey, Cookies: answerCookies, Reload: r.Method == http.MethodGet}
	if t.Altcha != nil {
		puzzle, _ := json.Marshal(t.Altcha) // it holds only text and a number
		p.Puzzle = string(puzzle)
		p.Widget = template.JS(widget)
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(http.StatusForbidden)
	_ = pageTemplate.Execute(w, p) // fails only if the client has gone
}
