# shellcheck shell=bash disable=SC2154 # guest/clients.sh names the clients
# An upgrade under traffic from the last release, set up as its own manual says.

start_application
dpkg --install release/dist/edgeban_*.deb
add_limits
configure release/docs/limiter.md 'The proxy and the gate'
configure release/docs/limiter.md 'Zones and routes'
start_edgeban
flood "$abuser"
check "the last release drops a flood" eventually is_dropped "$abuser"
# Only now, since under emulation that gate slows a flood to below the rate limit.
block release/docs/limiter.md 'The proxy and the gate' nginx | serve_site
settings=$(sha256sum /etc/edgeban/edgeban.conf)

start_traffic "$bystander" /
start_traffic "$abuser" / --connect-timeout 1
# An edited edgeban.conf makes dpkg ask, and its default answer keeps the file.
dpkg --install --force-confdef dist/edgeban_*.deb
check "the new version runs" cmp bin/edgeban "/proc/$(systemctl show --value --property MainPID edgeban)/exe"
check "the settings are left alone" sha256sum --check <<<"$settings"
check "init --update works" edgeban init --update
check "check passes" edgeban check
check "edgeban reloads" systemctl reload edgeban
reload_nginx
stop_traffic
check "the bystander was served throughout" traffic_got 200 "$bystander"
check "the abuser was dropped throughout" traffic_got 000 "$abuser"
check "the ban is still listed" prints "$abuser" edgeban list
check "a login passes the proxy" gets 200 "$bystander" /login --data username=alice

start_traffic "$bystander" /login --data username=alice
systemctl restart edgeban
stop_traffic
check "from now on a restart fails no login" traffic_got 200 "$bystander"

flood "$stranger"
check "a new flood ends in a drop" eventually is_dropped "$stranger"
check_health

check "a purge names the snippets that nginx still includes" prints 'sites-.*edgeban-gate.conf' dpkg --purge edgeban
check "it lifts the bans" never_prints edgeban nft list ruleset
check "it leaves only the operator's own file" equal /etc/edgeban/limit.d/login.conf "$(find /etc /run /var/lib -path '*edgeban*' -not -type d)"
