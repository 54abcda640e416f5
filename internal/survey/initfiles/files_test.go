package initfiles

import (
	"fmt"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/survey"
)

func read(t *testing.T, http, main string) *survey.Survey {
	t.Helper()
	s, err := survey.Read("# configuration file /etc/nginx/nginx.conf:\n" + main + "\nhttp {\n" + http + "\n}\n")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAZoneIsSharedUnlessEveryKeyHoldsTheAddress(t *testing.T) {
	const maps = `geo $office { default 0; 10.0.0.0/8 1; } map $office $unless_office { 0 $binary_remote_addr; 1 ""; }
		map $http_x_key $key_or_address { "" $binary_remote_addr; default $http_x_key; }
		map $request_method $posts { POST $binary_remote_addr; }`
	for key, shared := range map[string]bool{
		"$binary_remote_addr": false, "$remote_addr$uri": false, "$unless_office": false, "$posts": false,
		"$server_name": true, "all": true, "$http_x_forwarded_for": true, "$key_or_address": true, "$realip_remote_addr": true, "$set_by_lua": true,
	} {
		s := read(t, maps+"limit_req_zone "+key+" zone=z:1m rate=1r/s; server { limit_req zone=z; }", "")
		if got := s.Zone("z").Shared; got != shared {
			t.Errorf("a zone on %s is shared: %v", key, got)
		}
	}
}

func TestAGlobTakesInTheNextSiteAndNoOtherLog(t *testing.T) {
	for logs, want := range map[string]string{
		"/l/a.access.log /l/b.access.log":                         "/l/*.access.log",
		"/l/access-a.log /l/access-b.log":                         "/l/access-*.log",
		"/l/a.example_access.log":                                 "/l/*_access.log",
		"/l/nginx/a/access.log /l/nginx/b/access.log":             "/l/nginx/*/access.log",
		"/l/error/a.log /l/error/b.log":                           "/l/error/a.log /l/error/b.log",
		"/home/a/access.log /home/b/access.log":                   "/home/a/access.log /home/b/access.log",
		"/l/access.log":                                           "/l/access.log",
		"/var/log/nginx/a.example.log /var/log/nginx/b.other.log": "/var/log/nginx/*.example.log /var/log/nginx/*.other.log",
	} {
		var http string
		for i, log := range strings.Fields(logs) {
			http += fmt.Sprintf("server { server_name %c.example; access_log %s; }", 'a'+i, log)
		}
		var got []string
		for _, pattern := range read(t, http, "error_log /l/error/all.log;").AccessLogs {
			got = append(got, pattern.Path)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %s", logs, got)
		}
	}
}

func TestPortsAreThoseThatClientsConnectTo(t *testing.T) {
	s := read(t, `server { listen [::]:8443 ssl; listen 192.0.2.1:81; } server { listen 127.0.0.1:82; listen unix:/a; } server { listen 127.0.0.1:83 proxy_protocol; }`,
		`stream { server { listen 4443; proxy_pass 127.0.0.1:83; } server { listen 5432; proxy_pass 10.0.0.1:5432; } }`)
	if got := fmt.Sprint(s.Ports()); got != "[81 4443 8443]" {
		t.Errorf("got %s", got)
	}
}

func TestWhatLetsAClientFrameAnotherIsWarnedOf(t *testing.T) {
	for http, want := range map[string]string{
		"set_real_ip_from ::/0; server { }": "lets any client name any address",
		"server { location / { proxy_pass http://localhost:81; } } server { listen 127.0.0.1:81; set_real_ip_from 127.0.0.1; }": "passes a client's own X-Real-IP",
		"error_log /l/a.log; access_log /l/a.log; server { }":                                                                   "both access log and error log",
		"server { listen 443 proxy_protocol; }":                                                                                 "logs and limits the proxy's address",
	} {
		if got := fmt.Sprintf("%#v", read(t, http, "").Advice.Warnings()); !strings.Contains(got, want) {
			t.Errorf("%s: got %s", http, got)
		}
	}
}
