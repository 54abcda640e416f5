// Package drill plays traffic of known guilt at three hosts behind a load balancer, with the shipped
// jails, limits and snippets.
package drill

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	balancerAddr, balancerAddr6 = "198.51.100.1", "2001:db8::1"
	siteURL, siteURL6           = "http://" + balancerAddr, "http://[" + balancerAddr6 + "]"
	operatorAddr                = "198.51.100.60"
)

type site struct {
	network *lab.Network
	edges   []*lab.Daemon
	// The balancer makes the health checks, and the others hold every client's address.
	balancer, internet, internet6 *lab.Host

	mu     sync.Mutex
	alerts map[string]bool
}

var loginShop = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, "/missing") {
		w.WriteHeader(http.StatusNotFound)
	} else {
		lab.LoginApp(w, r)
	}
})

func newSite(t *testing.T, application http.Handler, files lab.Files) *site {
	network := lab.NewNetwork(t)
	s := &site{network: network, balancer: network.Host(balancerAddr, balancerAddr6), internet: network.Host("198.51.100.70"), internet6: network.Host("2001:db8::70"), alerts: map[string]bool{}}
	redis := network.Host("198.51.100.50").Redis("6379")
	network.Host(operatorAddr).Serve(":80", http.HandlerFunc(s.takeAlert))
	served := lab.ShippedSite(t, "../../systemd/nginx", balancerAddr, "location / { proxy_pass http://127.0.0.1:8000; } location /static/ { }")
	limitReq := regexp.MustCompile("(?s)```nginx\n(.*?)```").FindStringSubmatch(lab.Read(t, "../../README.md"))[1]
	reachable, servers := []*lab.Host{s.balancer}, ""
	for i := range 3 {
		host := network.Host(fmt.Sprint("192.0.2.", i+1))
		host.Serve("127.0.0.1:8000", application)
		d := host.Install(redis.Settings())
		d.Configure(lab.Files{
			"limit.d/auth.conf": lab.Read(t, "../../systemd/limit.d/auth.conf"),
			"edgeban.conf":      "[listen]\ngate = 127.0.0.1:8430\nproxy = 127.0.0.1:8429\n[clients]\ntrusted_proxies = " + balancerAddr + "\n[alerts]\nwebhook_url = http://" + operatorAddr,
		})
		d.Configure(files)
		host.Nginx(d.Dir, lab.NginxOptions{HTTP: limitReq + served})
		s.edges = append(s.edges, d.Start().AwaitConnected())
		reachable = append(reachable, host)
		servers = servers + "server " + host.Addr + ";"
	}
	s.balancer.Nginx(lab.Dir(t), lab.NginxOptions{HTTP: `access_log off; upstream edges { ` + servers + ` keepalive 64; }
		server { listen 80; listen [::]:80; location / { proxy_pass http://edges; proxy_http_version 1.1; proxy_set_header Connection "";
			proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; } }`})
	s.internet.Claim("198.18.0.0/15", reachable...)
	s.internet6.Claim("2001:db8:1::/48", s.balancer)
	return s
}

func (s *site) takeAlert(_ http.ResponseWriter, r *http.Request) {
	var alert struct{ Name, Route string }
	s.mu.Lock()
	defer s.mu.Unlock()
	if json.NewDecoder(r.Body).Decode(&alert) == nil {
		s.alerts[strings.TrimSpace(alert.Name+" "+alert.Route)] = true
	}
}

// signs is all that an operator has been shown: alerts, problems and bans.
func (s *site) signs() map[string]bool {
	signs := map[string]bool{}
	for _, d := range s.edges {
		for _, p := range d.Status().Problems {
			signs["problem "+string(p.Kind)] = true
		}
		for _, client := range d.Banned() {
			signs["ban of "+client] = true
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range s.alerts {
		signs[name] = true
	}
	return signs
}
