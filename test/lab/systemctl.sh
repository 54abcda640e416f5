#!/bin/bash
# Stands in for systemctl, which the lab cannot run. It knows nginx, fail2ban and edgeban.
# edgeban gets the user, groups, capability and folders of its installed unit, but not the rest of its sandbox.
set -eu
shopt -s nullglob

# Nobody reaps a daemon here, so one that has ended stays a zombie.
runs() { grep -qs '^State:\s*[^Z[:space:]]' "/proc/$1/status"; }

await_end() {
	for pid; do
		while runs "$pid"; do sleep 0.02; done
	done
}

unit_setting() {
	sed -n "s/^$1=//p" /usr/{,local/}lib/systemd/system/edgeban.servic[e] /etc/systemd/system/edgeban.service.d/*.conf </dev/null
}

start_edgeban() {
	local user groups
	user=$(id -u "$(unit_setting User)" 2>/dev/null || echo 61184) # the second is what DynamicUser would make up
	groups=$(unit_setting SupplementaryGroups | xargs | tr ' ' ,)
	install -d -o "$user" -m "$(unit_setting RuntimeDirectoryMode)" /run/edgeban
	install -d -o "$user" -m "$(unit_setting StateDirectoryMode)" /var/lib/edgeban
	umask "$(unit_setting UMask)"
	: >/run/daemon.log
	# shellcheck disable=SC2046 # the command is split on purpose
	setsid setpriv --reuid="$user" --regid="$user" --groups="$groups" --no-new-privs --bounding-set=-all,+net_admin \
		--inh-caps=+net_admin --ambient-caps=+net_admin $(unit_setting ExecStart) </dev/null &>>/run/daemon.log &
	echo $! >"$pid_file"
	until grep -q msg=running /run/daemon.log; do
		runs $! || { cat /run/daemon.log >&2 && exit 1; }
		sleep 0.02
	done
}

active() { [ -s "$pid_file" ] && runs "$(<"$pid_file")"; }

start() {
	active && return
	case $service in
	edgeban) start_edgeban ;;
	nginx) nginx </dev/null ;;
	fail2ban) fail2ban-client start </dev/null ;;
	esac
	until active; do sleep 0.02; done
}

stop() {
	active || return 0
	local pid
	pid=$(<"$pid_file")
	case $service in
	fail2ban) fail2ban-client stop ;;
	*) kill "$pid" ;;
	esac
	await_end "$pid"
	[ "$service" != edgeban ] || rm -r /run/edgeban "$pid_file"
}

# Unlike the real one, it waits for the old workers, so that a test never meets the old configuration.
reload_nginx() {
	local master workers
	master=$(<"$pid_file")
	workers=$(<"/proc/$master/task/$master/children")
	nginx -s reload
	# shellcheck disable=SC2086 # the list is split on purpose
	await_end $workers
}

[ "$*" != daemon-reload ] || exit 0
service=${*: -1}
service=${service%.service}
case $service in
nginx | edgeban) pid_file=/run/$service.pid ;;
fail2ban) pid_file=/run/fail2ban/fail2ban.pid ;;
*) echo "the lab has no service $service" >&2 && exit 1 ;;
esac
case ${*:1:$#-1} in
enable) ;;
start | "enable --now") start ;;
stop | "disable --now") stop ;;
restart) stop; start ;;
try-restart) if active; then stop; start; fi ;;
is-active) active ;;
reload) "reload_$service" ;;
*) echo "the lab's systemctl does not know: $*" >&2 && exit 1 ;;
esac
