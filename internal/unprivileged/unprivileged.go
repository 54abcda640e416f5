// Package unprivileged starts programs without the daemon's right to change the firewall.
package unprivileged

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// ofTheUnit begins the variables by which systemd speaks to the daemon alone.
var ofTheUnit = []string{"NOTIFY_SOCKET=", "WATCHDOG_", "CREDENTIALS_DIRECTORY=", "LISTEN_"}

// Start starts a command without CAP_NET_ADMIN, or not at all. The variables in its Env come on top of the daemon's.
func Start(command *exec.Cmd) error {
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc(ofTheUnit, func(beginning string) bool { return strings.HasPrefix(variable, beginning) })
	})
	command.Env = append(inherited, command.Env...)
	started := make(chan error)
	go func() {
		// Capabilities are a thread's. This one is never unlocked, so it ends with the goroutine.
		runtime.LockOSThread()
		if err := dropNetAdmin(); err != nil {
			started <- fmt.Errorf("giving up CAP_NET_ADMIN: %w", err)
			return
		}
		started <- command.Start()
	}()
	return <-started
}

func dropNetAdmin() error {
	err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
	if err != nil || os.Getuid() != 0 && os.Geteuid() != 0 {
		return err
	}
	// Root's programs get back all of the bounding set, unless they may gain nothing new.
	if unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_NET_ADMIN, 0, 0, 0) != nil {
		err = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		return errors.Join(err, takeFromThread(true))
	}
	return takeFromThread(false)
}

// takeFromThread does nothing that it need not, since the unit's sandbox forbids the call.
func takeFromThread(permittedToo bool) error {
	const netAdmin = 1 << unix.CAP_NET_ADMIN
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	if !permittedToo && sets[0].Inheritable&netAdmin == 0 {
		return nil
	}
	sets[0].Effective &^= netAdmin
	sets[0].Permitted &^= netAdmin
	sets[0].Inheritable &^= netAdmin
	return unix.Capset(&header, &sets[0])
}
