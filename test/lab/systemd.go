package lab

import (
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// A Systemd stands in for the part of systemd that stores a service's sockets, which the lab cannot run.
type Systemd struct {
	daemon *Daemon

	mu    sync.Mutex
	names []string
	files []*os.File
}

var storedNamePattern = regexp.MustCompile(`FDNAME=(\S+)`)

// UnderSystemd returns what starts the daemon with the sockets that it has stored.
func (d *Daemon) UnderSystemd() *Systemd {
	t := d.Host.t
	t.Helper()
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: d.Path("notify")})
	Must(t, err)
	s := &Systemd{daemon: d}
	var listening sync.WaitGroup
	listening.Go(func() {
		for {
			message, rights := make([]byte, 4096), make([]byte, 256)
			n, rightsSize, _, _, err := socket.ReadMsgUnix(message, rights)
			if err != nil {
				return
			}
			if err := s.hear(string(message[:n]), rights[:rightsSize]); err != nil {
				t.Error(err)
			}
		}
	})
	t.Cleanup(func() {
		Must(t, socket.Close())
		listening.Wait()
		for _, file := range s.files {
			Must(t, file.Close())
		}
	})
	return s
}

func (s *Systemd) hear(message string, rights []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := storedNamePattern.FindStringSubmatch(message)
	switch {
	case strings.HasPrefix(message, "FDSTORE=1\n"):
		parts, err := unix.ParseSocketControlMessage(rights)
		if err != nil || len(parts) != 1 {
			return errors.Join(errors.New("FDSTORE comes without a descriptor"), err)
		}
		fds, err := unix.ParseUnixRights(&parts[0])
		if err != nil {
			return err
		}
		s.names = append(s.names, name[1])
		s.files = append(s.files, os.NewFile(uintptr(fds[0]), name[1]))
	case strings.HasPrefix(message, "FDSTOREREMOVE=1\n"):
		i := slices.Index(s.names, name[1])
		removed := s.files[i]
		s.names = slices.Delete(s.names, i, i+1)
		s.files = slices.Delete(s.files, i, i+1)
		return removed.Close()
	}
	return nil
}

// Start runs the daemon, and waits until it is ready.
func (s *Systemd) Start() {
	d := s.daemon
	d.Host.t.Helper()
	s.mu.Lock()
	environment := []string{"env", "NOTIFY_SOCKET=" + d.Path("notify"), fmt.Sprint("LISTEN_FDS=", len(s.files)), "LISTEN_FDNAMES=" + strings.Join(s.names, ":")}
	d.Process = d.Host.startWith(s.files, slices.Concat(environment, []string{"sh", "-c", `LISTEN_PID=$$ exec "$@"`, "sh"}, d.Command("run")))
	s.mu.Unlock()
	d.AwaitOutput("msg=running")
}
