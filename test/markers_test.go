package test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/edgeban/edgeban/internal/gate/markers"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

// banNetworks bans one address in each of so many /24s, from 11.0.0.1 on.
func banNetworks(t *testing.T, d *lab.Daemon, networks int) {
	t.Helper()
	var list strings.Builder
	for i := range networks {
		fmt.Fprintf(&list, "11.%d.%d.1\n", i/256, i%256)
	}
	equal(t, "a ban of many", d.Host.Execute(list.String(), d.Command("ban", "-")...).Status, 0)
}

func TestNginxAsksOnlyAboutSuspects(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Install(lab.Files{
		"edgeban.conf": gateListener + "gate_markers = DIR/markers\n[clients]\ntrusted_proxies = " + balancerAddr,
		"rules.conf":   "[rule office]\naddress = 192.0.2.77\naction = allow\n[rule attack]\nwhen = attack\naction = deny",
	})
	d.Prefix = []string{"sh", "-c", `umask 077; exec "$@"`, "sh"}
	d.Start()
	lab.Write(t, d.Path("edgeban-gate.conf"), strings.ReplaceAll(lab.Read(t, "../systemd/nginx/edgeban-gate.conf"), markers.DefaultFolder, d.Path("markers")))
	edge.Nginx(d.Dir, lab.NginxOptions{HTTP: `access_log DIR/access.log; open_file_cache max=100; open_file_cache_errors on;
		set_real_ip_from ` + balancerAddr + `; include ` + snippetFolder(t) + `/edgeban-http.conf;
		server { listen 80; include DIR/edgeban-gate.conf; }`})
	balancer := network.Client(balancerAddr)
	status := func(addr string) int { return balancer.Get(site4+"/index.html", "X-Real-IP: "+addr).Status }
	asked := func(addr string) bool {
		before := d.Metric("edgeban_gate_requests_total")
		equal(t, "the answer to "+addr, status(addr), 200)
		return d.Metric("edgeban_gate_requests_total") > before
	}
	awaitQuiet := func() {
		t.Helper()
		lab.Eventually(t, "nginx asks about suspects only", func() bool { return d.Status().Gate.WhyAll == "" && !asked("198.19.0.1") })
	}
	awaitQuiet()
	equal(t, "the rights of the folder and a marker", edge.Run("stat", "-c", "%a", d.Path("markers"), d.Path("markers/quiet")), "711\n644\n")

	banned := map[string][]string{
		abuserAddr:          {abuserAddr, "::ffff:" + abuserAddr, "64:ff9b::cb00:7109"},
		"198.18.0.0/16":     {"198.18.0.0", "198.18.255.255"},
		"2001:db8:a:b::/64": {"2001:db8:a:b::1"},
		"2001:db8:c::/64":   {"2001:db8:c::", "2001:db8:c:0:1:2:3:4"},
		"2001:db9::/47":     {"2001:db9::1", "2001:db9:0:1::", "2001:db9:0:1:2:3:4:5", "2001:db9:1::1"},
		"2600::/64":         {"2600::1", "2600::1:2:3:4"},
		"2001:0:5::/64":     {"2001:0:5::9"},
	}
	for prefix, addrs := range banned {
		equal(t, "before the ban", status(addrs[0]), 200)
		d.Run("ban", prefix)
		for _, addr := range addrs {
			equal(t, addr, status(addr), 429)
		}
	}
	for addr, isSuspect := range map[string]bool{bystanderAddr: true, "203.0.114.9": false, "::ffff:203.0.114.9": false, "2001:db8::1": false, "2001:db8:b::1": false} {
		equal(t, "nginx asks about "+addr, asked(addr), isSuspect)
	}

	d.Run("mode", "attack")
	equal(t, "under a rule", status("198.19.0.1"), 403)
	d.Run("mode", "normal")
	awaitQuiet()
	lab.Must(t, os.RemoveAll(d.Path("markers")))
	equal(t, "a banned client without the folder", status(abuserAddr), 429)
	awaitQuiet()

	d.Kill()
	d.Start()
	awaitQuiet()
	d.Log(lab.AccessLines(30, "192.0.3.1", 429))
	lab.Eventually(t, "a jail's ban bites", func() bool { return status("192.0.3.1") == 429 })
	banNetworks(t, d, 3000)
	equal(t, "the last of them", status("11.11.183.1"), 429)
	awaitQuiet()
	d.Run("ban", "--force", "12.0.0.0/7")
	equal(t, "under a very wide ban", status("13.1.2.3"), 429)
	contains(t, d.Run("status"), "about every request, since a ban is wider than /8")
	equal(t, "nginx's errors", regexp.MustCompile("markers|uninitialized").FindString(lab.Read(t, d.Path("error.log"))), "")

	d.Stop()
	d.Configure(lab.Files{"edgeban.local": "[listen]\ngate_markers = DIR/access.log/markers"})
	contains(t, d.Start().AwaitProblem(health.Gate), "not a directory")
	equal(t, "a banned client without markers", status(abuserAddr), 429)
}

func TestTheDefaultMarkersFitTheSnippetAndNeverOutliveTheirKeeper(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.WithOwnFiles().Install(lab.Files{"edgeban.local": gateListener + "control = /run/edgeban/control.sock"})
	d.Host.Shell("mkdir /var/log/nginx")
	shippedSite(t, d.Start(), "")
	lab.Eventually(t, "the markers are written", func() bool { return d.Status().Gate.WhyAll == "" })
	balancer := network.Client(balancerAddr)
	equal(t, "a visitor", balancer.Get(site4, "X-Forwarded-For: "+abuserAddr).Status, 200)
	equal(t, "questions", d.Metric("edgeban_gate_requests_total"), 0)

	d.Kill()
	d.Configure(lab.Files{"edgeban.conf": "[listen]\ngate_markers = off"})
	d.Start().Run("ban", abuserAddr)
	equal(t, "a banned client", balancer.Get(site4, "X-Forwarded-For: "+abuserAddr).Status, 429)
}

func TestMarkersLeaveInodesForOtherPrograms(t *testing.T) {
	const inodes = 200
	_, edge := newEdge(t)
	d := edge.Install(lab.Files{"edgeban.conf": gateListener + "gate_markers = DIR/small/markers"})
	lab.Must(t, os.Mkdir(d.Path("small"), 0o755))
	lab.Must(t, unix.Mount("tmpfs", d.Path("small"), "tmpfs", 0, fmt.Sprint("nr_inodes=", inodes)))
	t.Cleanup(func() { lab.Must(t, unix.Unmount(d.Path("small"), unix.MNT_DETACH)) })
	d.Start()
	banNetworks(t, d, inodes/2)
	lab.Eventually(t, "nginx asks about suspects only", func() bool { return d.Status().Gate.WhyAll == "" })
	banNetworks(t, d, 10*inodes)
	lab.Eventually(t, "nginx asks about everyone", func() bool { return strings.Contains(d.Status().Gate.WhyAll, "too many networks") })
	for i := range inodes / 5 {
		lab.Write(t, d.Path(fmt.Sprint("small/other", i)), "")
	}
}
