#!/bin/sh
# dpkg's purge and rpm's erase lift all bans. Only a purge deletes the state.
set -e
case $1 in
purge | 0)
	# Adding first makes it no error that the table is gone already.
	nft 'add table inet edgeban; delete table inet edgeban' ||
		echo "Bans may still be in force. To lift them: nft delete table inet edgeban" >&2
	;;
esac
if [ "$1" = purge ]; then
	rm -rf "${DPKG_ROOT:-}/var/lib/edgeban" "${DPKG_ROOT:-}/var/lib/private/edgeban"
fi
if [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
	systemctl daemon-reload
fi
