# shellcheck shell=bash disable=SC2154 # guest/clients.sh names the clients
# The sources that are no files: the journal, with a real sshd and Postfix, and nginx's syslog.

# log_in CLIENT PASSWORD
log_in() {
	ip netns exec clients sshpass -p "$2" ssh -b "$1" -o ConnectTimeout=20 -o StrictHostKeyChecking=no \
		-o KexAlgorithms=curve25519-sha256 -o NumberOfPasswordPrompts=1 "alice@$site" true
}

guess_ssh_password() {
	log_in "$1" wrong || true
}

guess_mail_password() {
	ip netns exec clients curl --silent --max-time 20 --interface "$1" --user alice:wrong --login-options AUTH=PLAIN "smtp://$site" || true
}

# Only the entry's user tells these lines from sshd's.
forge_sshd_lines() {
	cp /usr/bin/logger /home/alice/sshd
	{
		seq -f "Failed password for alice from $1 port %g ssh2" 4001 4005
		# The journal learns a program's name only while it runs.
		sleep 5
	} | setpriv --reuid alice /home/alice/sshd --tag sshd --id
}

useradd --create-home alice
chpasswd --crypt-method SHA256 <<<alice:right
postconf smtpd_sasl_auth_enable=yes smtpd_peername_lookup=no
systemctl start ssh postfix

add_limits
block docs/sources.md Syslog nginx >/etc/nginx/conf.d/syslog.conf
sed -i '/access_log/d' /etc/nginx/nginx.conf
install_package
cp /etc/fail2ban/filter.d/{postfix,common}.conf /etc/edgeban/filter.d
configure docs/sources.md 'The journal'
start_edgeban --sshd
reload_nginx

guess_ssh_password "$stranger"
check "a wrong password is one strike" eventually prints '^1$' metric 'edgeban_strikes_total{jail="sshd"}'

systemctl stop edgeban
forge_sshd_lines "$bystander"
for _ in 1 2 3 4 5; do
	guess_ssh_password "$abuser"
done
systemctl start edgeban
check "five while edgeban was stopped end in a drop" eventually is_dropped "$abuser" 22
check "that ban leaves the site open" gets 200 "$abuser" /
check "the journal has a user's lines under sshd's name" prints "from $bystander" journalctl _COMM=sshd _UID="$(id -u alice)"
check "the bystander whom they name logs in" log_in "$bystander" right
check "test-filter takes journalctl's lines" prints "MATCH $abuser" run_block docs/sources.md 'The journal'

for _ in 1 2 3 4 5; do
	guess_mail_password "$stranger"
done
check "wrong passwords for Postfix end in a drop" eventually is_dropped "$stranger" 25

flood "$abuser"
check "a flood that nginx logs by syslog ends in a drop" eventually is_dropped "$abuser"
check "no file has that flood" never_prints ' 429 ' cat /var/log/nginx/access.log
check_health
