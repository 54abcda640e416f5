# shellcheck shell=bash disable=SC2154 # guest/clients.sh names the clients
# The gate behind a CDN, and its markers as nginx's own user sees them.

cdn=$stranger banned=$abuser neighbour=$bystander far_away=192.0.2.200

# visitor_gets STATUS ADDRESS
visitor_gets() {
	gets "$1" "$cdn" / --header "X-Forwarded-For: $2"
}

questions() {
	metric 'edgeban_gate_requests_total{outcome="allowed"}'
}

# gate_is asked|spared ADDRESS says what a visit, which must be served, does.
gate_is() {
	local before after got=spared
	before=$(questions) || return
	visitor_gets 200 "$2" || return
	after=$(questions) || return
	[ "$before" = "$after" ] || got=asked
	equal "$1" $got
}

nginx_sees() {
	runuser -u www-data -- test -f "/run/edgeban/markers/$1"
}

check_gate() {
	check "$1, www-data sees the file quiet" eventually nginx_sees quiet
	check "$1, www-data sees the ban's marker" nginx_sees "${banned%.*}"
	# The gate lets a request through if emulation makes it take over 250 ms.
	check "$1, the banned client gets 429" eventually visitor_gets 429 "$banned"
	check "$1, nginx asks about its neighbour" eventually gate_is asked "$neighbour"
	check "$1, nginx does not ask about other networks" gate_is spared "$far_away"
}

install_package
printf 'set_real_ip_from %s;\nreal_ip_header X-Forwarded-For;\n' "$cdn" >/etc/nginx/conf.d/cdn.conf
add_limits
block docs/limiter.md 'The gate' nginx | serve_site
configure docs/limiter.md 'The gate'
start_edgeban
check "check has no warning" edgeban check --strict

flood "$cdn" "X-Forwarded-For: $banned"
check "a flood through the CDN ends in a ban" eventually prints "$banned" edgeban list
check "the gate's answer says so" eventually prints BANNED request "$cdn" / --header "X-Forwarded-For: $banned"
check_gate "after the ban"

start_traffic "$cdn" / --header "X-Forwarded-For: $neighbour"
systemctl restart edgeban
stop_traffic
check "visitors are served throughout a restart" traffic_got 200 "$cdn"
check_gate "after a restart"
check_health

systemctl stop edgeban
check "a stopped gate lets everyone through" visitor_gets 200 "$banned"
