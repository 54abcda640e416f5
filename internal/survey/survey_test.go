package survey

import (
	"reflect"
	"strings"
	"testing"
)

func FuzzACommentChangesNothingInADump(f *testing.F) {
	f.Add("# configuration file /etc/nginx/nginx.conf:\nhttp { log_format a '$remote_addr \\' $status'; access_log /a a; include b/*; set_real_ip_from 10.0.0.0/8;\n" +
		"server { access_by_lua_block { x = '}' -- }\n } location / { limit_req zone=a; } } }\n# configuration file /etc/nginx/b/c:\ninclude b/c;")
	f.Fuzz(func(t *testing.T, dump string) {
		plain, err := Read(dump)
		if err != nil || strings.HasSuffix(dump, `\`) {
			return
		}
		if commented, err := Read(dump + "\n# access_log /b; } '\n"); err != nil || !reflect.DeepEqual(commented.AccessLogs, plain.AccessLogs) {
			t.Fatalf("%+v, but with a comment %+v (%v)", plain, commented, err)
		}
	})
}

func TestALimitOrAHeaderIsJudgedByItsValues(t *testing.T) {
	const unlimited, hiddenProxy = "nginx limits nothing", "a proxy seems to stand in front"
	for _, c := range []struct{ http, location, want string }{
		{`map $uri $key { default ""; }`, "", unlimited},
		{`map $uri $key { default $binary_remote_addr; }`, "", ""},
		{`map $uri $key { default $remote_addr; } map $http_x_forwarded_for $chain { "" $remote_addr; default "$http_x_forwarded_for, $remote_addr"; }`, "proxy_set_header X-Forwarded-For $chain;", ""},
		{`map $uri $key { default $remote_addr; }`, "proxy_set_header X-Real-IP $http_x_forwarded_for;", hiddenProxy},
	} {
		s, err := Read("# configuration file /etc/nginx/nginx.conf:\nhttp { " + c.http + " limit_req_zone $key zone=z:1m rate=1r/s; limit_req_status 429;\n" +
			"server { listen 80; location / { limit_req zone=z; proxy_pass http://127.0.0.1:8000; " + c.location + " } } }")
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		for _, warning := range s.Advice.Warnings() {
			got += warning.Problem
		}
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s %s: got %s", c.http, c.location, got)
		}
	}
}
