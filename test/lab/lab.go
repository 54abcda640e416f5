// Package lab builds throwaway networks for end-to-end tests: hosts in network namespaces of their
// own, running the real edgeban, nginx and Redis. Nothing in it reaches the machine's own firewall.
package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const binaryVariable = "EDGEBAN_LAB_BINARY"

// Timeout is how long a test waits for what must happen. It is long, since only a failure uses it up.
const Timeout = 30 * time.Second

// Binary is the path of the edgeban under test.
func Binary() string { return os.Getenv(binaryVariable) }

// Main builds edgeban, and runs the tests again in new network, mount and process namespaces.
// Whatever they start ends with them.
func Main(m *testing.M) {
	run := isolate
	if Binary() != "" {
		run = func() (int, error) {
			if err := furnish(); err != nil {
				return 1, err
			}
			return m.Run(), nil
		}
	}
	status, err := run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
	}
	os.Exit(status)
}

// Racing reports whether the race detector is on, in edgeban too.
func Racing() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func isolate() (int, error) {
	dir, err := os.MkdirTemp("", "edgeban-lab-")
	if err != nil {
		return 1, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary := filepath.Join(dir, "edgeban")
	build := exec.Command("go", "build", "-buildvcs=false", "-tags=lab", "-o", binary)
	if Racing() {
		build.Args = append(build.Args, "-race")
	} else {
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	build.Args = append(build.Args, "github.com/edgeban/edgeban/cmd/edgeban")
	if output, err := build.CombinedOutput(); err != nil {
		return 1, fmt.Errorf("%w\n%s", err, output)
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return 1, err
	}

	tests := exec.Command("unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
	if os.Geteuid() != 0 {
		tests.Args = append(tests.Args, "--map-root-user")
	}
	tests.Args = append(tests.Args, os.Args...)
	tests.Env = append(os.Environ(), binaryVariable+"="+binary, "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin", "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	if err := tests.Run(); errors.As(err, new(*exec.ExitError)) {
		return 1, nil
	} else if err != nil {
		return 1, err
	}
	return 0, nil
}

// furnish hides the folders that edgeban and nginx use by default, so that a test can use them.
func furnish() error {
	if os.Getpid() != 1 {
		return errors.New(binaryVariable + " is set outside the lab: unset it")
	}
	for _, dir := range []string{"/var/log", "/var/lib", "/run"} {
		if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=755"); err != nil {
			return fmt.Errorf("hiding %s: %w", dir, err)
		}
	}
	return errors.Join(os.Mkdir("/var/log/nginx", 0o755), netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}))
}

// Eventually waits until something holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Timeout); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// Must ends the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Dir returns a new folder that any user can enter, with a path short enough for a socket.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "lab")
	Must(t, err)
	t.Cleanup(func() { Must(t, os.RemoveAll(dir)) })
	Must(t, os.Chmod(dir, 0o755))
	return dir
}

// Write replaces a file, and makes its folders.
func Write(t testing.TB, path, text string) {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(t, os.WriteFile(path, []byte(text), 0o644))
}

// Append adds to a file, as nginx does.
func Append(t testing.TB, path, text string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	Must(t, err)
	_, err = file.WriteString(text)
	Must(t, errors.Join(err, file.Close()))
}

// Read returns a file's text.
func Read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	Must(t, err)
	return string(text)
}

// NeedUsers is for a test that becomes another user, which only the real root can.
func NeedUsers(t testing.TB) {
	t.Helper()
	if strings.Fields(Read(t, "/proc/self/uid_map"))[2] != "1" {
		return
	}
	if os.Getenv("CI") != "" {
		t.Fatal("this test needs root")
	}
	t.Skip("this test needs root")
}
