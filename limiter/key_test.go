package limiter

import (
	"fmt"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/guard"
)

const multipartType = "Content-Type: multipart/form-data; boundary=b"

func multipartBody(parts ...string) string {
	return "--b\r\nContent-Disposition: form-data; " + strings.Join(parts, "\r\n--b\r\nContent-Disposition: form-data; ") + "\r\n--b--\r\n"
}

func TestNoSpellingOfAnAccountGetsAFreshBucket(t *testing.T) {
	r := newRig(t, nil).zones(Zone{Name: "z", Key: "field:user", Rate: hourly})
	equal(t, "the body goes on", r.send("POST /", "user=sam&password=100%", form).Body.String(), "user=sam&password=100%")
	for _, c := range []struct {
		want         int
		target, body string
		headers      []string
	}{
		{429, "/", "user=+SAM%20", []string{form}},
		{429, "/", "%55ser=%C5%BFam", []string{form + "; charset=UTF-8"}},
		{429, "/", "user=sam&user=Sam", []string{form}},
		{429, "/?user=sam", "", nil},
		{429, "/", `{"\u0075ser": "ｓａｍ\u200b", "other": {"user": "x"}}`, []string{jsonType}},
		{429, "/", "\uFEFF" + `{"USER": "sam"}`, []string{"Content-Type: application/vnd.api+json"}},
		{429, "/", `{"user":"sam"}`, []string{form}},
		{429, "/", multipartBody("name=a; filename=a\r\n\r\nuser=x", "name=user\r\n\r\nsam"), []string{multipartType}},
		{400, "/", "user=x&user=sam", []string{form}},
		{400, "/", "user=x&user[]=sam", []string{form}},
		{400, "/", "user=x&a=1;user=sam", []string{form}},
		{400, "/", "user=%zz", []string{form}},
		{400, "/?user=sam", "user=x", []string{form}},
		{400, "/", `{"user":"x","User":"sam"}`, []string{jsonType}},
		{400, "/", `{"user":["sam"]}`, []string{jsonType}},
		{400, "/", `[{"user":"sam"}]`, []string{jsonType}},
		{400, "/", `{"user":"x"}{"user":"sam"}`, []string{jsonType}},
		{400, "/", `{"user":"sam","a":"&user=x&"}`, []string{form}},
		{400, "/", "user=x", []string{form, jsonType}},
		{400, "/", multipartBody("name=user\r\n\r\nx", "name=user\r\n\r\nsam"), []string{multipartType}},
		{400, "/", multipartBody("name=user; name*=UTF-8''a\r\n\r\nsam"), []string{multipartType}},
		{400, "/", "--b\r\nContent-Disposition: form-data; name=user\r\n\r\nsam", []string{multipartType}},
		{413, "/", "user=x&pad=" + strings.Repeat("a", guard.MaxBody), []string{form}},
		{415, "/", "user=x", []string{form, "Content-Encoding: gzip"}},
		{415, "/", "user=x", []string{form + "; charset=utf-16"}},
		{415, "/", "<user>x</user>", []string{"Content-Type: text/xml"}},
		{415, "/", multipartBody("name=user\r\nContent-Transfer-Encoding: base64\r\n\r\nc2Ft"), []string{multipartType}},
		{429, "/", "user=sam&%zz=1", []string{form}},
		{200, "/", `{"user":"samuel"}`, []string{jsonType}},
	} {
		equal(t, fmt.Sprintf("%s %.80q %s", c.target, c.body, c.headers), r.send("POST "+c.target, c.body, c.headers...).Status, c.want)
	}
}

func TestOtherKeys(t *testing.T) {
	for key, requests := range map[Key][][]string{
		"field:to.phone:digits": {{"200", "/", `{"to":{"phone":"+1 (555) 010-0100"}}`, jsonType}, {"429", "/", "to[phone]=001555٠١٠0100", form}, {"429", "/", `{"to":{"phone":15550100100}}`, jsonType}, {"400", "/", "to.phone=15550100100x1", form}},
		"Header:x-team":         {{"200", "/", "", "X-Team: a"}, {"429", "/", "", "X_team: a"}, {"400", "/", "", "X-Team: b", "X_team: a"}},
		"cookie:id":             {{"200", "/", "", "Cookie: x=1; id=a"}, {"429", "/", "", `Cookie: id="%61"`}, {"400", "/", "", "Cookie: id=b", "Cookie: id=a"}},
		"ip + query:q":          {{"200", "/?q=a", "", "From: [2001:db8::1]"}, {"429", "/?q=%61", "", "From: [2001:db8::2]"}, {"200", "/?q=a", "", "From: [2001:db8:1::1]"}},
	} {
		r := newRig(t, nil).zones(Zone{Name: "z", Key: key, Rate: hourly})
		for _, c := range requests {
			equal(t, fmt.Sprint(key, c), fmt.Sprint(r.send("POST "+c[1], c[2], c[3:]...).Status), c[0])
		}
	}
}

func TestNoSpellingOfARequestGetsRoundItsRoute(t *testing.T) {
	limited := []Zone{{Name: "z", Key: "global", Rate: Rate{1000, hourly.Per}, Burst: 1000}}
	r := newRig(t, nil).routes(
		Route{Name: "default"}, Route{Name: "api", Match: []Match{"/api/*"}, Zones: limited}, Route{Name: "health", Match: []Match{"/api/health /health"}},
		Route{Name: "login", Match: []Match{"post /login"}, Zones: limited}, Route{Name: "form", Match: []Match{"GET /login"}},
		Route{Name: "shop", Match: []Match{"GET, PUT Shop.example/cart"}, Zones: limited},
	)
	for want, requests := range map[string][]string{
		"login": {
			"POST /login", "post /login?x", "POST //login", "POST /./login", "POST /%6cogin", "POST /x%2f..%2flogin", "POST /LOGIN/", "POST /login;x",
			"POST /a%2fb/../login", "POST /login//..", "POST /login%20",
			"POST http://other.example/login", "GET /login|X-HTTP-Method-Override: POST", "POST /login|X-HTTP-Method-Override: GET", "GET /login?%5fmethod=post",
		},
		"api":     {"GET /api", "GET /api/healthy", "GET /api/..%2fhealth", "GET /api/x/..;/health"},
		"shop":    {"GET /cart|Host: SHOP.example.:8443", "HEAD /cart|Host: shop.example"},
		"health":  {"GET /api/health"},
		"default": {"GET /cart", "POST /login-help"},
		"400":     {"POST /api/../login"},
	} {
		for _, request := range requests {
			parts := strings.Split(request, "|")
			if status := r.send(parts[0], "", parts[1:]...).Status; status != 200 {
				r.last.Route = fmt.Sprint(status)
			}
			equal(t, request, r.last.Route, want)
		}
	}
}

func TestAnOverriddenMethodMeetsTheLimitsOfBothReadings(t *testing.T) {
	r := newRig(t, nil).routes(
		Route{Name: "default", Zones: []Zone{{Name: "strict", Key: "ip", Rate: hourly}}},
		Route{Name: "reads", Match: []Match{"GET /*"}, Zones: []Zone{{Name: "loose", Key: "ip", Rate: hourly, Burst: 100}}},
		Route{Name: "password", Match: []Match{"PUT /password"}, Zones: []Zone{{Name: "password", Key: "ip", Rate: hourly, Burst: 100}}},
	)
	equal(t, "statuses", fmt.Sprint(r.send("POST /x?_method=GET", "").Status, r.send("POST /x?_method=GET", "").Status), "200 429")
	for _, body := range []string{"a=1&_method=put", ".method=PUT", "_method=PUT&pad=" + strings.Repeat("a", guard.MaxBody)} {
		r.send("POST /password", body, form)
		equal(t, body[:10], r.last.Route, "password")
	}
}

func TestMalformedRequestsCostTheirAddressButNoSharedKey(t *testing.T) {
	r := newRig(t, nil).zones(Zone{Name: "user", Key: "field:user", Rate: hourly}, Zone{Name: "ip", Key: "ip", Rate: hourly})
	equal(t, "statuses", fmt.Sprint(r.send("POST /", "{", jsonType).Status, r.send("POST /", "{", jsonType).Status, r.get("From: 203.0.113.1").Status), "400 429 200")
}

func TestMatchesAndKeysThatWouldGuardNothingAreRefused(t *testing.T) {
	for _, m := range []Match{"ANY /login", "PSOT /login", "POST api/login", "/users/:id/login", "/u/{id}", "POST", "https://shop.example/login", "/login?a=1"} {
		equal(t, string(m), m.Validate() != nil, true)
	}
	for _, k := range []Key{"", "field:phone:digit", "ip,global", "header"} {
		equal(t, string(k), k.Validate() != nil, true)
	}
}
