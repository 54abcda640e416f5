# shellcheck shell=bash disable=SC2154 # guest/clients.sh names the clients
# Bans come back after a reboot, and end when they would have.

# Long enough to outlast a reboot on a busy machine.
ban_seconds=180

if [ ! -e /root/ban-ends ]; then
	add_limits
	install_package
	start_edgeban
	# Debian's firewall flushes every table when it starts.
	systemctl enable nftables
	flood "$abuser"
	check "a flood ends in a drop" is_dropped "$abuser"
	edgeban ban "$stranger" --for "${ban_seconds}s"
	echo $((EPOCHSECONDS + ban_seconds)) >/root/ban-ends
	reboot_guest
fi

sleep_until() {
	sleep $(($1 > EPOCHSECONDS ? $1 - EPOCHSECONDS : 0))
}

ready_at() {
	systemctl show --value --property ActiveEnterTimestampMonotonic "$1"
}

check "the jail's ban is back" is_dropped "$abuser"
check "the ban by hand is back" is_dropped "$stranger"
check "a bystander is served" gets 200 "$bystander" /
check "edgeban was ready before nginx" test "$(ready_at edgeban)" -lt "$(ready_at nginx)"
check_health

# From here on only the kernel can end the ban.
systemctl stop edgeban
ends=$(cat /root/ban-ends)
sleep_until $((ends - 10))
check "the ban holds 10 s before its end" is_dropped "$stranger"
sleep_until $((ends + 2))
check "the ban is over 2 s after its end" gets 200 "$stranger" / --connect-timeout 0.9
check "the longer ban goes on" is_dropped "$abuser"
