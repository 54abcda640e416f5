package lab

import (
	"encoding/base64"
	"encoding/json"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"github.com/altcha-org/altcha-lib-go"
)

// Serve runs an application on the host until the test ends. A path is that of a Unix socket.
func (h *Host) Serve(address string, handler http.Handler) *http.Server {
	h.t.Helper()
	network := "tcp"
	if filepath.IsAbs(address) {
		network = "unix"
	}
	var listener net.Listener
	Must(h.t, h.Do(func() (err error) { listener, err = net.Listen(network, address); return err }))
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // ends with Close
	h.t.Cleanup(func() { _ = server.Close() })
	return server
}

// LoginApp answers 401 to a POST whose password is not "right", and "ok" to all else.
var LoginApp = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost && r.FormValue("password") != "right" && r.URL.Path != "/otp/send" {
		w.WriteHeader(http.StatusUnauthorized)
	}
	_, _ = w.Write([]byte("ok"))
})

// Solve returns the header that answers the proof of work in a reply.
func Solve(reply Reply) (string, error) {
	var body struct {
		Challenge struct {
			Header string
			Altcha altcha.Challenge
		}
	}
	if err := json.Unmarshal([]byte(reply.Body), &body); err != nil {
		return "", err
	}
	c := body.Challenge.Altcha
	solution, err := altcha.SolveChallenge(c.Challenge, c.Salt, altcha.Algorithm(c.Algorithm), int(c.MaxNumber), 0, nil)
	if err != nil {
		return "", err
	}
	answer, err := json.Marshal(altcha.Payload{Algorithm: c.Algorithm, Challenge: c.Challenge, Number: int64(solution.Number), Salt: c.Salt, Signature: c.Signature})
	return body.Challenge.Header + ": " + base64.StdEncoding.EncodeToString(answer), err
}

// EarnPass answers the gate's challenge for a request, and returns the header that brings the pass.
func (c *Client) EarnPass(url string, headers ...string) string {
	c.host.t.Helper()
	answer, err := Solve(c.Get(url, headers...))
	Must(c.host.t, err)
	cookie, err := http.ParseSetCookie(c.Get(url, append(headers, answer)...).Header.Get("Set-Cookie"))
	Must(c.host.t, err)
	return "Cookie: " + cookie.Name + "=" + cookie.Value
}
