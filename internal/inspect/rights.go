package inspect

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/selinux"
	"github.com/edgeban/edgeban/internal/source/catalog"
	"github.com/edgeban/edgeban/internal/source/file"
	"github.com/edgeban/edgeban/internal/survey"
)

const allowConnections = "setsebool -P httpd_can_network_connect 1"

// Rights finds the logs and settings that root can read, but the daemon's user cannot. Only root can find that out.
func Rights(cfg *config.Config) (advice survey.AdviceList) {
	if cfg.Listen.Gate+cfg.Listen.Proxy != "" && selinux.ForbidsConnections() {
		advice.Add(survey.Advice{Position: ini.Position{File: cfg.Dir}, Problem: "SELinux does not let nginx connect to the gate or the proxy", Fix: []string{allowConnections}})
	}
	s := readService()
	if os.Geteuid() != 0 || s.readsAnyFile {
		return advice
	}
	// A configuration elsewhere, with logs that are root's, is likely one for a daemon that is started by hand.
	isUnits := s.installed && cfg.Dir == config.DefaultDir
	for _, path := range cfg.Files {
		if isUnits && len(s.unreadable(path, []string{path})) > 0 {
			advice.Add(survey.Advice{Position: ini.Position{File: path}, Problem: "the daemon runs as " + s.user + ", who cannot read this file, so it would not start",
				Fix: []string{"chgrp " + s.user + " " + path + " && chmod g+r " + path + "    # the folders above it need g+rx"}})
		}
	}
	for _, pattern := range catalog.Files(cfg.Pipeline().Patterns()) {
		paths, _ := file.Expand(pattern) // reported by LogFiles
		paths = slices.DeleteFunc(paths, func(path string) bool { return !isUnits && ownedByRoot(path) })
		for _, path := range paths {
			if s.hidesHomes && (strings.HasPrefix(resolved(path), "/home/") || strings.HasPrefix(resolved(path), "/root/")) {
				advice.Add(survey.Advice{Position: ini.Position{File: path}, Problem: "the unit hides home folders from the daemon: add with systemctl edit edgeban", Fix: []string{"[Service]", "ProtectHome=read-only"}})
			}
		}
		for _, path := range s.unreadable(pattern, paths) {
			folder := filepath.Dir(path)
			advice.Add(survey.Advice{Position: ini.Position{File: path},
				Problem: "the daemon runs as " + s.user + ", who cannot read the logs in " + folder + ", so it would ban nobody: open them to the group adm, those to come too",
				Fix: []string{"setfacl -R -m g:adm:rX -m d:g:adm:rX " + folder + "    # the folders above it need g:adm:X",
					allowConnections + "    # under SELinux, if nginx is to reach the gate or the proxy"}})
		}
	}
	return advice
}

func ownedByRoot(path string) bool {
	var info syscall.Stat_t
	return syscall.Stat(path, &info) == nil && info.Uid == 0
}

// unreadable asks the kernel, which also knows of ACLs. A glob does not find a file in a folder that cannot be listed.
func (s service) unreadable(pattern string, paths []string) (closed []string) {
	uid, gids := s.ids()
	done := make(chan struct{})
	go func() {
		defer close(done)
		// The thread is never unlocked, so it ends with the goroutine, and its changed rights with it.
		runtime.LockOSThread()
		if uid == 0 || errors.Join(unix.Setgroups(gids), unix.Setfsgid(gids[0]), unix.Setfsuid(uid)) != nil {
			return // as in a user namespace, where root cannot be anyone else
		}
		found, _ := file.Expand(pattern)
		for _, path := range paths {
			opened, _, err := file.Open(path)
			if err == nil {
				_ = opened.Close() // only read
			}
			if errors.Is(err, fs.ErrPermission) || !slices.Contains(found, path) {
				closed = append(closed, path)
			}
		}
	}()
	<-done
	return closed
}
