#!/bin/sh
# Runs a command that makes network namespaces. Ubuntu lets only root do that.
set -eu
if [ "$(id -u)" = 0 ] || { [ -z "${CI:-}" ] && unshare --map-root-user --net true 2>/dev/null; }; then
	exec "$@"
fi
echo "Only root may make network namespaces here, so this runs with sudo. It still leaves the machine's firewall alone."
exec sudo env PATH="$PATH" CI="${CI:-}" "$@"
