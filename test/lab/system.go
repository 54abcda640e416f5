package lab

import (
	"path/filepath"
	"strconv"
	"strings"
)

// furnishSystem gives a new mount namespace its own copy of /etc, and empty folders for all that services write.
// Its /dev has links to the devices, and one to its own journald.
const furnishSystem = `set -e
for folder in /run /var/log /var/lib /var/spool /var/mail /home /usr/local/bin; do mount -t tmpfs -o mode=755 tmpfs $folder; done
cp -a /etc /run/etc
mount --bind /run/etc /etc
mkdir /run/dev
mount --rbind /dev /run/dev
mount -t tmpfs -o mode=755 tmpfs /dev
ln -s /run/dev/* /dev/
rm -f /dev/log /dev/kmsg /dev/console
ln -s /run/systemd/journal/dev-log /dev/log
rm -f /etc/machine-id
echo 0123456789abcdef0123456789abcdef > /etc/machine-id
echo furnished
exec sleep infinity`

// WithOwnFiles returns the host with a file system on which Debian's services can run as they are packaged, and can be
// changed at will. The folders from Dir are the same within and without.
func (h *Host) WithOwnFiles() *Host {
	h.t.Helper()
	NeedUsers(h.t)
	holder := h.Start("unshare", "--mount", "sh", "-c", furnishSystem)
	holder.AwaitOutput("furnished")
	own := *h
	own.root = filepath.Join("/proc", strconv.Itoa(holder.PID()), "root")
	own.enter = []string{"nsenter", "--mount", "--target", strconv.Itoa(holder.PID())}
	return &own
}

// Path is where a test finds one of the host's files.
func (h *Host) Path(path string) string { return filepath.Join(h.root, path) }

// Shell runs a script that must succeed.
func (h *Host) Shell(script string) string {
	h.t.Helper()
	return h.Run("sh", "-ec", script)
}

// Journald starts one on a host with its own files. The group systemd-journal can read what it writes.
func (h *Host) Journald() *Process {
	h.t.Helper()
	Write(h.t, h.Path("/etc/systemd/journald.conf"), "[Journal]\nStorage=volatile\nAudit=no\nReadKMsg=no\nForwardToWall=no\nRateLimitBurst=0\n")
	h.Shell("install -d -m 2755 -g systemd-journal /run/log/journal /run/log/journal/$(cat /etc/machine-id)")
	journald := h.Start("/lib/systemd/systemd-journald")
	Eventually(h.t, "journald runs", func() bool { return strings.Contains(h.Execute("", "journalctl").Stdout, "Journal started") })
	return journald
}

// SSHD starts OpenSSH's server with Debian's settings, on a host with its own files.
func (h *Host) SSHD() {
	h.t.Helper()
	h.Shell("mkdir -p /run/sshd; cp /usr/share/openssh/sshd_config /etc/ssh; rm -f /etc/ssh/ssh_host_*; ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key")
	h.Start("/usr/sbin/sshd", "-D", "-h", "/etc/ssh/ssh_host_ed25519_key")
	h.awaitListener("sshd")
}

const postfixSettings = `compatibility_level = 3.6
myhostname = edge.example
mydestination = localhost, example.com
alias_maps =
local_recipient_maps =
luser_relay = root@localhost
smtpd_peername_lookup = no
smtpd_sasl_auth_enable = yes
maillog_file = /var/log/mail.log
`

// Postfix starts a mail server that asks for passwords, on a host with its own files. It delivers all mail for example.com to /var/mail/root.
func (h *Host) Postfix() {
	h.t.Helper()
	Write(h.t, h.Path("/etc/postfix/main.cf"), postfixSettings)
	h.Shell("cp /usr/share/postfix/master.cf.dist /etc/postfix/master.cf; postconf -F '*/*/chroot = n'; mkdir /var/spool/postfix; postfix post-install create-missing")
	h.Start("/usr/lib/postfix/sbin/master", "-d")
	h.awaitListener("master")
}

func (h *Host) awaitListener(program string) {
	h.t.Helper()
	Eventually(h.t, program+" listens", func() bool { return strings.Contains(h.Run("ss", "-Hltnp"), `"`+program+`"`) })
}

// AsService makes the daemon run with the rights that its unit gives it.
func (d *Daemon) AsService() *Daemon {
	d.Host.Run("chown", "nobody", d.Dir)
	d.Prefix = []string{"setpriv", "--reuid=nobody", "--regid=nogroup", "--groups=adm,systemd-journal", "--no-new-privs",
		"--bounding-set=-all,+net_admin", "--inh-caps=+net_admin", "--ambient-caps=+net_admin"}
	return d
}
