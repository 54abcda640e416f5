# shellcheck shell=bash disable=SC2154 # guest/clients.sh names the clients
# The package from its installation to its purge, with a flood and a rotation between.

add_limits
check "the steps of installing.md work" run_block docs/installing.md Installing
check "check has no warning" edgeban check --strict
check "the daemon runs as edgeban" prints '^edgeban$' ps -o user= -C edgeban
check "systemd rates the unit 1.8 or better" systemd-analyze security --threshold 18 edgeban

flood "$abuser"
check "a flood ends in a drop" eventually is_dropped "$abuser"
check "a bystander is served" gets 200 "$bystander" /
check "reload works" systemctl reload edgeban

nft flush ruleset
check "the ban is back after nft flush ruleset" eventually is_dropped "$abuser"
# The repair would show as a problem from now on.
systemctl restart edgeban

logrotate --force /etc/logrotate.d/nginx
check "logrotate has moved the log" test -s /var/log/nginx/access.log.1
flood "$stranger"
check "a flood after the rotation ends in a drop" eventually is_dropped "$stranger"
check "nginx wrote that flood to the new log" grep -q "^$stranger .* 429 " /var/log/nginx/access.log
check_health

edgeban init --update --sshd
dpkg --remove edgeban
check "a removal stops the daemon" never_prints edgeban ps -e
check "a removal leaves the bans" is_dropped "$abuser"
apt-get purge --yes edgeban
check "a purge lifts the bans" gets 200 "$abuser" /
check "a purge leaves no table" never_prints edgeban nft list ruleset
check "a purge leaves no unit" never_prints edgeban systemctl list-units --all
check "a purge leaves no file" never_prints . find /etc /run /tmp /usr /var -path '*edgeban*'
