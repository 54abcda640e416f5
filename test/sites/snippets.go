package sites

// A Proxy says how /login gets to edgeban's proxy.
type Proxy int

// The ways.
const (
	NoProxy Proxy = iota
	// PrintedLines is by what edgeban init --route prints.
	PrintedLines
	// ProxySnippet is by edgeban-proxy.conf in every server, and the shipped routes.
	ProxySnippet
)

// Password is in the file DIR/users, for the user of that name.
const Password = "staff"

func (s *Site) chooseSnippets() {
	s.Gate = s.oneIn(3) || s.BehindBalancer && !s.oneIn(4)
	s.Proxy = pick(s, NoProxy, NoProxy, PrintedLines, PrintedLines, PrintedLines, ProxySnippet)
	if s.BehindBalancer && !s.Gate {
		s.NoBan = append(s.NoBan, "clients come through a proxy")
	}
	if s.Gate || s.Proxy != NoProxy {
		s.http.add("include SNIPPETS/edgeban-http.conf;")
	}
	if s.oneIn(8) {
		s.http.add("error_page 404 /index.html;")
		s.changedBy(s.Gate, "inherits no error_page")
	}
	for _, server := range s.Servers {
		s.chooseAccessRules(server)
		s.chooseErrorPages(server)
		s.chooseRewrites(server)
		s.changedBy(s.Gate && server.has("error_page 403"), "error_page for 403 comes first")
		if s.Proxy == ProxySnippet {
			server.add("include SNIPPETS/edgeban-proxy.conf;")
		}
	}
	if s.Proxy == ProxySnippet {
		s.Other = append(s.Other, "which is for the proxy's answers")
	}
	s.changedBy(s.Proxy == ProxySnippet, "edgeban-proxy.conf takes requests from", "wins over edgeban-proxy.conf", "passwords and all")
}

func (s *Site) changedBy(included bool, phrases ...string) {
	if included {
		s.Changed = append(s.Changed, phrases...)
	}
}

func (s *Site) chooseAccessRules(server *Server) {
	if s.oneIn(2) {
		return
	}
	path := pick(s, "/login", "= /login", "^~ /login", `~ ^/(login|admin)`, "/admin")
	guarded := server.open("location " + path)
	guarded.add("proxy_pass http://%s;", server.App)
	askPassword := func() {
		guarded.add("auth_basic staff;")
		guarded.add("auth_basic_user_file DIR/users;")
	}
	switch s.random.IntN(6) {
	case 0:
		guarded.add("allow 10.0.0.0/8;")
		guarded.add("deny all;")
	case 1:
		askPassword()
	case 2:
		guarded.add("limit_except GET { deny all; }")
	case 3:
		guarded.add("if ($request_method = POST) { return 405; }")
	case 4:
		guarded.add("satisfy any;")
		guarded.add("allow 10.0.0.0/8;")
		guarded.add("deny all;")
		askPassword()
		s.changedBy(s.Gate, "has satisfy any")
	}
}

func (s *Site) chooseErrorPages(server *Server) {
	if !s.oneIn(6) {
		return
	}
	status := pick(s, 401, 403, 404)
	server.add("proxy_intercept_errors on;")
	s.changedBy(s.Proxy == PrintedLines, "turns proxy_intercept_errors off")
	server.add("error_page %d @sorry;", status)
	server.open("location @sorry").add(`return %d "sorry";`, status)
}

// chooseRewrites also includes the gate, which some people put below them.
func (s *Site) chooseRewrites(server *Server) {
	const gate = "include SNIPPETS/edgeban-gate.conf;"
	rewrites := s.oneIn(5)
	if rewrites {
		server.add("%s", pick(s, `rewrite ^/\.(.*)$ /hidden/$1 last;`, `if ($uri !~* ^/(shop|login|admin|missing|index|$)) { return 404; }`))
	}
	switch {
	case !s.Gate:
	case s.oneIn(4):
		server.add(gate)
		s.changedBy(rewrites, "question to the gate")
		if rewrites && server == s.Servers[0] {
			s.NoBan = append(s.NoBan, "question to the gate")
		}
	default:
		server.addFirst(gate)
	}
}
