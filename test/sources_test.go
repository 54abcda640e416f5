package test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

// plantedPath makes nginx write lines that accuse the bystander into its error log.
func plantedPath() string {
	return "/x" + strings.NewReplacer("\n", "%0a", " ", "%20", `"`, "%22").Replace("\n"+lab.AccessLines(1, bystanderAddr, 429))
}

func TestInitSetsUpWhatNginxSendsToSyslog(t *testing.T) {
	for _, server := range []string{"unix:DIR/log.sock", "127.0.0.1:5140"} {
		t.Run(server[:4], func(t *testing.T) {
			h := newNginxHost(t)
			h.serve("access_log syslog:server=" + server + ",tag=shop; error_log syslog:server=" + server + ",nohostname;" + limitedSite)
			contains(t, h.init().Stderr, "edgeban is to listen on syslog:", "edgeban init --sshd")
			h.Start()
			h.warns()
			contains(t, h.init("--update").Stdout, "jail.d/00-nginx.conf is up to date")

			h.network.Client("203.0.113.66").Flood(40, site4+plantedPath())
			h.network.Client(abuserAddr).Flood(40, site4+"/limited.html")
			h.network.Client(thirdAddr).Flood(40, site4+"/default-status")
			h.AwaitBanned(abuserAddr, thirdAddr)
			equal(t, "problems", fmt.Sprint(h.Status().Problems), "[]")

			h.Stop()
			h.Start()
			h.network.Client("203.0.113.67").Flood(50, site4+"/limited.html")
			h.AwaitBanned(abuserAddr, thirdAddr, "203.0.113.67")
		})
	}
}

func TestInitLeavesTheSyslogAddressOfAnotherProgramAlone(t *testing.T) {
	h := newNginxHost(t)
	var other net.PacketConn
	lab.Must(t, h.Host.Do(func() (err error) {
		other, err = net.ListenPacket("udp", "127.0.0.1:5140")
		return err
	}))
	defer other.Close()
	h.serve("access_log syslog:server=127.0.0.1:5140;" + limitedSite)
	fails(t, h.tryInit(), 1, "edgeban cannot read access_log syslog:server=127.0.0.1:5140")

	h.Configure(lab.Files{"jail.local": "[DEFAULT]\nnginx_access_log = syslog:127.0.0.1:5140\nnginx_error_log = DIR/error.log\n"})
	contains(t, h.Start().AwaitProblem(health.LogUnreadable), "address already in use")
	lab.Must(t, other.Close())
	lab.Eventually(t, "the address is taken once it is free", func() bool { return h.Problem(health.LogUnreadable) == "" })
}

func TestSyslogTakesUDPOnlyFromListedSenders(t *testing.T) {
	network, edge := newEdge(t)
	d := edge.Edgeban(lab.Files{"edgeban.conf": "[listen]\nsyslog_senders = 192.0.2.2\n", "jail.local": "[nginx-429]\nlogpath = syslog::5140\nmaxretry = 1\n"})
	for sender, accused := range map[string]string{"192.0.2.2": abuserAddr, "192.0.2.3": bystanderAddr} {
		conn, err := network.Host(sender).Dial(t.Context(), "udp", "", edge4+":5140")
		lab.Must(t, err)
		_, err = fmt.Fprint(conn, "<190>", time.Now().Format(time.Stamp), " web nginx: ", lab.AccessLines(1, accused, 429))
		lab.Must(t, errors.Join(err, conn.Close()))
	}
	contains(t, d.AwaitProblem(health.LogRefused), "from 192.0.2.3", "syslog_senders")
	d.AwaitBanned(abuserAddr)
}

func TestAServiceIsReadFromTheJournalOnceItsUserIsNamed(t *testing.T) {
	_, edge := newEdge(t)
	edge = edge.WithOwnFiles()
	jails := "[DEFAULT]\nnginx_access_log = journal:SYSLOG_IDENTIFIER=nginx\n[nginx-429]\nlogpath = %(nginx_access_log)s\n"
	d := edge.Install(lab.Files{"jail.local": jails}).Start()
	contains(t, d.AwaitProblem(health.LogUnreadable), "journal:SYSLOG_IDENTIFIER=nginx may not be read", "No journal files")
	edge.Journald()
	asWorker := func(addr string) {
		edge.Execute(lab.AccessLines(30, addr, 429), "setpriv", "--reuid=www-data", "--clear-groups", "logger", "-t", "nginx")
	}
	asWorker(bystanderAddr)
	contains(t, d.AwaitProblem(health.LogRefused), "any user could have written them", "_UID=33")

	d.Configure(lab.Files{"jail.local": strings.Replace(jails, "=nginx", "=nginx _UID=33", 1)})
	d.Run("reload")
	edge.Execute(lab.AccessLines(30, bystanderAddr, 429), "setpriv", "--reuid=www-data", "--clear-groups", "systemd-cat", "-t", "nginx")
	asWorker(thirdAddr)
	d.AwaitBanned(thirdAddr)
}

func TestInitSetsUpWhatNginxSendsToTheJournal(t *testing.T) {
	for _, options := range []string{"tag=shop", "nohostname"} {
		t.Run(options, func(t *testing.T) {
			network, edge := newEdge(t)
			edge = edge.WithOwnFiles()
			edge.Journald()
			edge.Shell("mkdir /var/lib/nginx /var/log/nginx /run/systemd/system")
			d := edge.Install(nil)
			lab.Must(t, os.Remove(d.Path("etc/jail.d/00-lab.conf")))
			logs := "access_log syslog:server=unix:/dev/log," + options + "; error_log syslog:server=unix:/dev/log," + options + ";"
			nginx := edge.Nginx(d.Dir, lab.NginxOptions{HTTP: logs + limitedSite})
			lab.Write(t, d.Path("dump"), edge.Run("nginx", "-e", "stderr", "-T", "-c", nginx.Dir+"/nginx.conf"))
			d.Run("init", d.Path("dump"))
			// This nginx runs in no unit.
			edge.Shell("sed -i s/_SYSTEMD_UNIT=nginx.service/_COMM=nginx/ " + d.Path("etc/*.d/00-nginx.conf"))
			d.Start()
			network.Client("203.0.113.66").Flood(40, site4+plantedPath())
			network.Client(abuserAddr).Flood(40, site4+"/limited.html")
			network.Client(thirdAddr).Flood(40, site4+"/default-status")
			d.AwaitBanned(abuserAddr, thirdAddr)
			equal(t, "problems", fmt.Sprint(d.Status().Problems), "[]")
		})
	}
}

// wrap writes lines as a container runtime does, in pieces of a few bytes.
func wrap(t *testing.T, kind, stream, lines string) (pieces []string) {
	t.Helper()
	for line := range strings.Lines(lines) {
		for piece := range slices.Chunk([]byte(line), 60) {
			text, last := strings.CutSuffix(string(piece), "\n")
			now := time.Now().UTC().Format(time.RFC3339Nano)
			wrapped := now + " " + stream + " P " + text
			if last {
				wrapped = now + " " + stream + " F " + text
			}
			if kind == "docker" {
				object, err := json.Marshal(map[string]string{"log": string(piece), "stream": stream, "time": now})
				lab.Must(t, err)
				wrapped = string(object)
			}
			pieces = append(pieces, wrapped+"\n")
		}
	}
	return pieces
}

func TestAContainersLogIsReadWithItsStreamsApart(t *testing.T) {
	for _, kind := range []string{"docker", "cri"} {
		t.Run(kind, func(t *testing.T) {
			network, edge := newEdge(t)
			d := edge.Install(nil)
			lab.Must(t, os.Remove(d.Path("etc/jail.d/00-lab.conf")))
			edge.Nginx(d.Dir, lab.NginxOptions{HTTP: "access_log DIR/access.log;" + limitedSite})
			network.Client("203.0.113.66").Flood(40, site4+plantedPath())
			network.Client(abuserAddr).Flood(40, site4+"/limited.html")
			network.Client(thirdAddr).Flood(40, site4+"/default-status")
			lab.Eventually(t, "nginx has logged all", func() bool { return strings.Count(lab.Read(t, d.Path("access.log")), "\n") == 120 })
			contains(t, lab.Read(t, d.Path("error.log")), "\n"+bystanderAddr+" - - ")
			output := wrap(t, kind, "stdout", "/docker-entrypoint.sh: Configuration complete\n"+lab.Read(t, d.Path("access.log")))
			var log strings.Builder
			errorLines := wrap(t, kind, "stderr", lab.Read(t, d.Path("error.log")))
			for i := range max(len(output), len(errorLines)) {
				log.WriteString(strings.Join(slices.Concat(errorLines[min(i, len(errorLines)):min(i+1, len(errorLines))], output[min(i, len(output)):min(i+1, len(output))]), ""))
			}

			lab.Write(t, d.Path("container.log"), log.String())
			d.Configure(lab.Files{"jail.local": "[DEFAULT]\nnginx_access_log = DIR/container.log\nnginx_error_log = DIR/container.log\n"})
			contains(t, d.Run("check"), "set logwrapper = "+kind)
			d.Configure(lab.Files{"edgeban.conf": "[log DIR/container.log]\nlogwrapper = " + strings.ToUpper(kind)})
			contains(t, d.Run("check"), " 0 warnings")
			lab.Must(t, os.Rename(d.Path("container.log"), d.Path("copy")))
			replayed := d.Run("replay", d.Path("copy"))
			contains(t, replayed, abuserAddr+" ", thirdAddr)
			equal(t, "a replay bans the bystander", strings.Contains(replayed, bystanderAddr), false)
			contains(t, d.Run("test-filter", "nginx-429", d.Path("copy")), "MATCH "+abuserAddr)

			lab.Write(t, d.Path("container.log"), "")
			d.Start()
			lab.Append(t, d.Path("container.log"), log.String())
			d.AwaitBanned(abuserAddr, thirdAddr)
			equal(t, "problems", fmt.Sprint(d.Status().Problems), "[]")
		})
	}
}

func TestSyslogsOwnFileServesNginxAndSSHDAtOnce(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Install(lab.Files{"jail.local": "[DEFAULT]\nlogwrapper = syslog\n[nginx-429]\nlogpath = DIR/syslog\n[nginx-login]\nenabled = false\n[nginx-limit-req]\nenabled = false\n" +
		"[sshd]\nenabled = true\nlogpath = DIR/syslog\n"})
	lab.Write(t, d.Path("syslog"), "")
	d.Start()
	old, modern := time.Now().Format(time.Stamp), time.Now().Format(time.RFC3339Nano)
	lab.Append(t, d.Path("syslog"), strings.Repeat(old+" web nginx: "+lab.AccessLines(1, abuserAddr, 429), 30)+
		strings.Repeat(modern+" web sshd[7]: Failed password for root from "+thirdAddr+" port 4242 ssh2\n"+modern+" web cron[8]: nothing\n", 50))
	d.AwaitBanned(abuserAddr, thirdAddr)
	equal(t, "problems", fmt.Sprint(d.Status().Problems), "[]")

	lab.Append(t, d.Path("syslog"), strings.Repeat(old+" web shop[9]: "+lab.AccessLines(1, bystanderAddr, 429), 30))
	contains(t, d.AwaitProblem(health.LogRefused), "30 lines of", "they come from shop")
	d.AwaitBanned(abuserAddr, thirdAddr)
}
