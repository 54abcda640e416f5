package test

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/edgeban/edgeban/test/lab"
)

const unitFile = "../systemd/edgeban.service"

func TestTheUnitIsValidAndConfined(t *testing.T) {
	t.Parallel()
	unit := filepath.Join(lab.Dir(t), "edgeban.service")
	lab.Write(t, unit, strings.ReplaceAll(lab.Read(t, unitFile), "/usr/bin/edgeban", lab.Binary()))
	verified := lab.Execute(t, "", "systemd-analyze", "verify", "--recursive-errors=no", "--man=no", unit)
	equal(t, "systemd's objections", verified.Stderr, "")
	rated := lab.Execute(t, "", "systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
	equal(t, rated.Stdout, rated.Status, 0)
}

func TestTheDaemonWorksAsTheUnitsUserAndItsWatchdogSeesAStuckPipeline(t *testing.T) {
	lab.NeedUsers(t)
	network, edge := newEdge(t)
	const user, adm = 61234, 4
	d := edge.Install(nil)
	contains(t, lab.Read(t, unitFile), "\nSupplementaryGroups=adm systemd-journal\nAmbientCapabilities=CAP_NET_ADMIN\nCapabilityBoundingSet=CAP_NET_ADMIN\n")
	lab.Must(t, os.Chown(d.Dir, user, user))
	lab.Must(t, os.Chown(d.Path("access.log"), 0, adm))
	lab.Must(t, os.Chmod(d.Path("access.log"), 0o640))
	systemd, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: d.Path("notify")})
	lab.Must(t, err)
	defer systemd.Close()
	lab.Must(t, os.Chmod(d.Path("notify"), 0o666))
	next := func(within time.Duration) string {
		message := make([]byte, 100)
		lab.Must(t, systemd.SetReadDeadline(time.Now().Add(within)))
		n, _ := systemd.Read(message)
		return string(message[:max(n, 0)])
	}
	// The daemon logs each ban, so a journal that nobody reads stops the pipeline.
	lab.Must(t, unix.Mkfifo(d.Path("journal"), 0o600))
	journal, err := os.OpenFile(d.Path("journal"), os.O_RDWR, 0)
	lab.Must(t, err)
	defer journal.Close()
	d.Process = edge.Start(slices.Concat([]string{"sh", "-c", `exec "$@" 2>"$0"`, d.Path("journal"), "env", "NOTIFY_SOCKET=" + d.Path("notify"), "WATCHDOG_USEC=3000000",
		"setpriv", "--reuid=61234", "--regid=61234", "--groups=4", "--no-new-privs", "--bounding-set=-all,+net_admin", "--inh-caps=-all,+net_admin", "--ambient-caps=+net_admin"}, d.Command("run"))...)
	equal(t, "the first messages", next(lab.Timeout)+" "+next(lab.Timeout), "READY=1 WATCHDOG=1")
	d.Log(lab.AccessLines(30, abuserAddr, 429))
	network.Client(abuserAddr).AwaitDrop(web4)
	d.Run("reload")
	equal(t, "healthy", d.Status().Healthy, true)

	for _, addr := range lab.Addrs("198.18.0.1", 1000) {
		d.Log(lab.AccessLines(30, addr, 429))
	}
	lab.Eventually(t, "the watchdog is no longer fed", func() bool { return next(3*time.Second) == "" })
	equal(t, "the daemon runs", d.Running(), true)
	go func() { _, _ = journal.WriteTo(d.Process) }() // ends with Close
	equal(t, "once it goes on", next(lab.Timeout), "WATCHDOG=1")
	d.Signal(unix.SIGTERM)
	lab.Eventually(t, "it says that it stops", func() bool { return next(time.Second) == "STOPPING=1" })
}

// cloneOfThisTree also has the changes that are not committed.
func cloneOfThisTree(t *testing.T, host *lab.Host) string {
	dir := lab.Dir(t)
	host.Run("sh", "-ec", `mkdir "$0/origin"; tar -C .. --exclude=./.git --exclude=./bin --exclude=./dist -c . | tar -C "$0/origin" -x --no-same-owner; cd "$0/origin"
		git init -q; git add -A; git -c user.name=lab -c user.email=lab@example.com -c commit.gpgsign=false commit -qm all; git clone -q "file://$0/origin" "$0/clone"`, dir)
	return filepath.Join(dir, "clone")
}

func bansAFlood(t *testing.T, binary, snippets string) *lab.Daemon {
	network := lab.NewNetwork(t)
	d := network.Host(edge4).Install(nil)
	abuser := network.Client(abuserAddr)
	d.Host.Nginx(d.Dir, lab.NginxOptions{HTTP: "access_log DIR/access.log; include " + snippets + "/edgeban-http.conf;" + limitedSite})
	d.Process = d.Host.Start("env", "-C", "/", binary, "run", "-c", d.Path("etc"))
	lab.Eventually(t, "it runs", func() bool { return strings.Contains(d.Output(), "msg=running") })
	abuser.Flood(40, site4+"/limited")
	abuser.AwaitDrop(web4)
	d.Stop()
	return d
}

func TestThePackageAndMakeInstallEachDoTheMainJob(t *testing.T) {
	lab.NeedUsers(t)
	_, builder := newEdge(t)
	clone := cloneOfThisTree(t, builder)
	prefix := lab.Dir(t)
	root := lab.Dir(t)
	nfpm, err := filepath.Abs("../bin/nfpm") // which make test builds, since the lab has no network
	lab.Must(t, err)
	builder.Run("make", "-C", clone, "install", "PREFIX="+prefix)
	builder.Run("make", "-C", clone, "deb", "NFPM="+nfpm)
	debs, _ := filepath.Glob(clone + "/dist/*.deb")
	deb := filepath.Join(lab.Dir(t), "edgeban.deb")
	lab.Must(t, os.Rename(debs[0], deb))
	lab.Must(t, os.RemoveAll(filepath.Dir(clone)))
	bansAFlood(t, prefix+"/bin/edgeban", prefix+"/share/edgeban/nginx")
	contains(t, lab.Read(t, prefix+"/lib/systemd/system/edgeban.service"), "ExecStart="+prefix+"/bin/edgeban run")

	lab.Write(t, root+"/var/lib/dpkg/status", "")
	dpkgCommand := func(args ...string) []string {
		return append([]string{"dpkg", "--root=" + root, "--log=/dev/null", "--force-script-chrootless", "--force-depends"}, args...)
	}
	dpkg := func(on *lab.Host, args ...string) string { return on.Run(dpkgCommand(args...)...) }
	contains(t, dpkg(builder, "-i", deb), "To begin")
	contains(t, lab.Read(t, root+"/etc/passwd"), "edgeban:")
	contains(t, builder.Run("dpkg", "-c", deb), "/usr/lib/systemd/system/edgeban.service", "/man8/edgeban.8.gz", "/bash-completion/completions/edgeban", "/zsh/vendor-completions/_edgeban")
	contains(t, builder.Run(root+"/usr/bin/edgeban", "version"), "edgeban "+strings.TrimSpace(builder.Run("dpkg-deb", "-f", deb, "Version"))+" ")
	builder.Run(root+"/usr/bin/edgeban", "check", "-c", root+"/etc/edgeban")
	lab.Append(t, root+"/etc/edgeban/edgeban.conf", "# mine\n")
	dpkg(builder, "-i", deb)
	contains(t, lab.Read(t, root+"/etc/edgeban/edgeban.conf"), "# mine")

	edge := bansAFlood(t, root+"/usr/bin/edgeban", root+"/usr/share/edgeban/nginx").Host
	edge.Run("nft", "add table inet theirs")
	lab.Write(t, root+"/etc/nginx/sites-enabled/shop", "server {\n  include /usr/share/edgeban/nginx/edgeban-gate.conf;\n  # include edgeban-proxy.conf;\n}\n")
	lab.Must(t, os.Symlink("/usr/share/edgeban/nginx/edgeban-http.conf", root+"/etc/nginx/edgeban.conf"))
	removal := edge.Execute("", dpkgCommand("--remove", "edgeban")...)
	fails(t, removal, 0, "will not start without them", "sites-enabled/shop:2:  include /usr/share/edgeban/nginx/edgeban-gate.conf;", "/etc/nginx/edgeban.conf: a link to")
	equal(t, "a comment is named", strings.Contains(removal.Stderr, "shop:3"), false)
	contains(t, edge.Run("nft", "list tables"), "edgeban")
	dpkg(edge, "--purge", "edgeban")
	equal(t, "the tables after a purge", edge.Run("nft", "list tables"), "table inet theirs\n")
}

func TestTheManPageNamesEveryCommand(t *testing.T) {
	t.Parallel()
	page := strings.ReplaceAll(lab.Read(t, "../systemd/edgeban.8"), `\-`, "-")
	commands := regexp.MustCompile(`(?m)^  ([a-z-]+)  +[A-Z]`).FindAllStringSubmatch(lab.Execute(t, "", lab.Binary(), "--help").Stdout, -1)
	equal(t, "there are commands", len(commands) > 15, true)
	for _, command := range commands {
		equal(t, command[1], regexp.MustCompile(`(?m)^\.B.* `+command[1]+`\b`).MatchString(page), true)
	}
}
