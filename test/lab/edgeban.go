package lab

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/health"
)

// Files maps names within a configuration folder to their text, in which DIR stands for the daemon's folder.
type Files map[string]string

// A Daemon is an edgeban on a host. Unless told otherwise, its built-in jails read
// access.log and error.log in its folder.
type Daemon struct {
	*Process
	Host *Host
	Dir  string
	// Prefix is put before the command that starts it.
	Prefix []string
}

const (
	baseSettings = "[daemon]\nstate_dir = DIR/state\nnode = NODE\n[listen]\ncontrol = DIR/control.sock\n"
	baseJails    = "[DEFAULT]\nwitness = DIR/access.log\n[nginx-429]\nlogpath = DIR/access.log\n" +
		"[nginx-login]\nlogpath = DIR/access.log\n[nginx-limit-req]\nlogpath = DIR/error.log\n"
)

// Install writes a configuration, and starts nothing.
func (h *Host) Install(files Files) *Daemon {
	h.t.Helper()
	d := &Daemon{Host: h, Dir: Dir(h.t)}
	d.Configure(Files{"edgeban.d/00-lab.conf": strings.ReplaceAll(baseSettings, "NODE", "edge-"+h.Addr), "jail.d/00-lab.conf": baseJails})
	d.Configure(files)
	Write(h.t, d.Path("access.log"), "")
	Write(h.t, d.Path("error.log"), "")
	return d
}

// Edgeban installs and starts a daemon.
func (h *Host) Edgeban(files Files) *Daemon {
	h.t.Helper()
	return h.Install(files).Start()
}

// Path is that of a file in the daemon's folder.
func (d *Daemon) Path(name string) string { return filepath.Join(d.Dir, name) }

// Configure writes configuration files.
func (d *Daemon) Configure(files Files) {
	d.Host.t.Helper()
	for name, text := range files {
		Write(d.Host.t, d.Path("etc/"+name), strings.ReplaceAll(text, "DIR", d.Dir))
	}
}

// Start runs the daemon, and waits until it is ready.
func (d *Daemon) Start(flags ...string) *Daemon {
	d.Host.t.Helper()
	d.Process = d.Host.Start(slices.Concat(d.Prefix, d.Command("run"), flags)...)
	d.AwaitOutput("msg=running")
	return d
}

// SetClock makes the daemon's clock wrong by so much. The first call must come before Start.
func (d *Daemon) SetClock(offset time.Duration) {
	d.Prefix = []string{"env", "EDGEBAN_LAB_CLOCK=" + d.Path("clock")}
	Must(d.Host.t, errors.Join(os.Symlink(offset.String(), d.Path("clock.new")), os.Rename(d.Path("clock.new"), d.Path("clock"))))
}

// Command is the command line for this daemon's configuration.
func (d *Daemon) Command(args ...string) []string {
	return slices.Concat([]string{Binary()}, args, []string{"-c", d.Path("etc")})
}

// Try runs a command that may fail.
func (d *Daemon) Try(args ...string) Result {
	d.Host.t.Helper()
	return d.Host.Execute("", d.Command(args...)...)
}

// Run runs a command that must succeed.
func (d *Daemon) Run(args ...string) string {
	d.Host.t.Helper()
	return d.Host.Run(d.Command(args...)...)
}

// Log adds lines to the access log.
func (d *Daemon) Log(lines string) { Append(d.Host.t, d.Path("access.log"), lines) }

// Status asks the daemon.
func (d *Daemon) Status() control.Status {
	d.Host.t.Helper()
	return Decode[control.Status](d.Host.t, d.Run("status", "--json"))[0]
}

// Problem returns the message of a problem of that kind, or nothing.
func (d *Daemon) Problem(kind health.Kind) string {
	d.Host.t.Helper()
	for _, p := range d.Status().Problems {
		if p.Kind == kind {
			return p.Message
		}
	}
	return ""
}

// AwaitProblem waits for a problem to show in status, in its metric and in the log, and returns its message.
func (d *Daemon) AwaitProblem(kind health.Kind) (message string) {
	d.Host.t.Helper()
	Eventually(d.Host.t, "the problem "+string(kind)+" shows", func() bool {
		message = d.Problem(kind)
		return message != "" && d.Metric(`edgeban_problems{kind="`+string(kind)+`"}`) > 0 && strings.Contains(d.Output(), "problem="+string(kind))
	})
	return message
}

// Bans lists the enforced bans.
func (d *Daemon) Bans(flags ...string) []control.Entry {
	d.Host.t.Helper()
	return Decode[control.Entry](d.Host.t, d.Run(append([]string{"list", "--json"}, flags...)...))
}

// Banned lists the banned clients, in order and each once.
func (d *Daemon) Banned() []string {
	d.Host.t.Helper()
	var clients []string
	for _, ban := range d.Bans() {
		clients = append(clients, ban.Client)
	}
	slices.Sort(clients)
	return slices.Compact(clients)
}

// AwaitBanned waits until exactly these clients are banned.
func (d *Daemon) AwaitBanned(clients ...string) {
	d.Host.t.Helper()
	slices.Sort(clients)
	Eventually(d.Host.t, d.Host.Addr+" bans exactly ["+strings.Join(clients, " ")+"]", func() bool { return slices.Equal(d.Banned(), clients) })
}

// Metric sums the series that begin with a name, or a name and labels.
func (d *Daemon) Metric(series string) (sum float64) {
	d.Host.t.Helper()
	local := d.Host.From("")
	defer local.CloseIdleConnections()
	for line := range strings.Lines(local.Get("http://127.0.0.1:9429/metrics").Body) {
		if strings.HasPrefix(line, series) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			Must(d.Host.t, err)
			sum += value
		}
	}
	return sum
}

// AwaitMetric waits until Metric has a value.
func (d *Daemon) AwaitMetric(series string, want int) {
	d.Host.t.Helper()
	got := 0.0
	defer func() {
		if got != float64(want) {
			d.Host.t.Logf("%s is %v", series, got)
		}
	}()
	Eventually(d.Host.t, series+" is "+strconv.Itoa(want), func() bool { got = d.Metric(series); return got == float64(want) })
}

// Decode reads one JSON object a line.
func Decode[T any](t testing.TB, text string) (objects []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var object T
		Must(t, json.Unmarshal([]byte(line), &object))
		objects = append(objects, object)
	}
	return objects
}
