# shellcheck shell=bash disable=SC2154 # guest/clients.sh names the clients
# Mail, commands and ignorecommand, inside the unit's sandbox.

# The guest's Postfix takes the mail for example.com.
useradd ops
postconf 'mydestination = example.com, localhost'
systemctl start postfix

# The guest's nginx plays the web services that the manual's actions call.
echo '127.0.0.1 example.com api.cloudflare.com' >>/etc/hosts
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=services \
	-addext subjectAltName=DNS:example.com,DNS:api.cloudflare.com -keyout /etc/nginx/services.key -out /etc/nginx/services.crt
cp /etc/nginx/services.crt /etc/ssl/certs/ca-certificates.crt
cat >/etc/nginx/conf.d/services.conf <<-'EOF'
	log_format calls '$request_method $host$uri $request_body';
	server {
		listen 127.0.0.1:443 ssl;
		ssl_certificate services.crt;
		ssl_certificate_key services.key;
		access_log /run/calls calls;
		# nginx reads a body only to pass it on.
		location / { proxy_pass http://127.0.0.1:8000; proxy_method POST; }
	}
EOF
start_application
add_limits

install_package
edgeban init
configure docs/actions.md Mail '# edgeban.conf'
configure docs/actions.md Mail '# jail.d/'
configure docs/actions.md Commands '# edgeban.conf'
configure docs/actions.md Commands '# action.d/'
cp /etc/fail2ban/action.d/cloudflare.conf /etc/edgeban/action.d
systemctl start edgeban

check "alert test works" edgeban alert test
check "its mail arrives" eventually prints '^Subject: ' cat /var/mail/ops
flood "$stranger"
check "a ban is mailed with its lines" eventually prints "$stranger .*GET /" cat /var/mail/ops

cat >/etc/edgeban/action.d/sandbox.conf <<-'EOF'
	[Definition]
	actionban = { id -un; nft list tables; touch /etc/edgeban/written; sudo -n true; echo ended; } >/var/lib/edgeban/sandbox 2>&1
EOF
cat >/usr/local/bin/is-customer <<-EOF
	#!/bin/sh
	echo "\$1" >>/var/lib/edgeban/asked
	[ "\$1" = $bystander ]
EOF
chmod 755 /usr/local/bin/is-customer
configure docs/actions.md Commands '# jail.d/'
printf '         %s\n' report sandbox >>/etc/edgeban/jail.d/site.conf
block docs/actions.md ignorecommand ini >/etc/edgeban/jail.local
# This jail counts the same refusals, and would ban first.
printf '[nginx-limit-req]\nenabled = false\n' >>/etc/edgeban/jail.local
systemctl reload edgeban

flood "$bystander"
check "ignorecommand is asked" eventually grep "$bystander" /var/lib/edgeban/asked
flood "$abuser"
check "it lets a ban through" eventually is_dropped "$abuser"
check "it spares the customer" gets 200 "$bystander" /
check "fail2ban's cloudflare action calls its service" eventually prints "^POST api.cloudflare.com/.*$abuser" cat /run/calls
check "actionban sends the address and the lines" eventually prints "^POST example.com/bans ip=$abuser&lines=$abuser" cat /run/calls

eventually grep -q ended /var/lib/edgeban/sandbox
check "a command runs as edgeban" prints '^edgeban$' cat /var/lib/edgeban/sandbox
check "it cannot reach the firewall" prints 'Operation not permitted' cat /var/lib/edgeban/sandbox
check "it cannot write to /etc" prints 'Read-only file system' cat /var/lib/edgeban/sandbox
check "it cannot use sudo" prints 'no new privileges' cat /var/lib/edgeban/sandbox

systemctl restart edgeban
check "the restart lifts nothing" never_prints '^DELETE' cat /run/calls
edgeban unban "$abuser"
check "actionunban runs, after a restart too" eventually prints "^DELETE example.com/bans/$abuser" cat /run/calls
check_health
