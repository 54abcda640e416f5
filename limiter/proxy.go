package limiter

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
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	dialTimeout = 5 * time.Second
	// upstreamIdleTime is below that of common application servers (Node's is 5 s), which would
	// otherwise close a connection just as a request is sent on it.
	upstreamIdleTime = 4 * time.Second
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
func NewProxy(upstream Upstream) (http.Handler, error) {
	target, socket, err := parseUpstream(upstream.URL)
	if err != nil {
		return nil, err
	}
	dialer := &net.Dialer{Timeout: dialTimeout}
	transport := &http.Transport{
		DialContext: dialer.DialContext, TLSClientConfig: upstream.TLS, TLSHandshakeTimeout: dialTimeout,
		ResponseHeaderTimeout: cmp.Or(upstream.Timeout, time.Minute), DisableCompression: true,
		MaxIdleConnsPerHost: 1024, IdleConnTimeout: upstreamIdleTime,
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
		if x, wrapped := r.Context().Value(exchangeKey{}).(*exchange); wrapped && x.route.outlasts {
			ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
			defer cancel()
			x.answered = func() { context.AfterFunc(x.Request.Context(), cancel) }
			r = r.WithContext(ctx)
		}
		proxy.ServeHTTP(w, r)
	}), nil
}

func parseUpstream(text string) (target *url.URL, socket string, err error) {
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
	forgedHeaders = []string{"X-Original-Url", "X-Rewrite-Url", "X-Original-Forwarded-For", "X-Forwarded", "Forwarded-For", consumerHeader}
)

func nameClient(r *httputil.ProxyRequest, passed []string) {
	x, wrapped := r.In.Context().Value(exchangeKey{}).(*exchange)
	if !wrapped {
		x = &exchange{Event: Event{Client: identifyPeer(r.In)}}
	}
	client := x.Client
	addr := []string(nil)
	header := r.Out.Header
	if client.Addr.IsValid() {
		addr = []string{client.Addr.String()}
	}
	for name := range header {
		same := func(other string) bool { return sameHeader(name, other) }
		if slices.ContainsFunc(clientHeaders, same) {
			header[name] = addr
		} else if slices.ContainsFunc(forgedHeaders, same) || sameHeader(name[:min(len(name), len("X-Forwarded-"))], "X-Forwarded-") {
			delete(header, name)
		}
	}
	if x.consumer.Name != "" {
		header[consumerHeader] = []string{x.consumer.Name}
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

func (u Upstream) fail(w http.ResponseWriter, r *http.Request, err error) {
	refused := &refusal{status: http.StatusBadGateway, code: UpstreamFailed, message: "The server behind this proxy does not answer."}
	x, wrapped := r.Context().Value(exchangeKey{}).(*exchange)
	var dial *net.OpError
	switch {
	case r.Context().Err() != nil || wrapped && x.Request.Context().Err() != nil || errors.Is(err, errSlowBody):
		refused = abandoned()
	case os.IsTimeout(err) && (!errors.As(err, &dial) || dial.Op != "dial"):
		refused = &refusal{status: http.StatusGatewayTimeout, code: UpstreamTimeout, message: "The server behind this proxy took too long."}
		fallthrough
	default:
		u.report(err)
	}
	if wrapped {
		x.refuse(refused)
	} else {
		refused.write(w, "")
	}
}

func (u Upstream) report(err error) {
	if u.OnError != nil {
		u.OnError(err)
	}
}

// upstreamLog takes what ReverseProxy has to say of an answer that breaks off.
type upstreamLog struct{ Upstream }

func (u upstreamLog) Write(line []byte) (int, error) {
	u.report(errors.New(strings.TrimSpace(string(line))))
	return len(line), nil
}

const copySize = 32 << 10

var copyBuffers = &bufferPool{sync.Pool{New: func() any { return new([copySize]byte) }}}

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte       { return p.pool.Get().(*[copySize]byte)[:] }
func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[copySize]byte)(buffer)) }
