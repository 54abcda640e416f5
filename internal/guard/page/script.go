package page

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"strings"
)

var (
	//go:embed sha256/sha256.min.js
	hashSource string
	//go:embed script.js
	scriptSource string

	// The names in the wrapper make the library export itself to the script alone, whatever else the page has loaded.
	script = "(function (module, exports) {\n'use strict';\n" + hashSource + "\nconst sha256 = module.exports;\n" + scriptSource + "})({}, {});\n"
	// currentQuery changes with the script, which may therefore be cached for good.
	currentQuery = fmt.Sprintf("%s=%.6x", scriptQuery, sha256.Sum256([]byte(script)))

	refusalScript, challengeScript = scriptMarkup(""), scriptMarkup(script)
)

// scriptQuery asks for the script on any path, so that nginx needs no location for it.
const scriptQuery = "edgeban-script"

// AsksForScript reports whether a request is one for ServeScript.
func AsksForScript(r *http.Request) bool {
	// A rewrite in nginx may have put other parameters first.
	return r.Method == http.MethodGet && strings.Contains(r.URL.RawQuery, scriptQuery) && r.URL.Query().Has(scriptQuery)
}

// ServeScript answers with the script. Only browsers may keep it: a shared cache that ignores queries would serve it as the page.
func ServeScript(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
	w.Header().Set("X-Accel-Expires", "0")
	w.Header().Set("Cache-Control", "private, max-age=3600")
	if strings.Contains(r.URL.RawQuery, currentQuery) {
		w.Header().Set("Cache-Control", "private, max-age=31536000, immutable")
	}
	_, _ = io.WriteString(w, script) // fails only if the client has gone
}

// scriptMarkup has the script fetched only under a Content-Security-Policy that forbids inline scripts and styles, since one
// more request may be one too many for nginx's limit_req. The inline script removes the element that would fetch it.
// The shadow root keeps Firefox from fetching it ahead of that, and the math element does the same for Chromium.
func scriptMarkup(more string) template.HTML {
	inline := "document.currentScript.parentNode.remove();\n" + more
	return template.HTML(`<div hidden><script>` + inline + `</script><math><mi><section><template shadowrootmode="open">` +
		`<script src="?` + currentQuery + `"></script></template></section></mi></math></div>`)
}
