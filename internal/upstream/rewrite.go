package upstream

import (
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/guard"
)

// keepTarget undoes what net/http would encode anew or leave out.
func keepTarget(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	if path, _, _ := strings.Cut(r.In.RequestURI, "?"); strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
		r.Out.URL.Opaque = path
	}
	// Any other protocol, such as h2c, would be a tunnel for requests that no limit sees.
	if !strings.EqualFold(r.Out.Header.Get("Upgrade"), "websocket") {
		delete(r.Out.Header, "Upgrade")
		delete(r.Out.Header, "Connection")
	}
}

var (
	// Some applications believe these about the client, and others these about the request.
	clientHeaders = []string{"X-Real-Ip", "X-Client-Ip", "Client-Ip", "True-Client-Ip", "Cf-Connecting-Ip", "Fastly-Client-Ip", "X-Cluster-Client-Ip"}
	forgedHeaders = []string{"X-Original-Url", "X-Rewrite-Url", "X-Original-Forwarded-For", "X-Forwarded", "Forwarded-For", guard.ConsumerHeader}
)

func nameClient(r *httputil.ProxyRequest, passed []string) {
	var client guard.Client
	consumer := ""
	if guarded := guard.Of(r.In); guarded != nil {
		client = guarded.Client
		consumer = guarded.Consumer
	} else {
		client = guard.Peer(r.In)
	}
	header := r.Out.Header
	var addr []string
	if client.Addr.IsValid() {
		addr = []string{client.Addr.String()}
	}
	for name := range header {
		same := func(other string) bool { return guard.SameHeader(name, other) }
		if slices.ContainsFunc(clientHeaders, same) {
			header[name] = addr
		} else if slices.ContainsFunc(forgedHeaders, same) || guard.SameHeader(name[:min(len(name), len("X-Forwarded-"))], "X-Forwarded-") {
			delete(header, name)
		}
	}
	if consumer != "" {
		header[guard.ConsumerHeader] = []string{consumer}
	}
	scheme := "http"
	if r.In.TLS != nil {
		scheme = "https"
	}
	if said := r.In.Header.Get("X-Forwarded-Proto"); client.Proxied && (said == "http" || said == "https") {
		scheme = said
	}
	header["X-Real-Ip"], header["X-Forwarded-For"] = addr, addr
	header["X-Forwarded-Host"] = []string{r.In.Host}
	header["X-Forwarded-Proto"] = []string{scheme}
	for _, name := range passed {
		if values := r.In.Header.Values(name); client.Proxied && len(values) > 0 {
			header[http.CanonicalHeaderKey(name)] = values
		}
	}
}
