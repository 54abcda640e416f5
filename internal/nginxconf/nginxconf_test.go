package nginxconf_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/nginxconf"
)

func parse(t *testing.T, http string) *nginxconf.Config {
	t.Helper()
	c, err := nginxconf.Parse("# configuration file /etc/nginx/nginx.conf:\nhttp {\n" + http + "\n}\n")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAPathGoesToTheLocationThatNginxWouldChoose(t *testing.T) {
	server := parse(t, `server {
		location / { } location =/a { } location /a { } location ^~ /static/ { } location @app { }
		location /api/ { location ~ /v1\.php$ { } }
		location ~* \.PHP$ { } location ~ ^/(?!keep)old { }
	}`).HTTP.Setting("server")
	for path, want := range map[string]string{
		"/": "/", "/a": "=/a", "/ab": "/a", "/a.php": `~* \.PHP$`, "/static/a.php": "^~ /static/", "@app": "@app",
		"/api/v1.php": `~ /v1\.php$`, "/api/v2.php": `~* \.PHP$`, "/api/v1": "/api/", "/old": "~ ^/(?!keep)old",
	} {
		if got := strings.Join(server.Locate(path, nil).Args, " "); got != want {
			t.Errorf("%s goes to %s", path, got)
		}
	}
}

func TestVariablesAreFollowedThroughMapGeoAndSet(t *testing.T) {
	c := parse(t, `geo $office { default 0; 10.0.0.0/8 1; }
		map $office $key { 0 $binary_remote_addr; 1 ""; }
		map $status $loud { ~^[23] 0; default 1; }
		map $a $b { default $a; } map $b $a { default $b; }
		server { set $who $host; location / { if ($http_x) { set $who x; } } }`)
	site := c.HTTP.Setting("server").Setting("location")
	for text, want := range map[string]string{
		"$KEY": "[ ${binary_remote_addr}]", "${loud}x": "[1x]", "$who": "[${host} x]", "$scheme": "[${scheme}]",
	} {
		if got := fmt.Sprint(c.Evaluate(text, nginxconf.Request{Site: site, Status: 429}).Values); got != want {
			t.Errorf("%s comes to %s", text, got)
		}
	}
	if got := c.Evaluate("$a", nginxconf.Request{Site: site}).Values; !slices.Contains(got, nginxconf.Unknown) {
		t.Errorf("a circle comes to %s", got)
	}
}

func FuzzAQuotedArgumentReadsAsItWas(f *testing.F) {
	for _, seed := range []string{"", `a b`, `^/a\.b{2}$`, `\`, `\"`, `'`, "a\nb", `\n`, "#", "${a}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		if strings.ToValidUTF8(arg, "") != arg {
			return
		}
		if got := parse(t, "a "+nginxconf.Quote(arg)+";").HTTP.Setting("a").Args; len(got) != 1 || got[0] != arg {
			t.Fatalf("%q is written as %s, and read as %q", arg, nginxconf.Quote(arg), got)
		}
	})
}
