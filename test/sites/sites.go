// Package sites makes up configurations of nginx from a seed, by combining what people really configure.
// It knows what each feature does in nginx, and nothing of how edgeban reads it.
package sites

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

const (
	// Burst is how many requests after its first a client has before a limit on its address refuses it.
	Burst = 20
	// SharedBurst is the same for a limit that all clients share.
	SharedBurst = 100
	// Balancer is the address of the proxy that some sites stand behind.
	Balancer = "198.51.100.1"
	// Monitor is a user agent that some logs leave out.
	Monitor = "UptimeMonitor"
)

// A Site is the http block of one nginx. DIR stands for its folder, and SNIPPETS for that of the snippets.
type Site struct {
	// Servers begins with the one that is flooded, at /shop/.
	Servers []*Server
	// BehindBalancer is true if clients come through Balancer, which names them in X-Forwarded-For.
	BehindBalancer bool
	ErrorLog       string
	Gate           bool
	Proxy          Proxy
	// NoBan, Changed and Other have a phrase for each warning that is justified: that a flood leads to no ban,
	// that a snippet changes an answer, or of anything else.
	NoBan, Changed, Other []string

	random *rand.Rand
	http   *block
}

// A Server is one that clients reach.
type Server struct {
	Name string
	Port int
	// App is the address of its application.
	App string

	*block
	// root passes on most paths, and shop takes the one that is flooded. They may be the same.
	root, shop *block
	// inner is a second server that nginx passes the requests to, or nil.
	inner *block
}

// PassesTwice is true if nginx passes the server's requests to itself.
func (s *Server) PassesTwice() bool { return s.inner != nil }

// Generate gives the same site for the same seed.
func Generate(seed uint64) *Site {
	s := &Site{random: rand.New(rand.NewPCG(seed, 0)), http: &block{}, ErrorLog: "DIR/error.log"}
	for i := range 1 + s.random.IntN(3) {
		s.addServer(i)
	}
	s.chooseBalancer()
	s.chooseLimits()
	s.chooseAccessLogs()
	s.chooseErrorLog()
	s.chooseSnippets()
	return s
}

// Plain is the site before any snippet is included.
func (s *Site) Plain() string { return s.text(false) }

// WithSnippets has the includes that need no help from edgeban init.
func (s *Site) WithSnippets() string { return s.text(true) }

func (s *Site) text(withSnippets bool) string {
	lines := slices.DeleteFunc(s.http.body(), func(line string) bool { return !withSnippets && strings.Contains(line, "SNIPPETS") })
	return strings.Join(lines, "\n") + "\n"
}

func (s *Site) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func pick[T any](s *Site, choices ...T) T { return choices[s.random.IntN(len(choices))] }

func (s *Site) addServer(i int) {
	server := &Server{Name: []string{"shop", "blog", "wiki"}[i] + ".example", Port: pick(s, 80, 80, 80, 8080, 8443), App: fmt.Sprint("127.0.0.1:", 8000+i)}
	server.block = s.http.open("server")
	server.add("listen %d;", server.Port)
	server.add("server_name %s;", pick(s, server.Name, server.Name+" www."+server.Name, "."+server.Name))
	target := server.App
	if s.oneIn(3) {
		target = fmt.Sprint("app", i)
		s.http.open("upstream "+target).add("server %s;", server.App)
	}
	if i == 0 && s.oneIn(5) {
		server.inner = s.http.open("server")
		server.inner.add("listen 127.0.0.1:8100;")
		server.inner.open("location /").add("proxy_pass http://%s;", target)
		target = "127.0.0.1:8100"
	}
	server.root = server.open("location /")
	server.shop = server.root
	if s.oneIn(4) {
		server.root.add("try_files $uri @app;")
		server.root = server.open("location @app")
	}
	server.root.add("proxy_pass http://%s;", target)
	if s.oneIn(2) {
		server.shop = server.open("location " + pick(s, "/shop/", "^~ /shop/", `~* ^/shop/\w+`))
		server.shop.add("proxy_pass http://%s;", target)
	}
	if s.oneIn(3) {
		server.open(`location ~* \.(css|json)$`).add("expires 1h;")
	}
	s.chooseHeaders(server)
	s.Servers = append(s.Servers, server)
}

func (s *Site) chooseHeaders(server *Server) {
	headers := pick(s, nil, []string{"Host $host"}, []string{"Host $http_host", "X-Forwarded-For $proxy_add_x_forwarded_for"},
		[]string{"Host $host", "X-Tenant " + server.Name, "X-Forwarded-Port $server_port"})
	if server.inner != nil && !s.oneIn(4) {
		headers = append(headers, "X-Real-IP $remote_addr")
		server.inner.add("set_real_ip_from 127.0.0.1;")
		server.inner.add("real_ip_header X-Real-IP;")
	}
	for _, b := range pick(s, []*block{server.block}, slices.Compact([]*block{server.root, server.shop})) {
		for _, header := range headers {
			b.add("proxy_set_header %s;", header)
		}
		if b == server.block || s.oneIn(3) {
			b.add("add_header X-Frame-Options DENY always;")
		}
	}
}

func (s *Site) chooseBalancer() {
	s.BehindBalancer = s.oneIn(5)
	if !s.BehindBalancer {
		return
	}
	for _, server := range s.Servers {
		server.add("set_real_ip_from %s;", Balancer)
		server.add("real_ip_header X-Forwarded-For;")
	}
}
