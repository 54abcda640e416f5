package pathmatch_test

import (
	"strings"
	"testing"

	"github.com/edgeban/edgeban/limiter/pathmatch"
)

func TestPatterns(t *testing.T) {
	for _, c := range []struct{ pattern, fit, misfit string }{
		{"/login", `/login //login /./login /%6cogin /x%2f..%2flogin /LOGIN /login/ /login;x /login?a=/b /../login /x/..;/login \login http://a.example/login`,
			"/logins /x/login /login/x /%256cogin /x?/../login /"},
		{"/api/*", "/api /api/ /api/a/b /API//a", "/apis /x/api/a /api/../b"},
		{"/api/*/session", "/api/v1/session", "/api/session /api/a/b/session /api/v1/sessions"},
		{"/*.php", "/a.php /a.php.php", "/a/b.php /a.phps"},
		{"/*", "/ /a/b *", ""},
	} {
		pattern, err := pathmatch.Compile(c.pattern)
		if err != nil {
			t.Fatal(err)
		}
		for want, targets := range map[bool]string{true: c.fit, false: c.misfit} {
			for target := range strings.FieldsSeq(targets) {
				if path := pathmatch.AppendNormal(nil, []byte(target)); pattern.Match(path) != want {
					t.Errorf("%s against %s (%s): want %v", c.pattern, target, path, want)
				}
			}
		}
	}
}

func FuzzAQueryCannotChangeAPath(f *testing.F) {
	f.Add("/a/%2e%2e//Login;x/.", "/../b%")
	f.Fuzz(func(t *testing.T, path, query string) {
		path = "/" + path
		plain := string(pathmatch.AppendNormal(nil, []byte(path)))
		if queried := string(pathmatch.AppendNormal(nil, []byte(path+"?"+query))); queried != plain || strings.Contains(plain, "//") || strings.Contains(plain, "/../") {
			t.Fatalf("%q is %q, and with a query %q", path, plain, queried)
		}
	})
}

// A second slash in front changes nothing, and sends a path the long way.
func TestTheShortWayGivesTheSamePath(t *testing.T) {
	const alphabet = "a/.?-#A"
	targets := []string{"/"}
	for i := 0; len(targets[i]) < 7; i++ {
		for _, c := range alphabet {
			targets = append(targets, targets[i]+string(c))
		}
	}
	for _, target := range targets {
		if got, want := pathmatch.AppendNormal(nil, []byte(target)), pathmatch.AppendNormal(nil, []byte("/"+target)); string(got) != string(want) {
			t.Fatalf("%q gives %q, not %q", target, got, want)
		}
	}
}
