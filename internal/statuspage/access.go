package statuspage

import (
	"crypto/sha256"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"
)

// requirePassword asks everyone for the password if there is one, and otherwise admits only this host.
func requirePassword(inputs Inputs, page http.Handler) http.Handler {
	guesses := newGuesses()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		password := inputs.Settings().Password
		_, given, hasGiven := r.BasicAuth()
		// Hashed, so that the time taken tells nothing.
		isRight := sha256.Sum256([]byte(given)) == sha256.Sum256([]byte(password))
		switch {
		case password == "" && !local(r):
			http.Error(w, "This page is only for localhost, until password_file is set in [status].", http.StatusForbidden)
		case password == "":
			page.ServeHTTP(w, r)
		case hasGiven && !guesses.admit(guessersOf(r, inputs.Clients()), isRight, time.Now()):
			w.Header().Set("Retry-After", "1")
			http.Error(w, "There were too many wrong passwords. Try again in a moment.", http.StatusTooManyRequests)
		case isRight:
			page.ServeHTTP(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Basic realm="edgeban", charset="UTF-8"`)
			http.Error(w, "Give the status page's password, with any user name.", http.StatusUnauthorized)
		}
	})
}

// local is false for a proxy on this host that says it is one, and for a site that has pointed its name at loopback.
func local(r *http.Request) bool {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	name := (&url.URL{Host: r.Host}).Hostname()
	named, _ := netip.ParseAddr(name)
	proxied := slices.ContainsFunc([]string{"X-Forwarded-For", "X-Real-Ip", "Forwarded"}, func(header string) bool { return r.Header[header] != nil })
	return peer.Addr().IsLoopback() && (name == "localhost" || named.IsLoopback()) && !proxied
}
