package page

import (
	"html/template"
	"strings"
	"time"
)

// A Challenge is what script.js needs to answer one, and to finish the visitor's request.
type Challenge struct {
	// Puzzle is a proof of work, in JSON. Without one, a provider's script fills an element of its class.
	Puzzle                                 string
	ProviderScript, ProviderClass, SiteKey string
	// Cookies carry the answer.
	Cookies []string
	Then    Step
	// The form that is then sent has one field. It goes to the page's own address, unless Action is set.
	Action, Field, Value string
	// Delay is how long the next request would be refused.
	Delay time.Duration
	// Again is true if an answer was refused. The visitor must then ask for another try, so that nothing loops.
	Again bool
}

// A Step is what follows the answer.
type Step string

// The steps.
const (
	Reload Step = "reload"
	Submit Step = "submit"
	// AskToResend is for a request that a page cannot repeat.
	AskToResend Step = "resend"
)

var challengeTemplate = template.Must(template.New("").Parse(`<form id="edgeban-check" method="post"{{with .Action}} action="{{.}}"{{end}}
  data-puzzle="{{.Puzzle}}" data-cookies="{{range .Cookies}}{{.}} {{end}}" data-then="{{.Then}}" data-delay="{{.Delay.Milliseconds}}"
  {{- if .Again}} data-again{{end}}{{with .ProviderScript}} data-provider="{{.}}"{{end}}>
{{- if .Field}}<input type="hidden" name="{{.Field}}" value="{{.Value}}">{{end -}}
</form>
{{- if .ProviderClass}}<div class="{{.ProviderClass}}" data-sitekey="{{.SiteKey}}" data-callback="edgebanAnswer" data-error-callback="edgebanFail"></div>{{end}}`))

func (c *Challenge) markup() template.HTML {
	var text strings.Builder
	_ = challengeTemplate.Execute(&text, c) // a Builder takes everything
	return template.HTML(text.String())
}
