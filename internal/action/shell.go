package action

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/edgeban/edgeban/internal/safetext"
	"github.com/edgeban/edgeban/internal/unprivileged"
)

// maxComplaint is how much of a command's standard error is looked at.
const maxComplaint = 8 << 10

// run ends the command, and all that it has started, at the timeout. Its error holds no secret,
// and wraps the exit status if the command wrote to standard error.
func (s Script) run(ctx context.Context, ban Ban, timeout time.Duration) error {
	if s.Empty() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var complaint beginning
	shell := exec.CommandContext(ctx, "/bin/sh", "-c", s.filled(ban))
	shell.Env = ban.environment()
	shell.Stderr = &complaint
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	shell.WaitDelay = 100 * time.Millisecond // for a program that it has left in the background
	if err := unprivileged.Start(shell); err != nil {
		return err
	}
	err := shell.Wait()
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("it was ended after %v", timeout)
	case len(complaint) == 0:
		return err
	}
	said := strings.Join(strings.Fields(s.withoutSecrets(string(complaint))), " ")
	return fmt.Errorf("%w: %s", err, safetext.Excerpt([]byte(said)))
}

// A beginning keeps the start of what is written to it.
type beginning []byte

func (b *beginning) Write(text []byte) (int, error) {
	*b = append(*b, text[:min(len(text), maxComplaint-len(*b))]...)
	return len(text), nil
}
