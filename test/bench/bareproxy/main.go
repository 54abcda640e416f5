// Bareproxy is the least that net/http needs to be a limiting proxy, for benchmarks to compare with.
package main

import (
	"flag"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"
)

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte       { return b.pool.Get().(*[32 << 10]byte)[:] }
func (b *buffers) Put(buffer []byte) { b.pool.Put((*[32 << 10]byte)(buffer)) }

func main() {
	listen := flag.String("listen", "", "host:port")
	upstream := flag.String("upstream", "", "host:port")
	interval := flag.Duration("interval", 0, "the time that a token takes")
	burst := flag.Int("burst", 0, "further tokens")
	alike := flag.Bool("alike", false, "have the deadlines that edgeban has, and send constants for its headers and body")
	flag.Parse()
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: *upstream})
	transport := &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}
	proxy.Transport = transport
	proxy.BufferPool = &buffers{sync.Pool{New: func() any { return new([32 << 10]byte) }}}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }

	var mu sync.Mutex
	fullAt := map[string]time.Time{}
	admit := func(client string) bool {
		mu.Lock()
		defer mu.Unlock()
		debt := max(time.Until(fullAt[client]), 0)
		if debt > *interval*time.Duration(*burst) {
			return false
		}
		fullAt[client] = time.Now().Add(debt + *interval)
		return true
	}
	server := &http.Server{Addr: *listen, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		client, _, _ := net.SplitHostPort(r.RemoteAddr)
		switch admitted := admit(client); {
		case admitted && *alike:
			maps.Copy(w.Header(), rateHeaders)
			maps.Copy(r.Header, clientHeaders)
			proxy.ServeHTTP(w, r)
		case admitted:
			proxy.ServeHTTP(w, r)
		case *alike:
			maps.Copy(w.Header(), rateHeaders)
			maps.Copy(w.Header(), refusalHeaders)
			w.WriteHeader(http.StatusTooManyRequests)
			_, _ = io.WriteString(w, refusalBody) // fails only if the client has gone
		default:
			http.Error(w, "too many requests", http.StatusTooManyRequests)
		}
	})}
	if *alike {
		server.ReadTimeout, server.IdleTimeout = 10*time.Second, 2*time.Minute
		transport.ResponseHeaderTimeout, transport.IdleConnTimeout = time.Minute, 4*time.Second
	}
	log.Fatal(server.ListenAndServe())
}

var (
	rateHeaders    = http.Header{"X-Ratelimit-Limit": {"100001"}, "X-Ratelimit-Remaining": {"100000"}, "X-Ratelimit-Reset": {"1800000000"}}
	clientHeaders  = http.Header{"X-Real-Ip": {"203.0.113.9"}, "X-Forwarded-Host": {"192.0.2.1:8429"}, "X-Forwarded-Proto": {"http"}}
	refusalHeaders = http.Header{"Content-Type": {"application/json"}, "Cache-Control": {"no-store"}, "Retry-After": {"60"}}
)

const refusalBody = `{"error":"Too Many Requests","message":"Too many requests. Try again later.","code":"RATE_LIMIT_EXCEEDED","retryAfter":60}` + "\n"
