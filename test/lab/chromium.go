package lab

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"
)

// A Chromium is driven by the DevTools protocol, through pipes.
type Chromium struct {
	*Browser
	commands, answers *os.File
	reader            *bufio.Reader
	session           string
	sent              int
}

// Chromium starts one on the host.
func (h *Host) Chromium() *Chromium {
	h.t.Helper()
	theirInput, commands, err := os.Pipe()
	Must(h.t, err)
	answers, theirOutput, err := os.Pipe()
	Must(h.t, err)
	h.t.Cleanup(func() { _ = errors.Join(commands.Close(), answers.Close()) })
	dir := Dir(h.t)
	// The sandbox cannot start as root, which tests are within the lab.
	chromium := exec.Command("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server", "--hide-scrollbars",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-breakpad", "--ignore-certificate-errors",
		"--remote-debugging-pipe", "--user-data-dir="+dir)
	chromium.ExtraFiles = []*os.File{theirInput, theirOutput}
	h.startBrowser(chromium, dir)
	Must(h.t, errors.Join(theirInput.Close(), theirOutput.Close()))

	c := &Chromium{commands: commands, answers: answers, reader: bufio.NewReader(answers)}
	c.Browser = &Browser{h.t, c}
	c.switchTo(c.call("Target.createTarget", `{"url": "about:blank"}`).TargetID)
	return c
}

// A devToolsResult has the parts of all results that the lab uses.
type devToolsResult struct {
	TargetID, SessionID string
	TargetInfos         []struct{ TargetID, Type string }
	Data                []byte
	Result              struct{ Value json.RawMessage }
}

// call returns an empty result if the command failed.
func (c *Chromium) call(method, params string) devToolsResult {
	c.t.Helper()
	c.sent++
	_, err := fmt.Fprintf(c.commands, `{"id": %d, "method": %q, "params": %s, "sessionId": %q}`+"\x00", c.sent, method, params, c.session)
	Must(c.t, errors.Join(err, c.answers.SetReadDeadline(time.Now().Add(2*Timeout))))
	for {
		var reply struct {
			ID     int
			Result devToolsResult
		}
		text, err := c.reader.ReadBytes(0)
		Must(c.t, err)
		Must(c.t, json.Unmarshal(text[:len(text)-1], &reply))
		if reply.ID == c.sent {
			return reply.Result
		}
	}
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // any text can be
	return quoted
}

func (c *Chromium) navigate(url string) { c.call("Page.navigate", fmt.Sprintf(`{"url": %q}`, url)) }

func (c *Chromium) eval(expression string) string {
	return string(c.call("Runtime.evaluate", fmt.Sprintf(`{"expression": %s, "returnByValue": true, "userGesture": true}`, quote(expression))).Result.Value)
}

func (c *Chromium) press(key rune) {
	described := fmt.Sprintf(`"text": %s`, quote(string(key)))
	switch key {
	case '\t':
		described = `"key": "Tab", "windowsVirtualKeyCode": 9`
	case '\n':
		described = `"key": "Enter", "windowsVirtualKeyCode": 13, "text": "\r"`
	}
	c.call("Input.dispatchKeyEvent", `{"type": "keyDown", `+described+`}`)
}

func (c *Chromium) tabs() (tabs []string) {
	for _, target := range c.call("Target.getTargets", "{}").TargetInfos {
		if target.Type == "page" {
			tabs = append(tabs, target.TargetID)
		}
	}
	return tabs
}

func (c *Chromium) switchTo(tab string) {
	c.session = ""
	c.session = c.call("Target.attachToTarget", fmt.Sprintf(`{"targetId": %q, "flatten": true}`, tab)).SessionID
	c.call("Emulation.setFocusEmulationEnabled", `{"enabled": true}`)
}

// Look sets the colour scheme, light or dark, and the width. One under 600 is a phone's.
func (c *Chromium) Look(scheme string, width int) {
	c.call("Emulation.setEmulatedMedia", fmt.Sprintf(`{"features": [{"name": "prefers-color-scheme", "value": %q}]}`, scheme))
	c.call("Emulation.setDeviceMetricsOverride", fmt.Sprintf(`{"width": %d, "height": 890, "deviceScaleFactor": 1, "mobile": %t}`, width, width < 600))
}

// Screenshot is a PNG of the whole page.
func (c *Chromium) Screenshot() []byte {
	clip := fmt.Sprintf(`{"x": 0, "y": 0, "width": %s, "height": %s, "scale": 1}`, c.Eval("innerWidth"), c.Eval("document.documentElement.scrollHeight"))
	return c.call("Page.captureScreenshot", `{"captureBeyondViewport": true, "clip": `+clip+`}`).Data
}
