package limiter

import (
	"crypto/tls"
	"net/http"
	"time"

	"github.com/edgeban/edgeban/internal/httpserver"
	"github.com/edgeban/edgeban/internal/upstream"
)

// An Upstream is a server to pass requests on to.
type Upstream struct {
	// URL is http://host:port, https://host:port or unix:/path.
	URL string
	// Timeout is how long it may take to begin its answer. The default is a minute.
	Timeout time.Duration
	TLS     *tls.Config
	// OnError is told why a request got 502 or 504. It may be nil.
	OnError func(error)
	// PassHeaders names forwarding headers, such as X-Forwarded-Port, that are passed on as they came from a
	// peer that is Proxied. That peer must set each of them itself.
	PassHeaders []string
}

// NewProxy returns a reverse proxy for a Limiter to wrap, or to be a route's Handler. It passes on Host,
// path, query and body as they came, and names the client that the Limiter was told of.
func NewProxy(settings Upstream) (http.Handler, error) {
	return upstream.NewProxy(upstream.Settings(settings))
}

// NewServer returns an HTTP/1.1 server that cuts off slow and oversized requests, but not long uploads,
// streams or WebSockets.
func NewServer(handler http.Handler) *http.Server { return httpserver.New(handler) }
