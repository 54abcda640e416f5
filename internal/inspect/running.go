package inspect

import (
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/edgeban/edgeban/internal/nginxconf"
)

// startSlack allows for /proc, which gives the time of boot in whole seconds.
const startSlack = time.Second

// usualPIDFile is built into the packages of nginx.
const usualPIDFile = "/run/nginx.pid"

// Unloaded lists the files that have changed since this machine's nginx last loaded its configuration.
// It lists none if it finds no running nginx.
func Unloaded(nginx *nginxconf.Config) (files []string) {
	pidFile := usualPIDFile
	if named := nginx.Main.Setting("pid"); named != nil {
		pidFile = named.Arg(0)
	}
	loaded := lastLoad(pidFile)
	if loaded.IsZero() {
		return nil
	}
	for _, file := range nginx.Files {
		// A site is enabled by a new link to an old file.
		if changedSince(unix.Stat, file, loaded) || changedSince(unix.Lstat, file, loaded) {
			files = append(files, file)
		}
	}
	return files
}

// changedSince asks the inode, since mv, rsync and dpkg keep a file's old date.
func changedSince(stat func(string, *unix.Stat_t) error, file string, loaded time.Time) bool {
	var info unix.Stat_t
	return stat(file, &info) == nil && time.Unix(info.Ctim.Unix()).After(loaded.Add(startSlack))
}

// lastLoad is when the oldest worker began that still takes connections, or zero. A reload replaces them all, unless nginx refuses it.
func lastLoad(pidFile string) (loaded time.Time) {
	text, _ := os.ReadFile(pidFile) // there is none while nginx is stopped
	master, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return loaded
	}
	processes, _ := procfs.AllProcs() // without /proc, none is found
	for _, process := range processes {
		stat, err := process.Stat()
		if err != nil || stat.PPID != master {
			continue
		}
		title, _ := process.CmdLine() // it may have ended
		seconds, err := stat.StartTime()
		if err != nil || strings.TrimSpace(strings.Join(title, " ")) != "nginx: worker process" {
			continue
		}
		if began := time.UnixMilli(int64(1000 * seconds)); loaded.IsZero() || began.Before(loaded) {
			loaded = began
		}
	}
	return loaded
}
