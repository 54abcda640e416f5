package lab

import (
	_ "embed" // for the stand-in for systemctl
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

//go:embed systemctl.sh
var systemctl string

// furnishDebian lets packages come and go without a trace on the machine, and takes out what the machine's owner may have added.
const furnishDebian = `mkdir /run/usr /run/usr-work
mount -t overlay -o lowerdir=/usr,upperdir=/run/usr,workdir=/run/usr-work overlay /usr
for folder in /usr/local /var/cache /var/www /srv; do mount -t tmpfs -o mode=755 tmpfs $folder; done
rm -rf /etc/edgeban /etc/systemd/system/edgeban* /etc/apt/* /etc/nginx/conf.d/* /etc/nginx/sites-*/* /etc/nginx/modules-enabled/*
sed -i 's/^worker_processes .*/worker_processes 2;/' /etc/nginx/nginx.conf
mkdir -p /run/systemd/system /var/lib/nginx /var/lib/dpkg/updates /var/lib/dpkg/info /var/lib/apt/lists /var/log/apt
mkdir /etc/apt/apt.conf.d /etc/apt/preferences.d /etc/apt/sources.list.d
touch /var/lib/dpkg/status
install -d -g adm /var/log/nginx
install -m 640 -o www-data -g adm /dev/null /var/log/nginx/access.log
install -m 640 -o www-data -g adm /dev/null /var/log/nginx/error.log`

// AsDebian returns the host as an operator finds a new server: with Debian's nginx.conf but no site, and with no service running.
// Scripts stand in for sudo and systemctl.
func (h *Host) AsDebian() *Host {
	h.t.Helper()
	h = h.WithOwnFiles()
	h.Shell(furnishDebian)
	h.addCommand("sudo", "#!/bin/sh\nexec \"$@\"\n")
	h.addCommand("systemctl", systemctl)
	h.t.Cleanup(h.killServices)
	return h
}

// addCommand replaces the real one, since apt runs a package's scripts without /usr/local in PATH.
func (h *Host) addCommand(name, script string) {
	h.t.Helper()
	h.Run("sh", "-ec", `rm -f "$0"; printf %s "$1" >"$0"; chmod 755 "$0"`, "/usr/bin/"+name, script)
}

func (h *Host) killServices() {
	for _, file := range []string{"/run/nginx.pid", "/run/edgeban.pid", "/run/fail2ban/fail2ban.pid"} {
		text, _ := os.ReadFile(h.Path(file)) // the service may not run
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err == nil {
			_ = syscall.Kill(-pid, syscall.SIGKILL) // its children, if it leads a group
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	if log, err := os.ReadFile(h.Path("/run/daemon.log")); err == nil && (h.t.Failed() || strings.Contains(string(log), "DATA RACE")) {
		h.t.Errorf("output of edgeban on %s:\n%s", h.Addr, log)
	}
}

// Save writes a file from within the host, and makes its folders. Through Path, a link would lead out to the machine's own files.
func (h *Host) Save(path, text string) {
	h.t.Helper()
	result := h.Execute(text, "sh", "-ec", `mkdir -p "${0%/*}"; cat >"$0"`, path)
	if result.Status != 0 {
		h.t.Fatal(result.Stderr)
	}
}

// Paste runs a command as in an operator's terminal, and answers yes to a question. It must succeed.
// Paste returns all that it has printed.
func (h *Host) Paste(command string) string {
	h.t.Helper()
	const path = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	result := h.Execute("y\n", "env", "-i", path, "GORACE="+os.Getenv("GORACE"), "timeout", "2m", "bash", "--norc", "-c", command)
	if result.Status != 0 {
		h.t.Fatalf("%s: exit status %d\n%s%s", command, result.Status, result.Stdout, result.Stderr)
	}
	return result.Stdout + result.Stderr
}

// stage runs make install into dist/stage of a new folder. To save a build, the program there is a script that runs the one under test.
func (h *Host) stage(tree, prefix string) (dir string) {
	h.t.Helper()
	dir = Dir(h.t)
	tree, err := filepath.Abs(tree)
	Must(h.t, err)
	h.outside().Run("sh", "-ec", `cd "$0"; ln -s "$1/Makefile" "$1/systemd" "$1/internal" "$1/docs" .
		mkdir bin; printf '#!/bin/sh\nexec %s "$@"\n' "$2" >bin/edgeban; chmod 755 bin/edgeban
		make install DESTDIR=dist/stage PREFIX="$3"`, dir, tree, Binary(), prefix)
	return dir
}

// outside is the host with the machine's files, among which the source tree is.
func (h *Host) outside() *Host {
	plain := *h
	plain.root = ""
	plain.enter = nil
	return &plain
}

// InstallPackage builds the .deb of a source tree, and installs it on a host from AsDebian.
func (h *Host) InstallPackage(tree string) {
	h.t.Helper()
	dir := h.stage(tree, "/usr")
	nfpm, err := filepath.Abs(tree + "/bin/nfpm") // which make test builds, since the lab has no network
	Must(h.t, err)
	h.outside().Run("env", "-C", dir, "GOARCH=all", "VERSION=1", nfpm, "package", "-f", "systemd/package/nfpm.yaml", "-t", "edgeban.deb")
	h.Paste("dpkg --force-depends --install " + dir + "/edgeban.deb")
}

// InstallWithMake is InstallPackage for those who run make install.
func (h *Host) InstallWithMake(tree string) {
	h.t.Helper()
	h.Run("cp", "-r", h.stage(tree, "/usr/local")+"/dist/stage/usr/local/.", "/usr/local")
}
