package test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/altcha-org/altcha-lib-go"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

const challengedLogin = "[route login]\nmatch = POST /login\nchallenge_after = 3\nchallenge_key = field:username\nchallenge_difficulty = 2000\n"

// solve returns the header that answers the challenge in a reply.
func solve(t *testing.T, reply lab.Reply) string {
	t.Helper()
	contains(t, reply.Body, `"code":"CHALLENGE_REQUIRED"`, `"how":"Find the number`)
	header, err := lab.Solve(reply)
	lab.Must(t, err)
	return header
}

// misnumbered returns an answer that is right but for its number.
func misnumbered(t *testing.T, header string) string {
	t.Helper()
	name, value, _ := strings.Cut(header, ": ")
	var answer altcha.Payload
	lab.Must(t, json.NewDecoder(base64.NewDecoder(base64.StdEncoding, strings.NewReader(value))).Decode(&answer))
	answer.Number++
	text, err := json.Marshal(answer)
	lab.Must(t, err)
	return name + ": " + base64.StdEncoding.EncodeToString(text)
}

func (f fleet) login(from *lab.Client, host int, password string, headers ...string) lab.Reply {
	return from.Send(http.MethodPost, f.url(host, "/login"), "username=sam&password="+password, append(headers, formType)...)
}

func TestAStrangersFailuresChallengeTheOwnerButDoNotLockHerOut(t *testing.T) {
	network, redis, hosts := newProxies(t, lab.LoginApp, proxying(challengedLogin))
	stranger := network.Client(abuserAddr)
	owner := network.Client(bystanderAddr)
	for i, want := range []int{401, 401, 401, 403, 403} {
		equal(t, "a guess", hosts.login(stranger, i, "guess").Status, want)
	}
	paid := solve(t, hosts.login(stranger, 0, "guess"))
	contains(t, hosts.login(owner, 0, "right", paid).Body, "wrong or has expired")
	contains(t, hosts.login(stranger, 0, "guess", misnumbered(t, paid)).Body, "wrong or has expired")
	equal(t, "a guess that was paid for", hosts.login(stranger, 1, "guess", paid).Status, 401)
	contains(t, hosts.login(stranger, 0, "guess", paid).Body, "has been used")

	answer := solve(t, hosts.login(owner, 1, "right"))
	equal(t, "the owner", hosts.login(owner, 0, "right", answer).Body, "ok")
	for i := range 3 {
		equal(t, "her success cleared the count", hosts.login(stranger, i, "guess").Status, 401)
	}
	paid = solve(t, hosts.login(stranger, 0, "guess"))
	redis.Kill()
	equal(t, "while no replay can be ruled out", hosts.login(stranger, 0, "guess", paid).Status, 503)
}

func TestProvidersAreAskedThroughSiteverify(t *testing.T) {
	limits := "bot_user_agent = ^python\nbot_missing_headers = Accept-Language\nbot_challenge = true\n" +
		"challenge_site_key = site-1\nchallenge_secret_file = DIR/etc/captcha.key\nchallenge_verify_url = http://127.0.0.1:8001\n"
	providers := map[string]string{"turnstile": "cf-turnstile", "hcaptcha": "h-captcha", "recaptcha": "g-recaptcha"}
	for name := range providers {
		limits += fmt.Sprintf("[route %s]\nmatch = /%[1]s\nchallenge = %[1]s\n", name)
	}
	files := proxying(limits + "[zone bots]\nrate = 1r/h\n[route tight]\nmatch = /tight\nbot_challenge = false\nbot_zones = bots")
	files["captcha.key"] = "s3cret"
	network, _, hosts := newProxies(t, lab.LoginApp, files)
	for _, d := range hosts {
		d.Host.Serve("127.0.0.1:8001", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.PostFormValue("response") == "break" {
				w.WriteHeader(http.StatusBadGateway)
			}
			fmt.Fprintf(w, `{"success": %v}`, r.PostFormValue("secret") == "s3cret" && r.PostFormValue("remoteip") == bystanderAddr && r.PostFormValue("response") != "wrong")
		}))
	}
	visitor := network.Client(bystanderAddr)
	human := "Accept-Language: en"
	for name, class := range providers {
		equal(t, "a person", hosts.statuses(visitor, 1, "/"+name, human), "200")
		contains(t, visitor.Get(hosts.url(0, "/"+name), "Accept: text/html").Body, `class="`+class+`" data-sitekey="site-1"`)
		contains(t, visitor.Get(hosts.url(0, "/"+name), human, "User-Agent: Python/3").Body, `"siteKey":"site-1"`)
		equal(t, "wrong and broken", hosts.statuses(visitor, 1, "/"+name, "X-Challenge-Response: wrong")+hosts.statuses(visitor, 1, "/"+name, "X-Challenge-Response: break"), "403503")
		passed := visitor.Get(hosts.url(0, "/"+name), "X-Challenge-Response: token-"+name)
		equal(t, "right, and again", passed.Body+hosts.statuses(visitor, 1, "/"+name, "X-Challenge-Response: token-"+name), "ok403")
		cookie := "Cookie: " + strings.Split(passed.Header.Get("Set-Cookie"), ";")[0]
		equal(t, "with its pass", hosts.statuses(visitor, 2, "/"+name, cookie), "200 200")
		equal(t, "another with that pass", hosts.statuses(hosts[1].Host.From(""), 1, "/"+name, cookie), "403")
	}
	equal(t, "bots and people", hosts.statuses(visitor, 2, "/tight")+" "+hosts.statuses(visitor, 2, "/tight", human), "200 429 200 200")
	equal(t, "the secret shows", strings.Contains(hosts[0].AwaitProblem(health.Verifier)+hosts[0].Output(), "s3cret"), false)
}
