package inspect

import (
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/edgeban/edgeban/internal/nginxconf"
)

// startSlack allows for /proc, which gives the time of boot in whole seconds.
const startSlack = time.Second

// Unloaded lists the files that have changed since this machine's nginx last loaded its configuration.
// It lists none if it finds no running nginx.
func Unloaded(nginx *nginxconf.Config) (files []string) {
	loaded, isRunning := lastLoad(nginx.Main.Setting("pid"))
	if !isRunning {
		return nil
	}
	for _, file := range nginx.Files {
		// A site is enabled by a new link to an old file.
		if changedSince(os.Stat, file, loaded) || changedSince(os.Lstat, file, loaded) {
			files = append(files, file)
		}
	}
	return files
}

func changedSince(stat func(string) (os.FileInfo, error), file string, loaded time.Time) bool {
	info, err := stat(file)
	return err == nil && info.ModTime().After(loaded.Add(startSlack))
}

// lastLoad is when the oldest worker began that still takes connections. A reload replaces them all, unless nginx refuses it.
func lastLoad(pidFile *nginxconf.Directive) (loaded time.Time, isRunning bool) {
	if pidFile == nil {
		return loaded, false
	}
	text, _ := os.ReadFile(pidFile.Arg(0)) // there is none while nginx is stopped
	master, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return loaded, false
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
		if began := time.UnixMilli(int64(1000 * seconds)); !isRunning || began.Before(loaded) {
			loaded = began
			isRunning = true
		}
	}
	return loaded, isRunning
}
