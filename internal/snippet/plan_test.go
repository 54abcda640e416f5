package snippet_test

import (
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/snippet"
	"github.com/edgeban/edgeban/internal/survey"
)

func server(directives, pass string) string {
	return "server { " + directives + " location / { " + pass + "; } }\n"
}

func TestNoPrintedRouteLeadsToAnotherServersApplication(t *testing.T) {
	const shop, blog = "proxy_pass http://127.0.0.1:1", "proxy_pass http://127.0.0.1:2"
	shorten := strings.NewReplacer("match = ", "", "/login/* /login.*", "/", "upstream = http://127.0.0.1:", "", "  ", "")
	for name, c := range map[string]struct{ http, routes, skipped string }{
		"one application": {server("server_name a.example;", shop) + server("server_name b.example;", shop), "[route login] / 1", ""},
		"a default server": {server("server_name a.example;", shop) + server("listen 80 default_server; server_name .b.example;", blog),
			"[route login_1] a.example/ 1 [route login_2] b.example/ *.b.example/ / 2", ""},
		"two that take any name": {server("server_name a.example;", shop) + server("server_name ~^b;", blog), "[route login] a.example/ 1", "has no name by which"},
		"one name on two ports":  {server("server_name a.example;", shop) + server("listen 81; server_name a.example;", blog), "[route login] a.example/ 1", "has no name by which"},
		"one application behind exact locations": {"server { server_name a.example; location = /login { " + shop + "; } }" + server("server_name b.example;", shop),
			"[route login_1] a.example/ / 1 [route login_2] b.example/ 1", ""},
		"guarded already":         {server("", "proxy_pass http://edgeban_proxy"), "", "already sends /login through the proxy"},
		"a variable":              {server("set $app 127.0.0.1:1;", "proxy_pass http://$app"), "", "has a variable"},
		"try_files in the server": {"server { try_files $uri @app; location @app { " + shop + "; } }", "", "move it into location /"},
		"FastCGI":                 {server("", "fastcgi_pass unix:/a"), "", "speaks only HTTP"},
		"another path":            {server("", shop+"/app/"), "", "changes the path"},
		"several upstreams":       {"upstream u { server a:1; server b:1; }" + server("", "proxy_pass http://u"), "", "several upstreams"},
	} {
		s, err := survey.Read("# configuration file /etc/nginx/nginx.conf:\nhttp {\n" + c.http + "}\n")
		if err != nil {
			t.Fatal(err)
		}
		plan := snippet.PlanRoute(s, "/login")
		routes := shorten.Replace(strings.Join(plan.Routes, "\n"))
		skipped := strings.Join(plan.Skipped, "")
		if strings.ReplaceAll(routes, "\n", " ") != c.routes || !strings.Contains(skipped, c.skipped) || c.skipped == "" && skipped != "" {
			t.Errorf("%s: got %q, and skipped %q", name, routes, skipped)
		}
	}
}
