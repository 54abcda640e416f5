package lab

import (
	"net"
	"net/http"
	"path/filepath"
	"time"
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
