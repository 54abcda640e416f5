// Package handover carries listening sockets over a restart. systemd holds them meanwhile, in a
// socket unit or in the service's own store, so that connections wait and are not refused.
package handover

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/activation"
	"golang.org/x/sys/unix"
)

// storedName is that of the one socket which edgeban puts in systemd's store.
const storedName = "edgeban-proxy"

// releaseTime is how long systemd may take to close a socket that it was told to drop.
const releaseTime = 2 * time.Second

// Sockets are those that systemd has passed.
type Sockets struct {
	byAddress map[string]net.Listener
	// Unused names those of socket units that fit no address.
	Unused  []string
	dropped bool
}

// Inherit takes those that listen on the addresses, each a path or host:port, and closes the others.
// It must come before any process is started.
func Inherit(addresses ...string) (*Sockets, error) {
	s := &Sockets{byAddress: map[string]net.Listener{}}
	for _, file := range activation.Files(true) {
		listener, err := net.FileListener(file)
		if closeErr := file.Close(); err != nil || closeErr != nil {
			s.Unused = append(s.Unused, file.Name())
			continue
		}
		if i := slices.IndexFunc(addresses, func(address string) bool { return fits(listener.Addr(), address) }); i >= 0 {
			s.byAddress[addresses[i]] = listener
			continue
		}
		if file.Name() == storedName {
			s.dropped = true
			err = notify("FDSTOREREMOVE=1\nFDNAME="+storedName, nil)
		} else {
			s.Unused = append(s.Unused, listener.Addr().String())
		}
		if err := errors.Join(err, listener.Close()); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func fits(bound net.Addr, address string) bool {
	if filepath.IsAbs(address) {
		_, err := os.Stat(address) // systemd removes the service's folder in /run at a restart
		return bound.String() == address && err == nil
	}
	have, isTCP := bound.(*net.TCPAddr)
	want, err := net.ResolveTCPAddr("tcp", address)
	if !isTCP || err != nil || have.Port != want.Port {
		return false
	}
	return have.IP.Equal(want.IP) || have.IP.IsUnspecified() && (want.IP == nil || want.IP.IsUnspecified())
}

// Has reports whether systemd holds the socket of an address.
func (s *Sockets) Has(address string) bool { return s.byAddress[address] != nil }

// Listen returns the socket of an address, or else opens one.
func (s *Sockets) Listen(address string, open func(string) (net.Listener, error)) (net.Listener, error) {
	if s.Has(address) {
		return s.byAddress[address], nil
	}
	listener, err := open(address)
	for end := time.Now().Add(releaseTime); s.dropped && errors.Is(err, syscall.EADDRINUSE) && time.Now().Before(end); {
		time.Sleep(releaseTime / 100)
		listener, err = open(address)
	}
	return listener, err
}

// Store gives systemd a socket that Listen has opened, for the next start. Without systemd it stores nothing.
func Store(listener net.Listener) (stored bool, _ error) {
	socket, isSocket := listener.(syscall.Conn)
	if !isSocket || os.Getenv("NOTIFY_SOCKET") == "" {
		return false, nil
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return false, err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) { sendErr = notify("FDSTORE=1\nFDNAME="+storedName, unix.UnixRights(int(fd))) })
	if err := errors.Join(err, sendErr); err != nil {
		return false, err
	}
	if onPath, isOnPath := listener.(*net.UnixListener); isOnPath {
		onPath.SetUnlinkOnClose(false)
	}
	return true, nil
}

// notify can pass a descriptor, which go-systemd cannot.
func notify(state string, rights []byte) error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	err = unix.Sendmsg(fd, []byte(state), rights, &unix.SockaddrUnix{Name: os.Getenv("NOTIFY_SOCKET")}, 0)
	return errors.Join(err, unix.Close(fd))
}
