# shellcheck shell=bash disable=SC2154 # guest/clients.sh names the clients
# The README's steps. They install no package, so systemd makes up the daemon's user.

add_limits
check "the steps of the README work" run_block README.md edgeban 'edgeban init'
check "the user is systemd's" never_prints edgeban cat /etc/passwd

flood "$abuser"
check "a flood ends in a drop" eventually is_dropped "$abuser"
check "a bystander is served" gets 200 "$bystander" /

systemctl restart edgeban
check "the ban outlasts a restart" prints "$abuser" edgeban list
check_health
