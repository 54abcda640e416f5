package lab

import (
	"encoding/json"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/websocket"
)

// firefox is driven by WebDriver BiDi.
type firefox struct {
	t      testing.TB
	socket *websocket.Conn
	tab    string
	sent   int
}

const firefoxAddr = "127.0.0.1:9222"

// firefoxSettings spare it the wait for servers that the lab does not have, and some processes.
const firefoxSettings = `
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
user_pref("dom.ipc.processPrelaunch.enabled", false);
`

// Firefox starts one on the host.
func (h *Host) Firefox() *Browser {
	h.t.Helper()
	dir := Dir(h.t)
	Write(h.t, filepath.Join(dir, "user.js"), firefoxSettings)
	_, port, _ := net.SplitHostPort(firefoxAddr)
	h.startBrowser(exec.Command("firefox-esr", "--headless", "--profile", dir, "--remote-debugging-port", port, "--remote-allow-origins", "http://localhost"), dir)

	settings, err := websocket.NewConfig("ws://"+firefoxAddr+"/session", "http://localhost")
	Must(h.t, err)
	f := &firefox{t: h.t}
	Eventually(h.t, "Firefox listens", func() bool {
		conn, err := h.Dial(h.t.Context(), "tcp", "", firefoxAddr)
		if err != nil {
			return false
		}
		h.t.Cleanup(func() { _ = conn.Close() })
		f.socket, err = websocket.NewClient(settings, conn)
		return err == nil
	})
	f.call("session.new", `{"capabilities": {"alwaysMatch": {"acceptInsecureCerts": true}}}`)
	f.switchTo(f.call("browsingContext.create", `{"type": "tab"}`).Context)
	return &Browser{h.t, f}
}

// A bidiResult has the parts of all results that the lab uses.
type bidiResult struct {
	Context  string
	Contexts []struct{ Context string }
	Result   struct{ Value json.RawMessage }
}

// call returns an empty result if the command failed.
func (f *firefox) call(method, params string) bidiResult {
	f.t.Helper()
	f.sent++
	Must(f.t, f.socket.SetDeadline(time.Now().Add(2*Timeout)))
	Must(f.t, websocket.Message.Send(f.socket, fmt.Sprintf(`{"id": %d, "method": %q, "params": %s}`, f.sent, method, params)))
	for {
		var reply struct {
			ID     int
			Result bidiResult
		}
		Must(f.t, websocket.JSON.Receive(f.socket, &reply))
		if reply.ID == f.sent {
			return reply.Result
		}
	}
}

func (f *firefox) navigate(url string) {
	f.call("browsingContext.navigate", fmt.Sprintf(`{"context": %q, "url": %q}`, f.tab, url))
}

func (f *firefox) eval(expression string) string {
	params := fmt.Sprintf(`{"expression": %s, "target": {"context": %q}, "awaitPromise": false, "userActivation": true}`, quote(expression), f.tab)
	return string(f.call("script.evaluate", params).Result.Value)
}

// webDriverKeys has the codes of the keys that are no letters.
var webDriverKeys = strings.NewReplacer("\t", "\ue004", "\n", "\ue007")

func (f *firefox) press(key rune) {
	value := quote(webDriverKeys.Replace(string(key)))
	f.call("input.performActions", fmt.Sprintf(`{"context": %q, "actions": [{"type": "key", "id": "keyboard",
		"actions": [{"type": "keyDown", "value": %s}, {"type": "keyUp", "value": %[2]s}]}]}`, f.tab, value))
}

func (f *firefox) tabs() (tabs []string) {
	for _, tab := range f.call("browsingContext.getTree", `{"maxDepth": 0}`).Contexts {
		tabs = append(tabs, tab.Context)
	}
	return tabs
}

func (f *firefox) switchTo(tab string) { f.tab = tab }
