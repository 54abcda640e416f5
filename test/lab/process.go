package lab

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A Result is what a finished command left.
type Result struct {
	Stdout, Stderr string
	Status         int
	CPU            time.Duration
}

// Execute runs a command to its end. A program that is missing fails the test.
func Execute(t testing.TB, stdin string, args ...string) Result {
	t.Helper()
	return execute(t, func(do func() error) error { return do() }, stdin, args)
}

// Execute runs a command on the host, to its end.
func (h *Host) Execute(stdin string, args ...string) Result {
	h.t.Helper()
	return execute(h.t, h.Do, stdin, slices.Concat(h.enter, args))
}

func execute(t testing.TB, within func(func() error) error, stdin string, args []string) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	command.Stdin = strings.NewReader(stdin)
	command.Stdout = &stdout
	command.Stderr = &stderr
	Must(t, within(command.Start))
	if err := command.Wait(); !errors.As(err, new(*exec.ExitError)) {
		Must(t, err)
	}
	state := command.ProcessState
	return Result{stdout.String(), stderr.String(), state.ExitCode(), state.UserTime() + state.SystemTime()}
}

// Run runs a command that must succeed, and returns its output.
func (h *Host) Run(args ...string) string {
	h.t.Helper()
	result := h.Execute("", args...)
	if result.Status != 0 {
		h.t.Fatalf("%q: exit status %d\n%s", args, result.Status, result.Stderr)
	}
	return result.Stdout
}

// A Process runs until it is stopped or the test ends.
type Process struct {
	t       testing.TB
	command *exec.Cmd
	done    chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// Start starts a command on the host. Its output is shown if the test fails.
func (h *Host) Start(args ...string) *Process {
	h.t.Helper()
	return h.startWith(nil, args)
}

func (h *Host) startWith(files []*os.File, args []string) *Process {
	h.t.Helper()
	args = slices.Concat(h.enter, args)
	p := &Process{t: h.t, command: exec.Command(args[0], args[1:]...), done: make(chan struct{})}
	p.command.ExtraFiles = files
	p.command.Stdout = p
	p.command.Stderr = p
	p.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	Must(h.t, h.Do(p.command.Start))
	go func() {
		_ = p.command.Wait() // the status is in ProcessState
		close(p.done)
	}()
	h.t.Cleanup(func() {
		p.Kill()
		if output := p.Output(); h.t.Failed() || strings.Contains(output, "DATA RACE") {
			h.t.Errorf("output of %q on %s:\n%s", args, h.Addr, output[max(len(output)-6000, 0):])
		}
	})
	return p
}

func (p *Process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(text)
}

// Output is all that the process has printed.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// AwaitOutput waits until the process has printed a text.
func (p *Process) AwaitOutput(text string) {
	p.t.Helper()
	Eventually(p.t, "the process prints "+text, func() bool {
		running := p.Running()
		printed := strings.Contains(p.Output(), text)
		if !printed && !running {
			p.t.Fatal("the process has ended")
		}
		return printed
	})
}

// PID is the process's id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Signal sends a signal.
func (p *Process) Signal(signal syscall.Signal) { Must(p.t, p.command.Process.Signal(signal)) }

// Running reports whether the process has not ended.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Kill ends the process and its children without warning.
func (p *Process) Kill() {
	if p.Running() {
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // it may just have ended
	}
	<-p.done
}

// Stop asks the process to end, which it must do cleanly.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(Timeout):
		p.t.Fatal("the process ignores SIGTERM")
	}
	if !p.command.ProcessState.Success() {
		p.t.Fatalf("the process ended with %v", p.command.ProcessState)
	}
}

// Pause freezes the process.
func (p *Process) Pause() {
	p.t.Helper()
	p.Signal(syscall.SIGSTOP)
	Eventually(p.t, "the process is stopped", func() bool { return strings.Contains(Read(p.t, "/proc/"+strconv.Itoa(p.PID())+"/stat"), ") T ") })
}

// Resume undoes Pause.
func (p *Process) Resume() { p.Signal(syscall.SIGCONT) }

// Memory is the megabytes that the process has in RAM, its program's pages included.
func (p *Process) Memory() float64 {
	pages, err := strconv.Atoi(strings.Fields(Read(p.t, "/proc/"+strconv.Itoa(p.PID())+"/statm"))[1])
	Must(p.t, err)
	return float64(pages*os.Getpagesize()) / 1e6
}

// CPU is what the process, its threads and its children have used so far.
func (p *Process) CPU() (total time.Duration) {
	var add func(pid string)
	add = func(pid string) {
		id, _ := strconv.Atoi(pid)
		var spent unix.Timespec
		Must(p.t, unix.ClockGettime(int32(^id<<3|2), &spent)) // as clock_getcpuclockid names it
		total += time.Duration(spent.Nano())
		for child := range strings.FieldsSeq(Read(p.t, "/proc/"+pid+"/task/"+pid+"/children")) {
			add(child)
		}
	}
	add(strconv.Itoa(p.PID()))
	return total
}
