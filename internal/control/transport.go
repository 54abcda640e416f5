// Package control is how commands talk to the daemon: JSON over HTTP on a Unix socket.
// It holds the messages and carries them; what they do is the daemon's business.
package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxRequestSize = 128 << 20
	callTimeout    = 2 * time.Minute
	partlyDone     = "If this command changes something, a part of it may be done: edgeban history shows which, and it is safe to run it again"
	// sudoHeader names the person behind root. Only root is believed, who could write the audit trail anyway.
	sudoHeader = "Sudo-User"
)

var userName = regexp.MustCompile(`^[\w.@-]{1,64}$`)

// An Endpoint is one thing that the daemon can be asked.
type Endpoint[Request, Reply any] string

// Handle serves the endpoint. The answer is given the name of the Unix user who asks.
func (e Endpoint[Request, Reply]) Handle(mux *http.ServeMux, answer func(user string, request Request) (Reply, error)) {
	mux.HandleFunc("POST "+string(e), func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestSize)).Decode(&request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		caller, _ := r.Context().Value(callerKey{}).(string)
		if person := r.Header.Get(sudoHeader); caller == "root" && userName.MatchString(person) && person != caller {
			caller = person + " (sudo)"
		}
		reply, err := answer(caller, request)
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		_ = json.NewEncoder(w).Encode(reply) // fails only if the caller has gone
	})
}

// Call asks the daemon that listens on socket.
func (e Endpoint[Request, Reply]) Call(ctx context.Context, socket string, request Request) (reply Reply, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://edgeban"+string(e), bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	if person := os.Getenv("SUDO_USER"); userName.MatchString(person) {
		post.Header.Set(sudoHeader, person)
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	response, err := (&http.Client{Timeout: callTimeout, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}).Do(post)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return reply, fmt.Errorf("no permission to use %s: run this as root, or join the group that owns the socket", socket)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return reply, fmt.Errorf("the daemon is not running, since nothing listens on %s: start it with systemctl start edgeban or edgeban run, or name its configuration with -c. If it does not start, edgeban check says why. If you changed control in [listen], restart it", socket)
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return reply, fmt.Errorf("the daemon stopped before it answered. %s", partlyDone)
	case os.IsTimeout(err):
		return reply, fmt.Errorf("the daemon has not answered in %v, and may still be at work. %s", callTimeout, partlyDone)
	case err != nil:
		return reply, fmt.Errorf("asking the daemon on %s: %w", socket, err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return reply, errors.New("the running daemon is too old for this command: restart it")
	}
	if response.StatusCode != http.StatusOK {
		message, err := io.ReadAll(response.Body)
		return reply, errors.Join(errors.New(strings.TrimSpace(string(message))), err)
	}
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply, err
}

// Listen opens the socket for its owner and group alone, in place of one that a dead daemon left.
func Listen(socket string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(socket), 0o755); err != nil {
		return nil, err
	}
	if conn, err := net.Dial("unix", socket); err == nil {
		return nil, errors.Join(fmt.Errorf("another edgeban is already running on %s: stop it, or give this one another socket", socket), conn.Close())
	}
	if info, err := os.Lstat(socket); err == nil && info.Mode().Type() == fs.ModeSocket {
		if err := os.Remove(socket); err != nil {
			return nil, err
		}
	}
	// The file takes the mode of the unbound socket, so it is never open to others, not even briefly.
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		return errors.Join(raw.Control(func(fd uintptr) { err = unix.Fchmod(int(fd), 0o600) }), err)
	}}
	listener, err := config.Listen(context.Background(), "unix", socket)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(socket, 0o660); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

type callerKey struct{}

// NewServer returns a server for a listener from Listen.
func NewServer(handler http.Handler) *http.Server {
	return &http.Server{Handler: handler, ReadHeaderTimeout: callTimeout, ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, callerKey{}, caller(conn))
	}}
}

// caller asks the kernel, so that the audit trail does not rest on the caller's word.
func caller(conn net.Conn) string {
	name := "unknown"
	socket, isSocket := conn.(syscall.Conn)
	if !isSocket {
		return name
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // the name stays unknown
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				name = strconv.Itoa(int(peer.Uid))
			}
		})
	}
	if account, err := user.LookupId(name); err == nil {
		return account.Username
	}
	return name
}
