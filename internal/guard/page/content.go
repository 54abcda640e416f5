package page

import (
	"html/template"
	"net/http"
	"net/mail"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/language"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/duration"
)

// A Refusal is what a page is to say.
type Refusal struct {
	Status int
	Code   string
	Wait   time.Duration
	Client netip.Addr
	// Challenge is nil unless the visitor can get past the refusal.
	Challenge *Challenge
	// ServesScript is true if the request's own address leads to ServeScript.
	ServesScript bool
}

// content is what a template gets. Operators' templates use these names, so they must stay.
type content struct {
	Status int
	Code   string
	// Wait is nil if none is known, or if the refusal holds Forever.
	Wait    *wait
	Forever bool
	Address string
	Time    string
	// Host and Language are as the visitor gave them.
	Host, Language string
	Contact        string
	// ContactLink is empty if Contact is neither a mail address nor a URL.
	ContactLink string
	// Check is empty unless the refusal is a challenge.
	Check, Script template.HTML
}

// unnoticedDelay passes for part of a challenge's work.
const unnoticedDelay = 3 * time.Second

func newContent(r *http.Request, refusal Refusal, contact string) content {
	c := content{
		Status: refusal.Status, Code: refusal.Code, Forever: refusal.Wait > detector.Forever/2,
		Time: time.Now().UTC().Format(time.DateTime + " MST"), Host: strings.ToLower((&url.URL{Host: r.Host}).Hostname()), Language: languageOf(r),
		Contact: contact, ContactLink: linkTo(contact),
	}
	if refusal.Wait > 0 && !c.Forever {
		c.Wait = roundUp(refusal.Wait)
	}
	if refusal.Client.IsValid() {
		c.Address = refusal.Client.String()
	}
	if refusal.Challenge != nil {
		c.Check = refusal.Challenge.markup()
		if refusal.Challenge.Delay > unnoticedDelay {
			c.Wait = roundUp(refusal.Challenge.Delay)
		}
	}
	switch {
	case !refusal.ServesScript:
	case refusal.Challenge != nil:
		c.Script = challengeScript
	default:
		c.Script = refusalScript
	}
	return c
}

func languageOf(r *http.Request) string {
	first, _, _ := strings.Cut(r.Header.Get("Accept-Language"), ",")
	tags, _, _ := language.ParseAcceptLanguage(first) // none if it is malformed
	if len(tags) == 0 {
		return ""
	}
	base, _ := tags[0].Base()
	return base.String()
}

func linkTo(contact string) string {
	if link, err := url.Parse(contact); err == nil && (link.Scheme == "https" || link.Scheme == "http") {
		return contact
	}
	if address, err := mail.ParseAddress(contact); err == nil {
		return "mailto:" + address.Address
	}
	return ""
}

// A wait is a Count of one Unit: second, minute, hour or day.
type wait struct {
	Count int
	Unit  string
}

// roundUp never names too short a wait, and keeps to the smaller unit while the larger would add much.
func roundUp(d time.Duration) *wait {
	in := func(unit time.Duration, name string) *wait { return &wait{int((d + unit - 1) / unit), name} }
	switch {
	case d <= 55*time.Second:
		return in(time.Second, "second")
	case d <= 59*time.Minute, d > time.Hour && d <= 119*time.Minute:
		return in(time.Minute, "minute")
	case d <= 2*duration.Day:
		return in(time.Hour, "hour")
	}
	return in(duration.Day, "day")
}

// String is in English.
func (w *wait) String() string {
	if w.Count == 1 {
		return "1 " + w.Unit
	}
	return strconv.Itoa(w.Count) + " " + w.Unit + "s"
}
