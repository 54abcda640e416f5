package test

import (
	"os"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

const tangledSite = `
	log_format json escape=json '{"ip":"$remote_addr","t":"$time_iso8601",'
		'"req":"$request","s":$status,"note":"100% it\'s ; #1"}';
	log_format forged '$http_x_forwarded_for [$time_local] "$request" $status';
	access_log DIR/main.log;
	access_log DIR/twin.log json;
	limit_req_zone $binary_remote_addr zone=z:1m rate=1r/m;
	set_real_ip_from ` + balancerAddr + `;
	real_ip_header X-Forwarded-For;
	include DIR/sites/*.conf;
	server {
		listen 80;
		if ($uri ~ "\\{") { set $a "${uri}x"; }
		location /limited { limit_req zone=z; }
		location /admin { satisfy any; deny all; }
		location /ping { return 200; }
	}
	server { listen 83; access_log DIR/$host.log; }
	server { listen 82; access_log DIR/forged.log forged; set_real_ip_from 0.0.0.0/0; }`

func TestInitWritesAConfigurationThatWorks(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Install(nil)
	lab.Must(t, os.Remove(d.Path("etc/jail.d/00-lab.conf")))
	lab.Write(t, d.Path("sites/api.conf"), "server {\n listen 81; access_log "+d.Path("api.log")+" json;\n limit_req zone=z; limit_req_status 429;\n}")
	edge.Nginx(d.Dir, lab.NginxOptions{HTTP: tangledSite})
	dump := edge.Run("nginx", "-e", "stderr", "-T", "-c", d.Path("nginx.conf"))

	shown := edge.Execute(strings.ReplaceAll(dump, "\n", "\r\n"), d.Command("init", "--print", "-")...)
	contains(t, shown.Stdout, "main.log", "api.log", "trusted_proxies = "+balancerAddr+"\n", "real_ip_header = X-Forwarded-For")
	equal(t, "logs that must be left out", strings.Contains(shown.Stdout, "twin.log") || strings.Contains(shown.Stdout, "forged.log"), false)
	contains(t, shown.Stderr, "    limit_req_status 429;", "set_real_ip_from 0.0.0.0/0 lets any client", "    log_format forged '$remote_addr [",
		"api.conf:1: this server's clients come through a proxy", "location /admin has satisfy any", "    auth_request off;", "location /ping answers with return", "which also fits other logs")
	_, err := os.Stat(d.Path("etc/jail.d/00-nginx.conf"))
	equal(t, "--print writes nothing", os.IsNotExist(err), true)

	lab.Write(t, d.Path("dump"), dump)
	contains(t, d.Run("init", d.Path("dump")), "wrote")
	d.Configure(lab.Files{"edgeban.conf": "[clients]\ntrusted_proxies = 198.51.100.2"})
	contains(t, d.Run("check"), "0 warnings")
	fails(t, d.Start().Try("ban", "198.51.100.2", balancerAddr), 1, "198.51.100.2 is never banned", balancerAddr+" is never banned")
	balancer := network.Client(balancerAddr)
	balancer.Flood(31, site4+"/limited", "X-Forwarded-For: "+abuserAddr)
	balancer.Flood(31, "http://"+edge4+":81/x", "X-Forwarded-For: "+thirdAddr)
	balancer.Flood(20, site4+"/limited", "X-Forwarded-For: "+bystanderAddr)
	d.AwaitBanned(abuserAddr, thirdAddr)
	d.AwaitMetric("edgeban_log_unparsed_total", 0)

	d.Configure(lab.Files{"jail.d/00-nginx.conf": "# mine"})
	fails(t, d.Try("init", d.Path("dump")), 1, "exists, so nothing was written")
	equal(t, "the operator's file", lab.Read(t, d.Path("etc/jail.d/00-nginx.conf")), "# mine")
	fails(t, d.Try("init", d.Path("nginx.conf")), 1, "not the output of nginx -T")
}
