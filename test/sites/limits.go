package sites

func (s *Site) chooseLimits() {
	server := s.Servers[0]
	limited := pick(s, s.http, server.block, server.shop, server.shop)
	if server.inner != nil && s.oneIn(2) {
		limited = server.inner
	}
	if isBlind := server.inner != nil && !server.inner.has("set_real_ip_from"); isBlind && (limited == server.inner || limited == s.http) {
		s.NoBan = append(s.NoBan, "take all clients for one")
	}
	if limited != s.http && len(s.Servers) > 1 {
		s.Other = append(s.Other, "nginx limits nothing in this server")
	}
	own, shared := !s.oneIn(12), s.oneIn(3)
	if own {
		s.http.add("limit_req_zone %s zone=each:1m rate=1r/m;", s.addressKey())
		limited.add("limit_req zone=each burst=%d nodelay;", Burst)
	} else {
		s.NoBan = append(s.NoBan, "so others can use it up")
	}
	if shared || !own {
		s.http.add("limit_req_zone %s zone=all:1m rate=1r/m;", s.sharedKey())
		limited.add("limit_req zone=all burst=%d nodelay;", SharedBurst)
		s.random.Shuffle(len(limited.directives), func(i, j int) {
			limited.directives[i], limited.directives[j] = limited.directives[j], limited.directives[i]
		})
	}
	if s.oneIn(6) {
		s.http.add("limit_conn_zone $binary_remote_addr zone=connections:1m;")
		limited.add("limit_conn connections 20;")
	}
	if s.oneIn(25) {
		limited.add("limit_req_dry_run on;")
		s.NoBan = append(s.NoBan, "limit_req_dry_run refuses nobody")
	}
	s.chooseRefusal(limited)
}

func (s *Site) addressKey() string {
	switch s.random.IntN(4) {
	case 0:
		s.http.add("geo $is_office { default 0; 10.0.0.0/8 1; }")
		s.http.add(`map $is_office $limit_key { 0 $binary_remote_addr; 1 ""; }`)
		return "$limit_key"
	case 1:
		return pick(s, "$remote_addr", `"$server_name:$binary_remote_addr"`, "${binary_remote_addr}$host")
	}
	return "$binary_remote_addr"
}

func (s *Site) sharedKey() string {
	switch s.random.IntN(4) {
	case 0:
		s.http.add(`map $http_x_api_key $api_key { "" anonymous; default $http_x_api_key; }`)
		return "$api_key"
	case 1:
		s.http.add("geo $region { default world; 10.0.0.0/8 $binary_remote_addr; }")
		s.http.add("map $region $region_key { world everyone; default $binary_remote_addr; }")
		return "$region_key"
	}
	return pick(s, "$server_name", "$host", "global")
}

func (s *Site) chooseRefusal(limited *block) {
	status := pick(s, 429, 429, 429, 503, 503, 403, 444, 418)
	if status != 503 {
		pick(s, s.http, limited).add("limit_req_status %d;", status)
	}
	server := s.Servers[0]
	if limited == server.inner || status == 444 {
		return
	}
	switch s.random.IntN(16) {
	case 0, 1:
		server.add("error_page %d /index.html;", status)
		s.Other = append(s.Other, "shows GET for a failed POST")
		server.open("location = /index.html").add("internal;")
	case 2, 3:
		server.add("error_page %d = @slow_down;", status)
		server.open("location @slow_down").add(`return 429 "slow down";`)
	case 4:
		server.add("error_page %d =200 /index.html;", status)
		s.Other = append(s.Other, "shows GET for a failed POST")
		server.open("location = /index.html").add("internal;")
		s.NoBan = append(s.NoBan, "this error_page logs them with status 200")
	}
}
