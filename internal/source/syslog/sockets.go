package syslog

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/edgeban/edgeban/internal/source"
)

// receiveBuffer is asked of the kernel, which gives at most net.core.rmem_max.
const receiveBuffer = 8 << 20

type socket interface {
	receive(buffer []byte) (datagram, error)
	isReachable() bool
	Close() error
}

type datagram struct {
	text []byte
	// sender is not valid on a Unix socket.
	sender netip.Addr
	// lostBefore is how many the kernel has dropped since the last one.
	lostBefore uint64
}

func open(pattern string) (socket, error) {
	if path, isUnix := strings.CutPrefix(pattern, unixPrefix); isUnix {
		return openUnix(path)
	}
	return openUDP(strings.TrimPrefix(pattern, source.SyslogPrefix))
}

type udpSocket struct {
	*net.UDPConn
	control []byte
	lost    uint32
}

func openUDP(address string) (socket, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		return errors.Join(raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RXQ_OVFL, 1) }), err)
	}}
	conn, err := config.ListenPacket(context.Background(), "udp", address)
	if err != nil {
		return nil, err
	}
	s := &udpSocket{UDPConn: conn.(*net.UDPConn), control: make([]byte, unix.CmsgSpace(4))}
	_ = s.SetReadBuffer(receiveBuffer) // what a small one loses is reported
	return s, nil
}

func (s *udpSocket) isReachable() bool { return true }

func (s *udpSocket) receive(buffer []byte) (datagram, error) {
	n, controlLength, _, from, err := s.ReadMsgUDPAddrPort(buffer, s.control)
	if err != nil {
		return datagram{}, err
	}
	d := datagram{text: buffer[:n], sender: from.Addr()}
	if controlLength > 0 { // the count of drops is all that was asked for
		lost := binary.NativeEndian.Uint32(s.control[unix.CmsgLen(0):])
		d.lostBefore = uint64(lost - s.lost)
		s.lost = lost
	}
	return d, nil
}

type unixSocket struct {
	*net.UnixConn
	path string
	file fs.FileInfo
}

// openUnix opens the socket to every user, as a port on loopback is. Its folder can keep them out.
func openUnix(path string) (socket, error) {
	if err := removeIfDead(path); err != nil {
		return nil, err
	}
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	file, err := os.Lstat(path)
	if err = errors.Join(err, os.Chmod(path, 0o666)); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &unixSocket{conn, path, file}, nil
}

func removeIfDead(path string) error {
	conn, err := net.Dial("unixgram", path)
	if err == nil {
		return conn.Close()
	}
	if info, statErr := os.Lstat(path); statErr == nil && info.Mode().Type() == fs.ModeSocket && errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	}
	return nil
}

func (s *unixSocket) isReachable() bool {
	now, err := os.Lstat(s.path)
	return err == nil && os.SameFile(now, s.file)
}

func (s *unixSocket) receive(buffer []byte) (datagram, error) {
	n, err := s.Read(buffer)
	if err != nil {
		return datagram{}, err
	}
	return datagram{text: buffer[:n]}, nil
}

// IsFree reports whether no program listens on the address of a pattern. It leaves no file behind.
func IsFree(pattern string) bool {
	if path, isUnix := strings.CutPrefix(pattern, unixPrefix); isUnix {
		_, err := os.Lstat(path)
		return errors.Is(err, fs.ErrNotExist)
	}
	opened, err := open(pattern)
	return err == nil && opened.Close() == nil
}
