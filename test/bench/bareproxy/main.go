// Bareproxy is the least that net/http needs to be a limiting proxy, for benchmarks to compare with.
package main

import (
	"flag"
	"log"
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
	flag.Parse()
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: *upstream})
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}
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
	log.Fatal(http.ListenAndServe(*listen, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if client, _, _ := net.SplitHostPort(r.RemoteAddr); admit(client) {
			proxy.ServeHTTP(w, r)
		} else {
			http.Error(w, "too many requests", http.StatusTooManyRequests)
		}
	})))
}
