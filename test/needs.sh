#!/bin/sh
# Installs those of the named Debian packages that are missing, and says so first.
set -eu
PATH=$PATH:/usr/sbin:/sbin

present() {
	case $1 in
	nftables) command -v nft ;;
	iproute2) command -v ip ;;
	systemd) command -v systemd-analyze ;;
	*) command -v "$1" || dpkg-query -W -f '${db:Status-Status}' "$1" | grep -x installed ;;
	esac >/dev/null 2>&1
}

missing=
for package; do
	present "$package" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0
if ! command -v apt-get >/dev/null; then
	echo "Please install what these Debian packages hold:$missing" >&2
	exit 1
fi

echo "Installing with apt-get, without starting any service:$missing"
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
$sudo apt-get update -qq
# Debian starts and enables what it installs. A mask keeps the new services off this machine's ports
# and firewall until they are disabled.
services=$(for package in $missing; do
	case $package in
	nginx | redis-server | fail2ban | postfix | prometheus*) echo "$package.service" ;;
	openssh-server) echo ssh.service ;;
	php-fpm) apt-cache depends php-fpm | sed -n 's/.*Depends: \(php.*-fpm\)$/\1.service/p' ;;
	esac
done)
[ -d /run/systemd/system ] || services=
# shellcheck disable=SC2086 # the lists are split on purpose
{
	if [ -n "$services" ]; then
		$sudo systemctl --quiet mask --runtime $services
		trap '$sudo systemctl --quiet unmask --runtime $services; $sudo systemctl --quiet disable $services' EXIT
	fi
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends --no-remove $missing >/dev/null
}
