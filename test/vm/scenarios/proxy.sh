# shellcheck shell=bash disable=SC2154 # guest/clients.sh names the clients
# The proxy: its socket over a restart and a crash, and the WAF inside the unit's sandbox.

has_restarted() {
	prints '^1$' systemctl show --value --property NRestarts edgeban && systemctl is-active edgeban
}

start_application
install_package
echo 'client_max_body_size 20m;' >/etc/nginx/conf.d/uploads.conf
add_limits
block docs/limiter.md 'Guarding a path' nginx | serve_site
configure docs/limiter.md 'Guarding a path'
configure docs/limiter.md 'Zones and routes'
configure docs/waf.md 'Start with detect'
start_edgeban

check "a login passes the proxy" prints '^X-Rate[Ll]imit-Limit' request "$bystander" /login --include --data username=alice
check "a burst of logins is refused" prints 429 status_of "$abuser" '/login?[1-40]' --parallel --parallel-immediate --data username=alice

start_traffic "$bystander" /login
systemctl restart edgeban
systemctl restart edgeban
install_package
stop_traffic
check "no request fails over two restarts and an upgrade" traffic_got 200 "$bystander"

attack='/login?id=1%27%20OR%201=1--'
check "waf = detect lets an attack through" gets 200 "$abuser" "$attack"
check "edgeban waf lists it" prints 'rule 942100' edgeban waf

sed -i 's/^waf = detect/waf = block/' /etc/edgeban/limit.d/site.conf
systemctl reload edgeban
check "waf = block refuses it" prints WAF_BLOCKED request "$abuser" "$attack"

# upload CLIENT COMMENT sends a file of 8 MB and then a field, and leaves the body in /run/upload.
upload() {
	{
		printf -- '--part\r\nContent-Disposition: form-data; name="photo"; filename="photo.jpg"\r\n\r\n'
		head -c 8M /dev/urandom
		printf -- '\r\n--part\r\nContent-Disposition: form-data; name="comment"\r\n\r\n%s\r\n--part--\r\n' "$2"
	} >/run/upload
	request "$1" /login/photo --header 'Content-Type: multipart/form-data; boundary=part' --data-binary @/run/upload
}

received=$(upload "$bystander" 'My holiday')
check "an upload of 8 MB arrives whole" equal "$(sha256sum /run/upload | cut -d ' ' -f 1)" "$received"
check "an attack behind such a file is refused" prints WAF_BLOCKED upload "$abuser" "1' OR 1=1--"
check "no upload stays on the disk" never_prints . find /var/lib/edgeban/ /tmp /var/tmp -type f -size +4M
check "nor in a file that is deleted but open" eventually never_prints '/var/lib/.*deleted' ls -l "/proc/$(systemctl show --value --property MainPID edgeban)/fd"
check_health

systemctl kill --signal KILL edgeban
check "a request waits out a crash" gets 200 "$bystander" /login
check "systemd has restarted the daemon" eventually has_restarted

systemctl stop edgeban
check "a stopped proxy means 502 at once" gets 502 "$bystander" /login --max-time 10
