package main

import (
	"os"
	"runtime/debug"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// shrink gives back what the libraries have used to initialise themselves, most of which a daemon never calls again.
// The kernel maps code again when it is run, from its cache if that has room. A failure only leaves the process larger.
func shrink() {
	debug.FreeOSMemory()
	program, _ := os.Executable()
	self, err := procfs.Self()
	if err != nil {
		return
	}
	mappings, _ := self.ProcMaps()
	for _, m := range mappings {
		if m.Pathname == program && m.Perms.Execute && !m.Perms.Write { // data may differ from the file, and code cannot
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, unix.MADV_DONTNEED)
		}
	}
}
