# shellcheck shell=bash
# What an operator does on the host.

install_package() {
	dpkg --install dist/edgeban_*.deb
}

start_edgeban() {
	edgeban init "$@"
	edgeban check
	systemctl enable --now edgeban
}

reload_nginx() {
	local workers
	workers=$(pgrep -d , -f '^nginx: worker')
	systemctl reload nginx
	# The old workers answer for a moment longer.
	eventually have_ended "$workers"
}

have_ended() {
	! ps -p "$1"
}

# add_limits gives Debian's default site the README's rate limits.
add_limits() {
	block README.md edgeban nginx >/etc/nginx/conf.d/limits.conf
	reload_nginx
}

# serve_site puts the server that it reads in place of Debian's default site.
serve_site() {
	sed '/^server {/a listen 80;\nroot /var/www/html;\nindex index.nginx-debian.html;' >/etc/nginx/sites-available/default
	reload_nginx
}

start_application() {
	systemd-run --unit application python3 "$PWD/test/vm/guest/application.py"
	eventually curl --silent --fail http://127.0.0.1:8000/
}

# metric SERIES prints its value.
metric() {
	curl --silent --fail http://127.0.0.1:9429/metrics | awk -v series="$1" '$1 == series { print $2; found = 1 } END { exit !found }'
}

# problems leaves out late bans, which a busy machine causes under emulation.
problems() {
	edgeban status --json | python3 -c '
import json, sys
for problem in json.load(sys.stdin)["problems"]:
    if problem["kind"] != "log_late":
        print(problem)'
}

check_health() {
	check "status shows no problem" never_prints . problems
	check "the daemon never crashed or hung" never_prints 'Failed with result|Watchdog' journalctl --unit edgeban
}

# reboot_guest does not return. The scenario runs again from its top.
reboot_guest() {
	# The scenario's unit would power the guest off as it ends.
	mkdir -p /run/systemd/system/scenario.service.d
	printf '[Unit]\nSuccessAction=none\nFailureAction=none\n' >/run/systemd/system/scenario.service.d/reboot.conf
	systemctl daemon-reload
	trap - ERR EXIT
	exec systemctl reboot
}
