package bench

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

// modSecurity is as Debian installs it, but that it blocks. As in edgeban, it logs no request and reads no answer.
const modSecurity = `
	Include /etc/nginx/modsecurity.conf
	SecRuleEngine On
	SecAuditEngine Off
	SecAuditLog DIR/audit.log
	SecStatusEngine Off
	SecResponseBodyAccess Off
	Include /etc/modsecurity/crs/crs-setup.conf
	Include /usr/share/modsecurity-crs/rules/*.conf`

var browserHeaders = []string{
	"Host: shop.example", "User-Agent: " + agent, "Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
	"Accept-Language: en-US,en;q=0.5", "Cookie: session=8f14e45fceea167a5a36dedd4bea2543; theme=dark", "Referer: https://shop.example/products/17",
}

const anOrder = `{"customer":{"name":"Ann O'Neil","email":"ann@example.com"},"items":[{"sku":"K-100","n":2},{"sku":"T-7","n":1}],"note":"Leave it next door"}`

// BenchmarkWAF counts the nginx before edgeban too.
func BenchmarkWAF(b *testing.B) {
	network := lab.NewNetwork(b)
	edge, visitor := network.Host(edgeAddr), network.Host(visitorAddr)
	edge.Nginx(lab.Dir(b), lab.NginxOptions{HTTP: application})
	d := edge.Edgeban(lab.Files{"edgeban.conf": "[listen]\nproxy = 127.0.0.1:8429", "limit.conf": "[route default]\nwaf = block\nupstream = http://127.0.0.1:8000"})
	const passOn = `access_log off; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_set_header Host $host; proxy_set_header X-Real-IP $remote_addr;
		upstream next { server 127.0.0.1:%d; keepalive 64; } server { listen %d; %s location / { proxy_pass http://next; } }`
	front := edge.Nginx(lab.Dir(b), lab.NginxOptions{HTTP: fmt.Sprintf(passOn, 8429, 8001, "")})
	theirs := edge.Nginx(lab.Dir(b), lab.NginxOptions{
		Main: "load_module /usr/lib/nginx/modules/ngx_http_modsecurity_module.so;", ErrorLog: "DIR/error.log crit",
		HTTP: fmt.Sprintf(passOn, 8000, 8002, "modsecurity on; modsecurity_rules '"+modSecurity+"\n';"),
	})
	b.Logf("idle with the rules loaded: %.0f MB", d.Memory())
	letter := strings.Repeat("I ordered a blue kettle last week, and it has not arrived. Could you look into that? Thanks (really)! ", 40)
	for _, c := range []struct {
		name, path, contentType, body string
		refused                       bool
	}{
		{name: "search", path: "/search?q=blue+kettle&page=2"},
		{name: "login", path: "/login", contentType: "application/x-www-form-urlencoded", body: "username=ann%40example.com&password=correct+horse+9&next=%2Faccount"},
		{name: "json", path: "/orders", contentType: "application/json", body: anOrder},
		{name: "4k-text", path: "/letters", contentType: "application/json", body: `{"text":"` + letter + `"}`},
		{name: "attack", path: "/search?q=1%27+OR+%271%27=%271", refused: true},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := request{path: c.path, headers: browserHeaders, refused: c.refused}
			if c.body != "" {
				r.script = filepath.Join(lab.Dir(b), "post.lua")
				lab.Write(b, r.script, fmt.Sprintf("wrk.method = 'POST'; wrk.headers['Content-Type'] = %q; wrk.body = %q", c.contentType, c.body))
			}
			race(b, visitor, r, contestant{"edgeban", 8001, []*lab.Process{d.Process, front.Process}}, contestant{"modsecurity", 8002, []*lab.Process{theirs.Process}})
		})
	}
}
