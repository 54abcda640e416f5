# shellcheck shell=bash
# The clients, in a network namespace. The bystander is the abuser's neighbour, and the stranger is in another /24.
site=192.0.2.1 abuser=203.0.113.9 bystander=203.0.113.10 stranger=198.51.100.7

add_clients() {
	ip -batch - <<-EOF
		netns add clients
		link add edge type veth peer eth0 netns clients
		address add $site dev edge
		link set edge up
		route add default dev edge
	EOF
	ip -netns clients -batch - <<-EOF
		address add $abuser dev eth0
		address add $bystander dev eth0
		address add $stranger dev eth0
		link set eth0 up
		route add $site dev eth0
	EOF
}

# request CLIENT PATH [CURL OPTION]...
request() {
	ip netns exec clients curl --silent --interface "$1" --connect-timeout 3 --max-time 60 "${@:3}" "http://$site$2"
}

# status_of CLIENT PATH [CURL OPTION]... prints a line for each request, with 000 if it got no answer.
status_of() {
	request "$@" --output /dev/null --write-out '%{http_code}\n' || true
}

# gets STATUS CLIENT PATH [CURL OPTION]...
gets() {
	equal "$1" "$(status_of "${@:2}")"
}

# is_dropped CLIENT [PORT] holds if connecting times out. A closed port or a slow server is no drop.
is_dropped() {
	local outcome
	outcome=$(request "$1" ":${2:-80}/" --output /dev/null --write-out '%{exitcode} %{time_connect}')
	equal '28 0.000000' "$outcome"
}

# flood CLIENT [HEADER]... counts the answers by their status.
flood() {
	ip netns exec clients python3 test/vm/guest/flood.py "$1" $site "${@:2}" | sort | uniq -c
}

# start_traffic CLIENT PATH [CURL OPTION]... sends requests, each on a new connection, until stop_traffic.
start_traffic() {
	rm -f /run/traffic.stop
	: >"/run/traffic-$1"
	while [ ! -e /run/traffic.stop ]; do
		status_of "$1" "$2?[1-8]" --rate 3/s --header 'Connection: close' "${@:3}"
	done >>"/run/traffic-$1" &
	eventually test -s "/run/traffic-$1"
}

stop_traffic() {
	touch /run/traffic.stop
	wait
}

# traffic_got STATUSES CLIENT holds if the client got those, as in "200 502", and no other.
traffic_got() {
	sort "/run/traffic-$2" | uniq -c
	equal "$1" "$(sort -u "/run/traffic-$2" | xargs)"
}
