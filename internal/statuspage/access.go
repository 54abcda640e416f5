package statuspage

import (
	"crypto/sha256"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/guard/zone"
)

// requirePassword asks everyone for the password if there is one, and otherwise admits only this host.
func requirePassword(settings func() Settings, page http.Handler) http.Handler {
	guesses := route.New(route.Options{})
	if err := guesses.Configure([]route.Settings{{Name: "page", Zones: []zone.Settings{{Name: "page", Key: "ip", Rate: zone.Rate{Requests: 1, Per: time.Second}, Burst: 30}}}}); err != nil {
		panic(err) // the route is a constant
	}
	withPassword := guesses.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Hashed, so that the time taken tells nothing.
		if _, given, _ := r.BasicAuth(); sha256.Sum256([]byte(given)) == sha256.Sum256([]byte(settings().Password)) && given != "" {
			page.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="edgeban", charset="UTF-8"`)
		http.Error(w, "Give the status page's password, with any user name.", http.StatusUnauthorized)
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case settings().Password != "":
			withPassword.ServeHTTP(w, r)
		case local(r):
			page.ServeHTTP(w, r)
		default:
			http.Error(w, "This page is only for localhost, until password_file is set in [status].", http.StatusForbidden)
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
