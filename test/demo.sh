#!/bin/sh
# Runs edgeban beside nginx in namespaces that end with this script, and floods it.
set -eu
PATH=$PATH:/usr/sbin:/sbin

if [ "$$ ${2:-}" != "1 inside" ]; then
	[ "$(id -u)" = 0 ] || user=--map-root-user
	exec unshare ${user:-} --net --mount --pid --fork --kill-child --mount-proc "$0" "$(realpath "$1")" inside
fi
binary=$1 snippets=$(realpath "$(dirname "$0")/../systemd/nginx")
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /var/log
mkdir /var/log/nginx
cd /run
trap 'exit 130' INT TERM

abuser=203.0.113.9 bystander=203.0.113.10 site=192.0.2.1
ip link set lo up
ip netns add clients
ip link add edge type veth peer eth0 netns clients
ip address add $site dev edge
ip link set edge up
ip route add 203.0.113.0/24 dev edge
ip -netns clients address add $abuser dev eth0
ip -netns clients address add $bystander dev eth0
ip -netns clients link set eth0 up
ip -netns clients route add $site dev eth0

say() { printf '\n== %s\n' "$*"; }
edgeban() { "$binary" "$@" -c /run/etc; }
show() { echo "\$ edgeban $*" && edgeban "$@"; }

# ask ADDRESS PATH [CURL OPTION]... prints the status, or "dropped".
ask() {
	from=$1 path=$2
	shift 2
	ip netns exec clients curl --disable --silent --noproxy '*' --max-time 1 --interface "$from" \
		--output /dev/null --write-out '%{http_code}\n' "$@" "http://$site$path" | sed s/^000/dropped/
}

# await ANSWER ADDRESS PATH [CURL OPTION]... asks until it gets that answer, and counts the others.
await() {
	want=$1
	shift
	for _ in $(seq 200); do
		got=$(ask "$@")
		echo "$got"
		[ "$got" != "$want" ] || break
	done >answers
	uniq -c answers | awk -v from="$1" '{ print from ": " $1 " x " $2 }'
	[ "$(tail -n 1 answers)" = "$want" ] || { echo "The demo failed: expected $want." && exit 1; }
}

mkdir etc
cat >etc/edgeban.conf <<-EOF
	[daemon]
	state_dir = /run/state
	[listen]
	proxy = 127.0.0.1:8429
EOF
cat >etc/jail.local <<-EOF
	[nginx-429]
	logpath = /run/access.log
	bantime = 6s
	[nginx-login]
	enabled = false
	[nginx-limit-req]
	enabled = false
EOF
cat >etc/limit.conf <<-EOF
	[route login]
	match = POST /login
	upstream = http://127.0.0.1:8000
	lockout = 5:1m 10:15m 20:1h
EOF
echo welcome >index.html
cat >nginx.conf <<-EOF
	user root root;
	pid /run/nginx.pid;
	error_log /run/error.log;
	events {}
	http {
		client_body_temp_path /run; proxy_temp_path /run; fastcgi_temp_path /run; uwsgi_temp_path /run; scgi_temp_path /run;
		access_log /run/access.log;
		limit_req_zone \$binary_remote_addr zone=site:1m rate=1r/s;
		limit_req_status 429;
		include $snippets/edgeban-http.conf;
		server {
			listen 127.0.0.1:8000;
			access_log off;
			return 401;
		}
		server {
			listen 80;
			root /run;
			include $snippets/edgeban-proxy.conf;
			location / { limit_req zone=site burst=5 nodelay; }
		}
	}
EOF

say "Starting nginx, which allows 1 request a second, and edgeban, which bans for 6 s instead of an hour"
nginx -e stderr -c /run/nginx.conf
edgeban run &
for _ in $(seq 100); do
	! edgeban status >/dev/null 2>&1 || break
	sleep 0.1
done

say "$abuser floods the site"
await dropped $abuser /index.html
show list
show explain $abuser

say "$bystander is served meanwhile"
await 200 $bystander /index.html

say "The kernel ends the ban by itself"
await 200 $abuser /index.html
show list

say "$abuser guesses passwords, and the proxy locks it out after five"
await 429 $abuser /login --data 'username=alice&password=guess'
ip netns exec clients curl --disable --silent --noproxy '*' --interface $abuser --data username=alice "http://$site/login"
show unlock $abuser
await 401 $abuser /login --data 'username=alice&password=guess'
