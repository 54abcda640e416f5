package limiter

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/altcha-org/altcha-lib-go"
)

const browser = "Accept: text/html"

// describe answers with what an application checks a form by.
var describe = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s|%s|%s|%s|%s", r.Header.Get("Cookie"), r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Content-Type"), body)
})

func (r *rig) challenging(match Match, zones ...Zone) *rig {
	return r.routes(Route{Name: "login", Match: []Match{match}, Zones: zones, Handler: describe,
		Bots: &Bots{MissingHeaders: []string{"X-Human"}, Challenged: true}, Challenge: Challenge{Difficulty: 50}})
}

func attribute(t *testing.T, page reply, name string) string {
	t.Helper()
	found := regexp.MustCompile(" " + name + `="([^"]*)"`).FindStringSubmatch(page.Body.String())
	if found == nil {
		t.Fatalf("no %s in %d %s", name, page.Status, page.Body)
	}
	return html.UnescapeString(found[1])
}

// A keptForm is what a browser sends once it has solved a challenge's page.
type keptForm struct{ body, key, answer string }

func solvePage(t *testing.T, page reply) keptForm {
	t.Helper()
	var c altcha.Challenge
	must(t, json.Unmarshal([]byte(attribute(t, page, "data-puzzle")), &c))
	solution, err := altcha.SolveChallenge(c.Challenge, c.Salt, altcha.Algorithm(c.Algorithm), int(c.MaxNumber), 0, nil)
	must(t, err)
	answer, err := json.Marshal(altcha.Payload{Algorithm: c.Algorithm, Challenge: c.Challenge, Number: int64(solution.Number), Salt: c.Salt, Signature: c.Signature})
	must(t, err)
	key := regexp.MustCompile(`edgeban_form=\w+`).FindString(strings.Join(page.Header()["Set-Cookie"], " "))
	return keptForm{"edgeban_form=" + attribute(t, page, "value"), key, "edgeban_answer=" + base64.StdEncoding.EncodeToString(answer)}
}

func (f keptForm) send(r *rig, line string, headers ...string) reply {
	return r.send(line, f.body, append(headers, browser, form, "Origin: http://example.com", "Cookie: session=victim; "+f.key+"; "+f.answer)...)
}

func TestAFormComesBackFromAChallengeAsItWasSent(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.challenging("POST /login")
		const body, kind = "--b\r\npassword=s3cret\xff\r\n--b--", "multipart/form-data; boundary=b"
		page := r.send("POST /login?next=1", body, browser, "Content-Type: "+kind, "Origin: https://evil.example", "Sec-Fetch-Site: cross-site")
		equal(t, "the page", fmt.Sprint(page.Status, page.Header().Get("Cache-Control"), strings.Contains(page.Body.String(), "s3cret")), "403no-storefalse")
		kept := solvePage(t, page)

		done := kept.send(r, "POST /login?next=1", "Sec-Fetch-Site: same-origin")
		equal(t, "a form from another site still looks so", done.Body.String(), "|https://evil.example|cross-site|"+kind+"|"+body)
		equal(t, "the key soon ends", strings.Contains(strings.Join(done.Header()["Set-Cookie"], " "), kept.key+"; Path=/; Max-Age=15"), true)
		equal(t, "a second time", kept.send(r, "POST /login?next=1").Status, 403)
	})
}

func TestAKeptFormOpensOnlyInItsBrowserAtItsAddressAndInTime(t *testing.T) {
	r := newRig(t, nil).challenging("POST /login/*")
	keep := func() keptForm { return solvePage(t, r.send("POST /login/a", "password=s3cret", browser, form)) }
	kept, other := keep(), keep()
	expires := func(what string, a reply) {
		t.Helper()
		equal(t, what, fmt.Sprint(a.Status, " ", r.last.Code, " ", r.last.Earned), "400 FORM_EXPIRED false")
	}
	expires("without the cookie", keptForm{kept.body, "", kept.answer}.send(r, "POST /login/a"))
	expires("in another browser", keptForm{kept.body, other.key, kept.answer}.send(r, "POST /login/a"))
	expires("cut short", keptForm{kept.body[:20], kept.key, kept.answer}.send(r, "POST /login/a"))
	expires("at another path", kept.send(r, "POST /login/b"))
	expires("on another host", kept.send(r, "POST /login/a", "Host: other.example"))
	expires("from another site", kept.send(r, "POST /login/a", "Sec-Fetch-Site: same-site"))

	moved := kept.send(r, "POST /login/a", "From: 203.0.113.7")
	equal(t, "from another address, it is asked again", strings.Contains(moved.Body.String(), " data-again"), true)
	equal(t, "and goes through", solvePage(t, moved).send(r, "POST /login/a", "From: 203.0.113.7").Status, 200)
	equal(t, "after a redirect that adds a slash", other.send(r, "POST /login/a/").Status, 200)
	r.pass(11 * time.Minute)
	expires("too late", kept.send(r, "POST /login/a"))
}

func TestAKeptFormFindsTheRouteThatItsMethodFieldNames(t *testing.T) {
	r := newRig(t, nil).challenging("PATCH /password")
	kept := solvePage(t, r.send("POST /password", "_method=patch", browser, form))
	kept.send(r, "POST /password")
	equal(t, "the route", fmt.Sprint(r.last.Route, " ", r.last.Status), "login 200")
}

func TestAChallengesPageWaitsUntilTheZoneAllowsItsForm(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.challenging("POST /login", Zone{Name: "slow", Key: "ip", Rate: Rate{5, time.Minute}})
		page := r.send("POST /login", "a=b", browser, form)
		equal(t, "the page says so", strings.Contains(page.Body.String(), "This takes 12 seconds"), true)
		equal(t, "milliseconds", attribute(t, page, "data-delay"), "12000")
		r.pass(12 * time.Second)
		equal(t, "the form", solvePage(t, page).send(r, "POST /login").Status, 200)
	})
}

func TestNoChallengeIsSetWhoseAnswerAZoneWouldRefuse(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.challenging("POST /login", Zone{Name: "account", Key: "field:user", Rate: hourly})
		equal(t, "a person", r.send("POST /login", "user=sam", form, "X-Human: yes").Status, 200)
		page := r.send("POST /login", "user=sam", browser, form)
		equal(t, "a suspect", fmt.Sprint(page.Status, strings.Contains(page.Body.String(), "try again in 1 hour"), r.last.Earned), "429 true false")
	})
}

func TestTheScriptIsServedOnAnyPathAndKeptByNoSharedCache(t *testing.T) {
	r := newRig(t, nil).zones(Zone{Name: "a", Key: "ip", Rate: hourly})
	for _, target := range []string{"/login?edgeban-script", "/index.php?r=login&edgeban-script=1"} {
		script := r.send("GET "+target, "")
		equal(t, target, strings.Contains(script.Body.String(), "window.edgeban") && strings.HasPrefix(script.Header().Get("Cache-Control"), "private"), true)
	}
	equal(t, "a mention of it", r.send("GET /?q=edgeban-script", "the page").Body.String(), "the page")
}

func TestOnlyListedOriginsMayReadARefusal(t *testing.T) {
	r := newRig(t, nil).routes(
		Route{Name: "listed", Match: []Match{"POST /login"}, Origins: []string{"https://app.example"}, Zones: []Zone{{Name: "a", Key: "ip", Rate: hourly}}},
		Route{Name: "open", Match: []Match{"POST /open"}, Origins: []string{"*"}},
	)
	allowed := func(a reply) string {
		return fmt.Sprint(a.Status, " ", a.Header().Get("Access-Control-Allow-Origin"), " ", a.Header().Get("Access-Control-Allow-Credentials"))
	}
	const app, evil, asksToPost = "Origin: https://app.example", "Origin: https://evil.example", "Access-Control-Request-Method: POST"
	equal(t, "the application's answer", allowed(r.send("POST /login", "", app)), "200  ")
	equal(t, "a refusal", allowed(r.send("POST /login", "", app)), "429 https://app.example true")
	equal(t, "a refusal to another", allowed(r.send("POST /login", "", evil)), "429  ")
	equal(t, "a preflight", allowed(r.send("OPTIONS /login", "", app, asksToPost)), "204 https://app.example true")
	equal(t, "another's preflight", allowed(r.send("OPTIONS /login", "", evil, asksToPost)), "200  ")
	equal(t, "a preflight for another method", allowed(r.send("OPTIONS /login", "", app, "Access-Control-Request-Method: DELETE")), "200  ")
	equal(t, "anyone's, without cookies", allowed(r.send("OPTIONS /open", "", evil, asksToPost)), "204 * ")
	for _, origin := range []string{"app.example", "https://app.example/login", "https://*.example", "null", "https://App.example"} {
		equal(t, origin+" is refused", Validate([]Route{{Name: "a", Origins: []string{origin}}}) != nil, true)
	}
}
