package sites

import "strings"

var formats = []string{
	`'$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" "$http_x_forwarded_for"'`,
	`'$host:$server_port $remote_addr - $remote_user [$time_local] "$request" $status $bytes_sent "$http_user_agent" rt=$request_time urt="$upstream_response_time"'`,
	`escape=json '{"time":"$time_iso8601","ip":"$remote_addr","method":"$request_method","uri":"$request_uri","status":$status,"agent":"$http_user_agent"}'`,
	`'$remote_addr [$time_local] "$request_method $clean_uri $server_protocol" $status $body_bytes_sent'`,
	`'$time_iso8601\t$remote_addr\t$status\t$request'`,
}

// format defines one, and returns its name.
func (s *Site) format() string {
	i := s.random.IntN(len(formats) + 2)
	if i >= len(formats) {
		return "combined"
	}
	name := "format_" + string(rune('a'+i))
	if s.http.has("log_format " + name) {
		return name
	}
	s.http.addFirst("log_format " + name + " " + formats[i] + ";")
	if strings.Contains(formats[i], "$clean_uri") {
		s.http.add(`map $request_uri $clean_uri { "~^(?<path>[^?]*)" $path; }`)
		s.Other = append(s.Other, "has no $request")
	}
	return name
}

func (s *Site) chooseAccessLogs() {
	first := s.Servers[0]
	flooded := s.http
	s.http.add("access_log DIR/%s %s;", pick(s, "access.log", "all.log"), s.format())
	switch s.random.IntN(6) {
	case 0, 1:
		pattern := pick(s, "NAME.access.log", "access-NAME.log", "NAME.log")
		format := s.format()
		for _, server := range s.Servers {
			server.add("access_log DIR/%s %s;", strings.Replace(pattern, "NAME", server.Name, 1), format)
		}
		flooded = first.block
	case 2:
		first.add("access_log DIR/access.log %s;", s.format())
		flooded = first.block
	case 3:
		first.shop.add("access_log DIR/shop.log %s;", s.format())
		flooded = first.shop
	}
	if s.oneIn(5) {
		flooded.add("access_log %s %s;", pick(s, "DIR/second.log", "syslog:server=127.0.0.1"), s.format())
	} else if s.oneIn(2) {
		s.complicateLog(flooded)
	}
}

// complicateLog changes the one access_log of a block.
func (s *Site) complicateLog(b *block) {
	change := func(rewrite func(directive string) string) {
		for i, d := range b.directives {
			if strings.HasPrefix(d, "access_log") {
				b.directives[i] = rewrite(strings.TrimSuffix(d, ";")) + ";"
			}
		}
	}
	option := func(text string) { change(func(d string) string { return d + " " + text }) }
	replace := func(text string) { change(func(string) string { return "access_log " + text }) }
	noBan := func(phrase string) { s.NoBan = append(s.NoBan, phrase) }
	switch s.random.IntN(14) {
	case 0, 1, 2:
		option("buffer=32k flush=1s")
	case 3, 4:
		s.http.add("map $status $loggable { ~^[23] 0; default 1; }")
		option("if=$loggable")
	case 5:
		s.http.add("map $request_uri $loggable { /health 0; default 1; }")
		option("if=$loggable")
	case 6:
		replace("DIR/hosts/$server_name.log")
		s.Other = append(s.Other, "matches no file yet")
	case 7:
		option("buffer=512k flush=1m")
		noBan("lines wait in the buffer for up to 1m")
	case 8:
		s.http.add("map $http_user_agent $loggable { ~%s 0; default 1; }", Monitor)
		option("if=$loggable")
		noBan("condition depends on $http_user_agent")
	case 9:
		s.http.add("map $status $loggable { ~^[23] 1; default 0; }")
		option("if=$loggable")
		noBan("keeps them out of this log")
	case 10:
		replace("off")
		noBan("access_log is off here")
	case 11:
		replace("syslog:server=127.0.0.1")
		noBan("edgeban reads only files")
	case 12:
		replace("DIR/access.gz combined gzip flush=1s")
		noBan("written compressed")
	case 13:
		s.http.addFirst(`log_format behind '$http_x_forwarded_for - - [$time_local] "$request" $status $body_bytes_sent';`)
		replace("DIR/behind.log behind")
		noBan("which any client can set to any other")
	}
}

func (s *Site) chooseErrorLog() {
	switch s.random.IntN(12) {
	case 0, 1:
		s.ErrorLog += " warn"
		s.http.add("limit_req_log_level warn;")
	case 2, 3:
		for _, server := range s.Servers {
			server.add("error_log DIR/%s.error.log;", server.Name)
		}
	case 4:
		s.ErrorLog += " crit"
		s.NoBan = append(s.NoBan, "the level of this error_log")
	case 5:
		s.http.add("limit_req_log_level info;")
		s.NoBan = append(s.NoBan, "the level of this error_log")
	}
}
