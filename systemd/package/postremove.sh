#!/bin/sh
# dpkg's purge and rpm's erase lift all bans. Only a purge deletes the state and the settings.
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
	# dpkg does not know the files that "edgeban init" wrote. The operator's own stay.
	settings=${DPKG_ROOT:-}/etc/edgeban
	for file in jail.d/00-nginx.conf jail.d/00-sshd.conf edgeban.d/00-nginx.conf; do
		rm -f "$settings/$file" "$settings/$file".*.old
	done
	rmdir "$settings/jail.d" "$settings/edgeban.d" "$settings" 2>/dev/null || true
fi
if [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
	systemctl daemon-reload
fi
