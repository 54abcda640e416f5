package test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/snippet"
	"github.com/edgeban/edgeban/internal/survey"
	"github.com/edgeban/edgeban/test/lab"
)

const (
	gateListener  = "[listen]\ngate = 127.0.0.1:8430\n"
	proxyListener = "[listen]\nproxy = 127.0.0.1:8429\n"
)

// An nginxHost has an nginx, and an edgeban that knows nothing of it until init is run.
type nginxHost struct {
	*lab.Daemon
	t        *testing.T
	network  *lab.Network
	nginx    *lab.Nginx
	errorLog string
	snippets string
}

func newNginxHost(t *testing.T) *nginxHost {
	t.Helper()
	network, edge := newEdge(t)
	snippets := snippetFolder(t)
	h := &nginxHost{Daemon: edge.Install(nil), t: t, network: network, snippets: snippets}
	for _, name := range []string{"etc/jail.d/00-lab.conf", "access.log", "error.log"} {
		lab.Must(t, os.Remove(h.Path(name)))
	}
	return h
}

// writeSite takes the text of the http block.
func (h *nginxHost) writeSite(text string) {
	lab.Write(h.t, h.Path("site.conf"), strings.NewReplacer("DIR", h.Dir, "SNIPPETS", h.snippets, snippet.Folder, h.snippets).Replace(text))
}

func (h *nginxHost) serve(text string) {
	h.t.Helper()
	h.writeSite(text)
	h.restartNginx()
}

// restartNginx also empties the zones.
func (h *nginxHost) restartNginx() {
	h.t.Helper()
	if h.nginx != nil && h.nginx.Running() {
		h.nginx.Stop()
	}
	h.nginx = h.Host.Nginx(h.Dir, lab.NginxOptions{HTTP: "include DIR/site.conf;", ErrorLog: h.errorLog})
}

// wrapNginx returns a folder for PATH, whose nginx reads this host's configuration.
func (h *nginxHost) wrapNginx() string {
	path, err := exec.LookPath("nginx")
	lab.Must(h.t, err)
	lab.Write(h.t, h.Path("bin/nginx"), "#!/bin/sh\nexec "+path+" -e stderr -c "+h.Path("nginx.conf")+` "$@"`)
	lab.Must(h.t, os.Chmod(h.Path("bin/nginx"), 0o755))
	return h.Path("bin")
}

// checkWithPath leaves it to check to run the nginx that is in a folder.
func (h *nginxHost) checkWithPath(folder string, flags ...string) lab.Result {
	return h.Host.Execute("", append([]string{"env", "PATH=" + folder}, h.Command(append([]string{"check"}, flags...)...)...)...)
}

// withDump runs a command on the output of nginx -T.
func (h *nginxHost) withDump(args ...string) lab.Result {
	h.t.Helper()
	dump := h.Host.Run("nginx", "-e", "stderr", "-T", "-c", h.Path("nginx.conf"))
	return h.Host.Execute(dump, h.Command(append(args, "-")...)...)
}

func (h *nginxHost) tryInit(flags ...string) lab.Result {
	h.t.Helper()
	return h.withDump(append([]string{"init"}, flags...)...)
}

func (h *nginxHost) init(flags ...string) lab.Result {
	h.t.Helper()
	result := h.tryInit(flags...)
	equal(h.t, "init's status, with "+result.Stderr, result.Status, 0)
	return result
}

// check returns the warnings of check --strict.
func (h *nginxHost) check() (warnings []string) {
	h.t.Helper()
	result := h.withDump("check", "--strict", "--json", "--nginx")
	for _, advice := range lab.Decode[survey.Advice](h.t, result.Stdout) {
		warnings = append(warnings, strings.Join(append([]string{advice.Problem}, advice.Fix...), "\n"))
	}
	contains(h.t, result.Stdout+result.Stderr, "is valid")
	equal(h.t, "the status of check --strict", result.Status, min(len(warnings), 1))
	return warnings
}

// warns wants one warning for each phrase, and no other.
func (h *nginxHost) warns(phrases ...string) {
	h.t.Helper()
	warnings := h.check()
	text := strings.Join(warnings, "\n")
	contains(h.t, text, phrases...)
	equal(h.t, "the number of warnings in\n"+text, len(warnings), len(phrases))
}

// start empties the logs, so that the daemon reads all that is in them afterwards.
func (h *nginxHost) start() {
	h.t.Helper()
	for _, pattern := range []string{"*.log", "*/*.log"} {
		logs, _ := filepath.Glob(h.Path(pattern)) // the pattern is valid
		for _, log := range logs {
			lab.Must(h.t, os.Truncate(log, 0))
		}
	}
	h.Start()
}

// awaitLogsRead needs nginx to have written all that it will.
func (h *nginxHost) awaitLogsRead() {
	h.t.Helper()
	lab.Eventually(h.t, "all lines are read", func() bool {
		for _, log := range h.Status().Logs {
			if int(log.Lines) < strings.Count(lab.Read(h.t, log.Path), "\n") {
				return false
			}
		}
		return true
	})
}

// newCrowd returns a host that has every crowdAddr, and abuserAddr.
func (h *nginxHost) newCrowd() *lab.Host {
	crowd := h.network.Host("198.51.100.77", abuserAddr) // the first becomes a gateway, which is never banned
	crowd.Claim("198.18.0.0/16", h.Host)
	return crowd
}

func crowdAddr(i int) string { return fmt.Sprintf("198.18.%d.%d", i/250, 1+i%250) }

var editHeading = regexp.MustCompile(`^# \S+:(\d+), (inside|in place of) `)

// followPlan puts the lines that init --route prints where it says.
func (h *nginxHost) followPlan(path string) {
	h.t.Helper()
	lines := strings.Split(lab.Read(h.t, h.Path("site.conf")), "\n")
	edited := slices.Clone(lines)
	for paragraph := range strings.SplitSeq(h.init("--route", path).Stdout, "\n\n") {
		heading, text, _ := strings.Cut(paragraph, "\n")
		switch place := editHeading.FindStringSubmatch(heading); {
		case strings.Contains(heading, "http block") && !strings.Contains(strings.Join(lines, "\n"), "edgeban-http.conf"):
			edited[len(edited)-1] += "\n" + text
		case strings.Contains(heading, "edgeban.conf"):
			h.Configure(lab.Files{"edgeban.conf": text})
		case strings.Contains(heading, "limit.d"):
			h.Configure(lab.Files{"limit.d/login.conf": text})
		case place != nil:
			number, _ := strconv.Atoi(place[1])
			if end := closingLine(lines, number-1); place[2] == "inside" {
				edited[end] = text + "\n" + edited[end]
			} else {
				edited[number-1] = text
			}
		}
	}
	h.writeSite(strings.Join(edited, "\n"))
}

func closingLine(lines []string, opening int) int {
	depth := 0
	return opening + slices.IndexFunc(lines[opening:], func(line string) bool {
		depth += strings.Count(line, "{") - strings.Count(line, "}")
		return depth == 0
	})
}

func shippedRoutes(t *testing.T) lab.Files {
	return lab.Files{"edgeban.d/proxy.conf": proxyListener, "limit.d/auth.conf": lab.Read(t, "../systemd/limit.d/auth.conf")}
}

// application says who it is and what it was sent, and redirects after a login as frameworks do.
func application(name string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/missing":
			w.WriteHeader(http.StatusNotFound)
		case r.Method != http.MethodPost:
		case r.FormValue("password") != "right":
			w.WriteHeader(http.StatusUnauthorized)
		default:
			w.Header().Set("Set-Cookie", "session="+name)
			w.Header().Set("Location", "http://"+r.Host+"/home")
			w.WriteHeader(http.StatusSeeOther)
		}
		fmt.Fprintln(w, name, r.Method, r.Host, r.RequestURI, r.Header["X-Tenant"], r.Header["X-Forwarded-Port"], r.Header["Authorization"])
	})
}
