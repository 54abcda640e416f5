package lab

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// A Browser is one tab of a headless browser, which trusts any certificate.
type Browser struct {
	t testing.TB
	driver
}

// A driver speaks one browser's protocol. The usual libraries dial a port themselves, and so cannot reach into a host's namespace.
type driver interface {
	navigate(url string)
	// eval returns nothing while a page is being replaced.
	eval(expression string) (json string)
	press(key rune)
	tabs() []string
	switchTo(tab string)
}

// Browsers has a way to start each on a host.
var Browsers = map[string]func(*Host) *Browser{
	"chromium": func(h *Host) *Browser { return h.Chromium().Browser },
	"firefox":  (*Host).Firefox,
}

// startBrowser runs it in a folder of its own until the test ends.
func (h *Host) startBrowser(browser *exec.Cmd, dir string) {
	h.t.Helper()
	browser.Env = append(os.Environ(), "HOME="+dir, "TMPDIR="+dir)
	browser.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	Must(h.t, h.Do(browser.Start))
	h.t.Cleanup(func() {
		_ = syscall.Kill(-browser.Process.Pid, syscall.SIGKILL) // it may have ended
		_ = browser.Wait()
		Eventually(h.t, "the browser has stopped writing", func() bool { return os.RemoveAll(dir) == nil })
	})
}

// Open goes to a page, and waits until it has loaded.
func (b *Browser) Open(url string) {
	b.t.Helper()
	b.AwaitNextPage(func() { b.navigate(url) })
}

// AwaitNextPage waits until the page to which an action leads has loaded.
func (b *Browser) AwaitNextPage(action func()) {
	b.t.Helper()
	b.Eval("window.labLeft = true")
	action()
	b.Await(`!window.labLeft && document.readyState == "complete"`)
}

// Eval returns the value of a JavaScript expression, as JSON. In Firefox that must be a text, a number or a truth.
func (b *Browser) Eval(expression string) string {
	b.t.Helper()
	return b.eval(expression)
}

// Await waits until an expression is true.
func (b *Browser) Await(expression string) {
	b.t.Helper()
	holds := false
	defer func() {
		if !holds {
			b.t.Log("the browser shows", b.Eval(`location + " " + document.body.innerText`))
		}
	}()
	Eventually(b.t, expression, func() bool { holds = b.Eval(expression) == "true"; return holds })
}

// Type presses keys. A tab is the Tab key, and a newline is Enter.
func (b *Browser) Type(keys string) {
	b.t.Helper()
	for _, key := range keys {
		b.press(key)
	}
}

// FollowNewTab moves to the tab that an action opens.
func (b *Browser) FollowNewTab(action func()) {
	b.t.Helper()
	known := map[string]bool{}
	for _, tab := range b.tabs() {
		known[tab] = true
	}
	action()
	Eventually(b.t, "a tab opens", func() bool {
		for _, tab := range b.tabs() {
			if !known[tab] {
				b.switchTo(tab)
				return true
			}
		}
		return false
	})
}
