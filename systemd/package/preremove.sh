#!/bin/sh
set -e

# name_includes speaks of the lines that will keep nginx from starting once the snippets are gone.
name_includes() {
	root=${DPKG_ROOT:-}
	includes=$({
		find "$root/etc/nginx" -lname '*/share/edgeban/*' -printf '%p: a link to %l\n'
		{
			find -L "$root/etc/nginx" -type f
			[ -n "$root" ] || nginx -T | sed -n 's/^# configuration file \(.*\):$/\1/p'
		} | sort -u | xargs -r -d '\n' grep -HnE '^[^#]*(include[^#]*edgeban[^#;]*\.conf|http://edgeban_|/\.edgeban-gate;)' | grep -v '/edgeban-[a-z]*\.conf:[0-9]'
	} 2>/dev/null) || true
	if [ -n "$includes" ]; then
		echo "nginx uses edgeban's snippets, and will not start without them. Take these out, putting your own proxy_pass back in place of edgeban-route.conf, and run nginx -t:" >&2
		printf '%s\n' "$includes" >&2
	fi
}

case $1 in
remove | 0)
	name_includes
	if [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
		systemctl disable --now edgeban.service
	fi
	;;
esac
