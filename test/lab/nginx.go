package lab

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// An Nginx is a running nginx.
type Nginx struct {
	*Process
	// Dir holds its configuration, nginx.pid, error.log and index.html.
	Dir string
}

const nginxFrame = `
daemon off;
user root root;
pid DIR/nginx.pid;
error_log ERRORLOG;
MAIN
events { worker_connections 4096; }
http {
	client_body_temp_path DIR/body;
	proxy_temp_path DIR/proxy;
	fastcgi_temp_path DIR/fastcgi;
	uwsgi_temp_path DIR/uwsgi;
	scgi_temp_path DIR/scgi;
	keepalive_requests 1000000;
	root DIR;
	HTTP
}
`

// NginxOptions is what goes into nginx.conf. DIR stands for the folder.
type NginxOptions struct {
	Main, HTTP string
	// ErrorLog is DIR/error.log unless set.
	ErrorLog string
}

// Nginx starts nginx with its files in dir.
func (h *Host) Nginx(dir string, options NginxOptions) *Nginx {
	h.t.Helper()
	if options.ErrorLog == "" {
		options.ErrorLog = "DIR/error.log"
	}
	conf := strings.NewReplacer("MAIN", options.Main, "HTTP", options.HTTP, "ERRORLOG", options.ErrorLog).Replace(nginxFrame)
	Write(h.t, filepath.Join(dir, "nginx.conf"), strings.ReplaceAll(conf, "DIR", dir))
	Write(h.t, filepath.Join(dir, "index.html"), "welcome")
	_ = os.Remove(filepath.Join(dir, "nginx.pid")) // which nginx -T leaves
	n := &Nginx{h.Start("nginx", "-e", "stderr", "-c", filepath.Join(dir, "nginx.conf")), dir}
	Eventually(h.t, "nginx listens", func() bool {
		if !n.Running() {
			h.t.Fatal("nginx did not start")
		}
		_, err := os.Stat(filepath.Join(dir, "nginx.pid")) // written once the sockets are open
		return err == nil
	})
	return n
}

// ShippedSite is the http block of an nginx behind a load balancer, with the snippets of a folder as they are.
func ShippedSite(t testing.TB, snippets, balancer, locations string) string {
	t.Helper()
	snippets, err := filepath.Abs(snippets)
	Must(t, err)
	return strings.ReplaceAll(`
		access_log DIR/access.log;
		set_real_ip_from `+balancer+`;
		real_ip_header X-Forwarded-For;
		include SNIPPETS/edgeban-http.conf;
		server {
			listen 80;
			include SNIPPETS/edgeban-gate.conf;
			include SNIPPETS/edgeban-proxy.conf;
			`+locations+`
		}`, "SNIPPETS", snippets)
}
