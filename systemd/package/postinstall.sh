#!/bin/sh
# A first installation starts nothing: when to begin banning is the operator's decision.
set -e
if command -v systemd-sysusers >/dev/null; then
	systemd-sysusers ${DPKG_ROOT:+"--root=$DPKG_ROOT"} edgeban.conf
fi
if [ -z "${DPKG_ROOT:-}" ]; then
	/usr/share/edgeban/fit-snippets.sh /usr/share/edgeban/nginx
fi
if [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	systemctl try-restart edgeban.service
fi
# dpkg gives "configure" and the previous version, and rpm the number of versions installed.
case "$1 ${2:-}" in
"configure " | "1 ") echo "To begin: edgeban init && systemctl enable --now edgeban" ;;
esac
