#!/bin/sh
# edgeban-gate.conf names two zones of edgeban-http.conf. An nginx that includes an older copy of that file,
# or lacks the modules, would not start with them, so they are left out there. $1 is the folder of the snippets.
set -e
gate=$1/edgeban-gate.conf
PATH=$PATH:/usr/sbin:/sbin:/usr/local/nginx/sbin:/usr/local/openresty/nginx/sbin
if nginx -t 2>&1 | grep -Eq 'zone "edgeban_no_|unknown directive "limit_(req|conn)"'; then
	sed -i -E 's/^( *)(limit_(req|conn) )/\1# \2/' "$gate"
	echo "nginx includes a copy of edgeban-http.conf that has no zones, so some lines of $gate are commented out." >&2
	echo "To have them back, copy the zones from $1/edgeban-http.conf." >&2
fi
