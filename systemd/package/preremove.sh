#!/bin/sh
set -e
case $1 in
remove | 0)
	if [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
		systemctl disable --now edgeban.service
	fi
	;;
esac
