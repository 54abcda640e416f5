package test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

func logrotate(t *testing.T, d *lab.Daemon, how string) {
	t.Helper()
	lab.Write(t, d.Path("logrotate.conf"), fmt.Sprintf("%s {\nrotate 20\n%s\n}\n", d.Path("access.log"), how))
	d.Host.Run("logrotate", "--force", "--state", d.Path("logrotate.state"), d.Path("logrotate.conf"))
}

func linesOnDisk(t *testing.T, d *lab.Daemon) (n int) {
	t.Helper()
	paths, err := filepath.Glob(d.Path("access.log*"))
	lab.Must(t, err)
	for _, path := range paths {
		n += strings.Count(lab.Read(t, path), "\n")
	}
	return n
}

func TestNoLineIsLostOrCountedTwiceOverRotationUnderLoad(t *testing.T) {
	for name, buffering := range map[string]string{"unbuffered": "", "buffered": "buffer=64k flush=1s"} {
		t.Run(name, func(t *testing.T) {
			network, edge := newEdge(t)
			d := edge.Edgeban(nil)
			nginx := edge.Nginx(d.Dir, lab.NginxOptions{Main: "worker_processes 2;", HTTP: "access_log DIR/access.log combined " + buffering + ";" + limitedSite})
			visitor := network.Client(bystanderAddr)

			rotating, finish := context.WithTimeout(t.Context(), lab.Timeout)
			defer finish()
			var load sync.WaitGroup
			var sent [3]int
			for i := range sent {
				load.Go(func() {
					for ; rotating.Err() == nil; sent[i]++ {
						if _, err := visitor.Try(t.Context(), http.MethodGet, site4, ""); err != nil {
							t.Error(err)
							return
						}
					}
				})
			}
			for range 5 {
				// The old file is written to for a while after its renaming, and the new one is seen before its own.
				logrotate(t, d, fmt.Sprintf("create\npostrotate\nsleep 0.4; kill -USR1 %d\nendscript", nginx.PID()))
				d.Run("reload")
				time.Sleep(200 * time.Millisecond)
			}
			finish()
			load.Wait()

			total := sent[0] + sent[1] + sent[2]
			lab.Eventually(t, "nginx has flushed", func() bool { return linesOnDisk(t, d) == total })
			d.AwaitMetric("edgeban_log_lag_bytes", 0)
			d.AwaitMetric("edgeban_log_lines_total", total)
			d.AwaitMetric("edgeban_log_unparsed_total", 0)
		})
	}
}

func TestLinesThatCopytruncateMovedAreRead(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(nil)
	d.Log(lab.AccessLines(10, abuserAddr, 429))
	d.AwaitMetric("edgeban_log_lines_total", 10)

	d.Pause()
	d.Log(lab.AccessLines(7, abuserAddr, 429))
	logrotate(t, d, "copytruncate")
	d.Log(lab.AccessLines(50, bystanderAddr, 200) + lab.AccessLines(13, abuserAddr, 429)) // longer than before
	d.Resume()
	d.AwaitBanned(abuserAddr)
	d.AwaitMetric("edgeban_log_lines_total", 80)
}

func TestACopyOfALogIsNotCountedAgain(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(lab.Files{"jail.local": "[nginx-429]\nlogpath = DIR/access*.log"})
	d.Log(lab.AccessLines(17, bystanderAddr, 429))
	d.AwaitMetric("edgeban_log_lines_total", 17)
	time.Sleep(2500 * time.Millisecond) // younger lines could have been written twice
	edge.Run("cp", d.Path("access.log"), d.Path("access-backup.log"))
	edge.Run("sed", "-i", "$d", d.Path("access.log"))
	time.Sleep(time.Second) // for a scan
	d.Log(lab.AccessLines(30, abuserAddr, 429))
	d.AwaitBanned(abuserAddr)
	d.AwaitMetric("edgeban_log_lines_total", 47)
}

func TestARestartResumesAcrossOneRotation(t *testing.T) {
	for _, how := range []string{"create", "copytruncate", "create\ndateext", "create\ncompress\ndelaycompress"} {
		t.Run(how, func(t *testing.T) {
			_, edge := newEdge(t)
			d := edge.Install(nil)
			d.Log(lab.AccessLines(40, "203.0.113.40", 429)) // a first start begins at the end
			d.Start().Log(lab.AccessLines(3, bystanderAddr, 200))
			d.AwaitMetric("edgeban_log_lines_total", 3)
			d.Stop()

			d.Log(lab.AccessLines(20, abuserAddr, 429))
			logrotate(t, d, how)
			d.Log(lab.AccessLines(10, abuserAddr, 429))
			d.Start().AwaitBanned(abuserAddr)
			d.AwaitMetric("edgeban_log_lines_total", 30)
		})
	}
}

func TestALogThatWasRotatedOutOfReachIsReported(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(nil)
	d.Log(lab.AccessLines(3, bystanderAddr, 200))
	d.AwaitMetric("edgeban_log_lines_total", 3)
	d.Stop()
	logrotate(t, d, "create\ncompress")
	contains(t, d.Start().AwaitProblem(health.LogGap), "delaycompress")
}

func TestLogsAndFoldersThatComeLaterAreRead(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Edgeban(lab.Files{"jail.local": "[nginx-429]\nlogpath = DIR/sites/*/access.log DIR/sites/a/*"})
	contains(t, d.AwaitProblem(health.LogMissing), "matches no file")
	lab.Write(t, d.Path("sites/a/access.log"), lab.AccessLines(15, abuserAddr, 429))
	lab.Write(t, d.Path("elsewhere.log"), lab.AccessLines(15, abuserAddr, 429))
	lab.Must(t, os.Mkdir(d.Path("sites/b"), 0o755))
	lab.Must(t, os.Symlink(d.Path("elsewhere.log"), d.Path("sites/b/access.log")))
	d.AwaitBanned(abuserAddr)
	d.AwaitMetric("edgeban_log_lines_total", 30)
	equal(t, "the problem", d.Problem(health.LogMissing), "")
}

func TestAnEditedLogBansNobody(t *testing.T) {
	for name, script := range map[string]string{
		"first line cut":     "sed -i 1d access.log",
		"every line changed": "sed -i.bak s/curl/something/ access.log",
		"rewritten in place": "sed s/curl/something/ access.log > edit && cat edit > access.log",
		"filtered to a log":  "sleep 2; tail -n 15 access.log > found.log",
	} {
		t.Run(name, func(t *testing.T) {
			_, edge := newEdge(t)
			d := edge.Edgeban(lab.Files{"jail.local": "[nginx-429]\nlogpath = DIR/access.log DIR/found*.log"})
			d.Log(lab.AccessLines(1, "203.0.113.40", 200) + lab.AccessLines(16, bystanderAddr, 429))
			d.AwaitMetric("edgeban_log_lines_total", 17)
			edge.Run("sh", "-c", "cd "+d.Dir+" && "+script)
			d.AwaitProblem(health.LogGap)
			time.Sleep(1100 * time.Millisecond) // lines of the same second cannot be told from the old ones
			d.Log(lab.AccessLines(30, abuserAddr, 429))
			d.AwaitBanned(abuserAddr)
			d.AwaitMetric("edgeban_log_lines_total", 47)
		})
	}
}

const appJail = "[app]\nenabled = true\nlogpath = DIR/app.log\nmaxretry = 5\nfindtime = 10m\n"

var appFiles = lab.Files{"jail.local": appJail, "filter.d/app.conf": "[Definition]\nfailregex = Failed login for .* from <HOST>$"}

func appLine(at time.Time, user, addr string) string {
	return at.Format("2006/01/02 15:04:05") + " [I] Failed login for " + user + " from " + addr + "\n"
}

func TestOldLinesInAnotherZoneOrWithoutADateAreNotSimultaneous(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Install(appFiles)
	d.Prefix = []string{"env", "TZ=America/Los_Angeles"}
	lab.Write(t, d.Path("app.log"), "")
	d.Start().Stop()
	for hours := range 5 {
		lab.Append(t, d.Path("app.log"), appLine(time.Now().UTC().Add(time.Duration(hours-4)*time.Hour), "ann", bystanderAddr))
	}
	contains(t, d.Start().AwaitProblem(health.LogGap), "5 old lines", "logtimezone in [app]")
	lab.Append(t, d.Path("app.log"), strings.Repeat(appLine(time.Now().UTC(), "bob", abuserAddr), 5))
	d.AwaitBanned(abuserAddr)

	lab.Write(t, d.Path("undated.log"), strings.Repeat("Failed login for ann from "+bystanderAddr+"\n", 5))
	replayed := d.Try("replay", "--json", d.Path("undated.log"))
	equal(t, "the bans", replayed.Stdout, "")
	contains(t, replayed.Stderr, "no date")
}

func TestAUserNameDoesNotChangeHowALogIsRead(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Install(appFiles)
	planted := "x\n2026/01/02 15:04:05 [error] 7#7: *1 y"
	lab.Write(t, d.Path("app.log"), appLine(time.Now(), "a#: b", "203.0.113.40"))
	d.Start()
	lab.Append(t, d.Path("app.log"), appLine(time.Now(), planted, "203.0.113.40")+strings.Repeat(appLine(time.Now(), "a#: b", abuserAddr), 5))
	d.AwaitBanned(abuserAddr)
	equal(t, "the problem", d.Problem(health.LogMismatch), "")
	contains(t, d.Run("replay", d.Path("app.log")), abuserAddr)
	if checked := d.Try("check"); strings.Contains(checked.Stdout+checked.Stderr, "is an error log") {
		t.Fatal(checked)
	}
}

func TestTheKindOfALogCanBeDeclared(t *testing.T) {
	_, edge := newEdge(t)
	d := edge.Install(appFiles)
	d.Configure(lab.Files{"edgeban.conf": "[log DIR/app.log]\nkind = Text"})
	lab.Write(t, d.Path("app.log"), "2026/01/02 15:04:05 [error] 7#7: as if by nginx\n")
	d.Start()
	lab.Append(t, d.Path("app.log"), strings.Repeat(appLine(time.Now(), "bob", abuserAddr), 5))
	d.AwaitBanned(abuserAddr)
}
