package lab

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// A Browser is one tab of a headless Chromium. It is driven through a pipe, since the usual
// libraries dial a port, which lies in another network namespace than the test.
type Browser struct {
	t                 testing.TB
	commands, answers *os.File
	reader            *bufio.Reader
	session           string
	sent              int
}

// Browser starts Chromium on the host.
func (h *Host) Browser() *Browser {
	h.t.Helper()
	theirInput, commands, err := os.Pipe()
	Must(h.t, err)
	answers, theirOutput, err := os.Pipe()
	Must(h.t, err)
	dir := Dir(h.t)
	// The sandbox cannot start as root, which tests are within the lab.
	chromium := exec.Command("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server", "--hide-scrollbars",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-breakpad", "--remote-debugging-pipe", "--user-data-dir="+dir)
	chromium.Env = append(os.Environ(), "HOME="+dir, "TMPDIR="+dir)
	chromium.ExtraFiles = []*os.File{theirInput, theirOutput}
	chromium.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	Must(h.t, errors.Join(h.Do(chromium.Start), theirInput.Close(), theirOutput.Close()))
	h.t.Cleanup(func() {
		_ = syscall.Kill(-chromium.Process.Pid, syscall.SIGKILL) // it may have ended
		_ = chromium.Wait()
		_ = commands.Close()
		_ = answers.Close()
		Eventually(h.t, "Chromium has stopped writing", func() bool { return os.RemoveAll(dir) == nil })
	})

	b := &Browser{t: h.t, commands: commands, answers: answers, reader: bufio.NewReader(answers)}
	tab := b.Call("Target.createTarget", `{"url": "about:blank"}`)
	b.session = b.Call("Target.attachToTarget", fmt.Sprintf(`{"targetId": %q, "flatten": true}`, tab.TargetID)).SessionID
	return b
}

// An Answer has the parts of the DevTools protocol's results that tests use.
type Answer struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value json.RawMessage }
}

// Call sends a command of the DevTools protocol. The answer is empty if it failed.
func (b *Browser) Call(method, params string) Answer {
	b.t.Helper()
	b.sent++
	_, err := fmt.Fprintf(b.commands, `{"id": %d, "method": %q, "params": %s, "sessionId": %q}`+"\x00", b.sent, method, params, b.session)
	Must(b.t, errors.Join(err, b.answers.SetReadDeadline(time.Now().Add(2*Timeout))))
	for {
		var reply struct {
			ID     int
			Result Answer
		}
		text, err := b.reader.ReadBytes(0)
		Must(b.t, err)
		Must(b.t, json.Unmarshal(text[:len(text)-1], &reply))
		if reply.ID == b.sent {
			return reply.Result
		}
	}
}

// Open goes to a page, and waits until it has loaded.
func (b *Browser) Open(url string) {
	b.t.Helper()
	b.Call("Page.navigate", fmt.Sprintf(`{"url": %q}`, url))
	b.Await(`location.protocol != "about:" && document.readyState == "complete"`)
}

// Eval returns the value of a JavaScript expression, as JSON.
func (b *Browser) Eval(expression string) string {
	b.t.Helper()
	quoted, err := json.Marshal(expression)
	Must(b.t, err)
	return string(b.Call("Runtime.evaluate", fmt.Sprintf(`{"expression": %s, "returnByValue": true, "userGesture": true}`, quoted)).Result.Value)
}

// Await waits until an expression is true.
func (b *Browser) Await(expression string) {
	b.t.Helper()
	Eventually(b.t, expression, func() bool { return b.Eval(expression) == "true" })
}
