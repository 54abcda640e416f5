// Package upstream is the reverse proxy that passes a request on to an application, and says who sent it.
package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/httpserver"
)

const (
	dialTimeout = 5 * time.Second
	// idleTimeout is below that of common application servers (Node's is 5 s), which would
	// otherwise close a connection just as a request is sent on it.
	idleTimeout = 4 * time.Second
)

// Settings name a server to pass requests on to.
type Settings struct {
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

// NewProxy returns a handler to put behind the guards. It passes on Host,
// path, query and body as they came, and names the client that the guards saw.
func NewProxy(upstream Settings) (http.Handler, error) {
	target, socket, err := parseURL(upstream.URL)
	if err != nil {
		return nil, err
	}
	dialer := &net.Dialer{Timeout: dialTimeout}
	transport := &http.Transport{
		DialContext: dialer.DialContext, TLSClientConfig: upstream.TLS, TLSHandshakeTimeout: dialTimeout,
		ResponseHeaderTimeout: cmp.Or(upstream.Timeout, time.Minute), DisableCompression: true,
		MaxIdleConnsPerHost: 1024, IdleConnTimeout: idleTimeout,
	}
	if socket != "" {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", socket)
		}
	}
	proxy := &httputil.ReverseProxy{
		Transport: transport, BufferPool: copyBuffers, ErrorHandler: upstream.fail, ErrorLog: log.New(upstreamLog{upstream}, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = target.Scheme, target.Host
			keepTarget(r)
			nameClient(r, upstream.PassHeaders)
		},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Content-Type"] = nil // or net/http would guess one
		// An application goes on with a request that its client has left, so that must go on counting.
		if guarded := guard.Of(r); guarded != nil && guarded.Route.IgnoreClientAbort {
			ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
			defer cancel()
			guarded.OnAnswer(func() { context.AfterFunc(guarded.HTTP.Context(), cancel) })
			if guarded.ReadsAnswer { // OnAnswer then waits for the body, which has no timeout of its own
				stop := context.AfterFunc(guarded.HTTP.Context(), func() { time.AfterFunc(transport.ResponseHeaderTimeout, cancel) })
				defer stop()
			}
			r = r.WithContext(ctx)
		}
		proxy.ServeHTTP(w, r)
	}), nil
}

func parseURL(text string) (target *url.URL, socket string, err error) {
	if rest, isSocket := strings.CutPrefix(strings.TrimPrefix(text, "http://"), "unix:/"); isSocket {
		return &url.URL{Scheme: "http", Host: "localhost"}, "/" + strings.Trim(rest, "/:"), nil
	}
	target, err = url.Parse(text)
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Host == "" ||
		target.User != nil || strings.Trim(target.Path, "/")+target.RawQuery != "" {
		return nil, "", fmt.Errorf("%q is no upstream: write http://127.0.0.1:8000, https://host or unix:/path, without a path of its own", text)
	}
	return target, "", nil
}

func (u Settings) fail(w http.ResponseWriter, r *http.Request, err error) {
	guarded := guard.Of(r)
	clientLeft := r.Context().Err() != nil || guarded != nil && guarded.HTTP.Context().Err() != nil
	netErr, isNetErr := errors.AsType[*net.OpError](err)
	whileDialling := isNetErr && netErr.Op == "dial"
	var refused *guard.Refusal
	switch {
	case clientLeft || errors.Is(err, httpserver.ErrSlowBody):
		refused = guard.TimedOut()
	case os.IsTimeout(err) && !whileDialling:
		refused = &guard.Refusal{Status: http.StatusGatewayTimeout, Code: guard.UpstreamTimeout, Message: "The server behind this proxy took too long."}
		u.report(err)
	default:
		refused = &guard.Refusal{Status: http.StatusBadGateway, Code: guard.UpstreamFailed, Message: "The server behind this proxy does not answer."}
		u.report(err)
	}
	if guarded == nil {
		guarded = &guard.Request{HTTP: r, Writer: w, Client: guard.Peer(r), Route: &guard.Route{}}
	}
	guarded.Refuse(refused)
}

func (u Settings) report(err error) {
	if u.OnError != nil {
		u.OnError(err)
	}
}

// upstreamLog takes what ReverseProxy has to say of an answer that breaks off.
type upstreamLog struct{ Settings }

func (u upstreamLog) Write(line []byte) (int, error) {
	u.report(errors.New(strings.TrimSpace(string(line))))
	return len(line), nil
}

const copySize = 32 << 10

var copyBuffers = &bufferPool{sync.Pool{New: func() any { return new([copySize]byte) }}}

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte       { return p.pool.Get().(*[copySize]byte)[:] }
func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[copySize]byte)(buffer)) }
