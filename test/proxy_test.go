package test

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

const (
	appAddr  = "127.0.0.1:8000"
	proxy4   = edge4 + ":8429"
	proxyURL = "http://" + proxy4
	formType = "Content-Type: application/x-www-form-urlencoded"
)

// proxying is the files of a daemon whose proxy listens on all addresses.
func proxying(limits string) lab.Files {
	return lab.Files{"edgeban.d/20-proxy.conf": "[listen]\nproxy = :8429\n", "limit.d/test.conf": "[DEFAULT]\nupstream = http://" + appAddr + "\n" + limits}
}

// mirror answers with what it was sent.
var mirror = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s %s %s from %s\n%s\n", r.Method, r.Host, r.RequestURI, r.RemoteAddr, body)
	_ = r.Header.Write(w)
})

// dialAndSend opens a connection and writes text, whose line ends become CRLF.
func dialAndSend(t *testing.T, from *lab.Host, to, text string) (net.Conn, *bufio.Reader) {
	t.Helper()
	conn, err := from.Dial(t.Context(), "tcp", "", to)
	lab.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	lab.Must(t, conn.SetDeadline(time.Now().Add(lab.Timeout)))
	_, err = io.WriteString(conn, strings.ReplaceAll(text, "\n", "\r\n"))
	lab.Must(t, err)
	return conn, bufio.NewReader(conn)
}

func readAll(t *testing.T, r io.Reader) string {
	t.Helper()
	text, err := io.ReadAll(r)
	lab.Must(t, err)
	return string(text)
}

func TestTheProxyPassesRequestsOnAsTheyCameButForForgedHeaders(t *testing.T) {
	network, edge := newEdge(t)
	edge.Serve(appAddr, mirror)
	files := proxying("[zone user]\nkey = field:user\nrate = 1000r/s\nburst = 100\n[route login]\nmatch = /login\nzones = user\n[route default]")
	files["edgeban.conf"] = "[clients]\ntrusted_proxies = " + thirdAddr
	d, visitor := edge.Edgeban(files), network.Host(abuserAddr)
	forged := "X-Forwarded-For: 9.9.9.9\nX_Forwarded_For: 9.9.9.9\nX-Real-IP: 9.9.9.9\nForwarded: for=9.9.9.9\nTrue-Client-IP: 9.9.9.9\n" +
		"X-Forwarded-Port: 9.9.9.9\nX-Forwarded-Host: 9.9.9.9\nX-Forwarded-Proto: https\nX-Original-URL: /9.9.9.9\nUpgrade: h2c\nConnection: close, Upgrade\n"
	peers := map[string]bool{}
	for _, target := range []string{"/%6cogin?a=1;b=%zz", "//login", `/x/{"é"}%2f../login`} {
		_, answer := dialAndSend(t, visitor, proxy4, "POST "+target+" HTTP/1.1\nHost: Shop.example:81\n"+forged+formType+"\nContent-Length: 10\n\nuser=%20Al")
		got := readAll(t, answer)
		contains(t, got, "POST Shop.example:81 "+target+" from ", "\nuser=%20Al\n", "X-Forwarded-For: "+abuserAddr, "X-Real-Ip: "+abuserAddr, "X-Forwarded-Proto: http\r")
		equal(t, "forged or added headers in\n"+got, strings.Contains(got, "9.9.9.9") || strings.Contains(got, "h2c") || strings.Contains(got, "Accept-Encoding"), false)
		_, peer, _ := strings.Cut(got, " from ")
		peers[strings.Fields(peer)[0]] = true
		d.Run("reload")
	}
	equal(t, "an upstream connection is used again", len(peers) < 3, true)
	contains(t, network.Client(thirdAddr).Get(proxyURL, "X-Forwarded-For: 9.9.9.9", "X-Forwarded-For: "+bystanderAddr, "X-Forwarded-Proto: https").Body,
		"X-Forwarded-For: "+bystanderAddr+"\r", "X-Forwarded-Proto: https")
	contains(t, edge.From("").Get("http://127.0.0.1:8429", "X-Forwarded-For: 9.9.9.9", "X-Real-IP: "+bystanderAddr).Body, "X-Forwarded-For: "+bystanderAddr+"\r")
}

// duplex echoes the lines of a WebSocket's connection, and otherwise streams one event and stays.
var duplex = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	if r.Header.Get("Upgrade") == "" {
		fmt.Fprintln(w, "data: first")
		_ = control.Flush()
		<-r.Context().Done()
	} else if conn, buffered, err := control.Hijack(); err == nil {
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, buffered)
	}
})

func readUntil(t *testing.T, r *bufio.Reader, part string) {
	t.Helper()
	for line := ""; !strings.Contains(line, part); {
		var err error
		line, err = r.ReadString('\n')
		lab.Must(t, err)
	}
}

func TestSlowAndOversizedRequestsAreCutOffButStreamsAreNot(t *testing.T) {
	network, edge := newEdge(t)
	edge.Serve(appAddr, mirror)
	edge.Serve("127.0.0.1:8001", duplex)
	d := edge.Edgeban(proxying("[zone user]\nkey = field:user\nrate = 1r/h\n[route login]\nmatch = /login\nzones = user\n" +
		"[route live]\nmatch = /live\nupstream = http://127.0.0.1:8001\n[route upload]\nmatch = /upload"))
	visitor := network.Host(abuserAddr)
	socket, echoes := dialAndSend(t, visitor, proxy4, "GET /live HTTP/1.1\nHost: a\nConnection: Upgrade\nUpgrade: websocket\n\n")
	readUntil(t, echoes, "101 Switching")
	_, events := dialAndSend(t, visitor, proxy4, "GET /live HTTP/1.1\nHost: a\n\n")
	readUntil(t, events, "data: first")
	d.Run("reload")

	_, oversized := dialAndSend(t, visitor, proxy4, "GET / HTTP/1.1\nHost: a\nX: "+strings.Repeat("a", 40<<10)+"\n\n")
	readUntil(t, oversized, " 431 ")
	_, slowHeaders := dialAndSend(t, visitor, proxy4, "GET / HTTP/1.1\nHost: a\n")
	answers := map[*bufio.Reader]string{}
	var drips []net.Conn
	for path, status := range map[string]string{"/login": " 408 ", "/upload": " 408 ", "/unrouted": " 404 "} {
		conn, answer := dialAndSend(t, visitor, proxy4, "POST "+path+" HTTP/1.1\nHost: a\n"+formType+"\nContent-Length: 5000\n\n")
		answers[answer] = status
		drips = append(drips, conn)
	}
	steady, uploaded := dialAndSend(t, visitor, proxy4, "POST /upload HTTP/1.1\nHost: a\nContent-Length: 60000\n\n")
	for i := range 12 {
		for _, conn := range drips {
			if i < 6 {
				fmt.Fprint(conn, "a")
			}
		}
		fmt.Fprint(steady, strings.Repeat("a", 5000))
		time.Sleep(time.Second)
	}
	readUntil(t, uploaded, " 200 ")
	for answer, status := range answers {
		contains(t, readAll(t, answer), status)
	}
	readAll(t, slowHeaders)
	fmt.Fprintln(socket, "still there")
	readUntil(t, echoes, "still there")
}

func TestUnixSocketsAndTLSOnBothSides(t *testing.T) {
	_, edge := newEdge(t)
	cert, key := lab.Certificate(t, "127.0.0.1")
	d := edge.Install(lab.Files{
		"edgeban.conf": fmt.Sprintf("[listen]\nproxy = unix:DIR/proxy.sock\nproxy_cert_file = %s\nproxy_key_file = %s", cert, key),
		"limit.d/a.conf": "[route default]\nupstream = unix:DIR/app.sock\n" +
			"[route secure]\nmatch = /index.html\nupstream = https://127.0.0.1:8443\nupstream_ca_file = " + cert,
	})
	edge.Serve(d.Path("app.sock"), mirror)
	edge.Nginx(lab.Dir(t), lab.NginxOptions{HTTP: fmt.Sprintf("access_log off; server { listen 8443 ssl; ssl_certificate %s; ssl_certificate_key %s; }", cert, key)})
	d.Start()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(lab.Read(t, cert)))
	local := edge.From("")
	local.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", d.Path("proxy.sock"))
	}}
	contains(t, local.Get("https://127.0.0.1/a", "X-Real-IP: "+abuserAddr).Body, "X-Forwarded-For: "+abuserAddr, "X-Forwarded-Proto: https")
	equal(t, "through TLS", local.Get("https://127.0.0.1/index.html").Body, "welcome")
}

func TestADeadOrSlowUpstreamIsNoFailedLogin(t *testing.T) {
	network, edge := newEdge(t)
	edge.Serve("127.0.0.1:8001", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	d := edge.Edgeban(proxying("lockout = 1:1h\n[route dead]\nmatch = /dead\n[route slow]\nmatch = /slow\nupstream = http://127.0.0.1:8001\nupstream_timeout = 200ms"))
	visitor := network.Client(abuserAddr)
	for range 2 {
		equal(t, "statuses", fmt.Sprint(visitor.Get(proxyURL+"/dead").Status, visitor.Get(proxyURL+"/slow").Status, visitor.Get(proxyURL).Status), "502 504 404")
	}
	d.AwaitProblem(health.Upstream)
	d.AwaitMetric("edgeban_failed_logins_total", 0)
}

// burst sends n requests at once, and counts the statuses. It adds "late" for answers that took longer than that.
func burst(client *lab.Client, n int, late time.Duration, url string) map[string]int {
	var mu sync.Mutex
	var all sync.WaitGroup
	counts, began := map[string]int{}, time.Now()
	for range n {
		all.Go(func() {
			reply, err := client.Try(context.Background(), http.MethodGet, url, "")
			outcome := fmt.Sprint(reply.Status)
			if err != nil {
				outcome = err.Error()
			} else if time.Since(began) > late {
				outcome += " late"
			}
			mu.Lock()
			defer mu.Unlock()
			counts[outcome]++
		})
	}
	all.Wait()
	return counts
}

func TestBurstAndDelayBehaveAsNginxDoes(t *testing.T) {
	network, edge := newEdge(t)
	edge.Serve(appAddr, lab.LoginApp)
	cases := []struct{ nginx, own string }{
		{"", ""}, {"burst=10 nodelay", "burst = 10"}, {"burst=2", "burst = 2\ndelay = 0"}, {"burst=10 delay=8", "burst = 10\ndelay = 8"},
	}
	var zones, locations, limits string
	for i, c := range cases {
		zones += fmt.Sprintf("limit_req_zone $binary_remote_addr zone=z%d:1m rate=15r/m;", i)
		locations += fmt.Sprintf("location /%d { limit_req zone=z%[1]d %s; limit_req_status 429; proxy_pass http://%s; }", i, c.nginx, appAddr)
		limits += fmt.Sprintf("[zone z%d]\nrate = 15r/m\n%s\n[route r%[1]d]\nmatch = /%[1]d\nzones = z%[1]d\n", i, c.own)
	}
	edge.Nginx(lab.Dir(t), lab.NginxOptions{HTTP: "access_log off;" + zones + "server { listen 80;" + locations + "}"})
	files := proxying(limits)
	files["jail.local"] = "[limiter]\nenabled = false"
	edge.Edgeban(files)
	visitor := network.Client(abuserAddr)
	var all sync.WaitGroup
	outcomes := make([][2]map[string]int, len(cases))
	for i := range cases {
		for side, site := range []string{site4, proxyURL} {
			all.Go(func() { outcomes[i][side] = burst(visitor, 20, 3*time.Second, fmt.Sprint(site, "/", i)) }) // a turn takes 4 s
		}
	}
	all.Wait()
	for i, c := range cases {
		equal(t, c.nginx, outcomes[i][1], outcomes[i][0])
	}
	equal(t, "the last", outcomes[3][1], map[string]int{"200": 9, "200 late": 2, "429": 9})
}

func TestHangingUpNeitherFreesAConnectionNorHidesAFailure(t *testing.T) {
	network, edge := newEdge(t)
	arrived, answer := make(chan bool, 10), make(chan bool)
	edge.Serve(appAddr, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		arrived <- true
		<-answer
		w.WriteHeader(http.StatusUnauthorized)
	}))
	d := edge.Edgeban(proxying("[zone z]\nconnections = 1\n[route default]\nzones = z\nlockout = 1:1h"))
	visitor := network.Host(abuserAddr)
	conn, _ := dialAndSend(t, visitor, proxy4, "GET / HTTP/1.1\nHost: a\n\n")
	<-arrived
	lab.Must(t, conn.Close())
	time.Sleep(200 * time.Millisecond) // for the proxy to see it go
	retryAfter(t, visitor.From("").Get(proxyURL), "RATE_LIMIT_EXCEEDED")
	close(answer)
	d.AwaitMetric("edgeban_failed_logins_total", 1)
	retryAfter(t, visitor.From("").Get(proxyURL), "LOCKED_OUT")
}

func TestGuessesThatWaitTheirTurnMeetALockThatBeganMeanwhile(t *testing.T) {
	network, edge := newEdge(t)
	edge.Serve(appAddr, http.NotFoundHandler())
	edge.Edgeban(proxying("[zone z]\nrate = 1r/s\nburst = 4\ndelay = 0\n[route default]\nzones = z\nlockout = 1:1h\nfailure_status = 404"))
	equal(t, "statuses", burst(network.Client(abuserAddr), 5, lab.Timeout, proxyURL), map[string]int{"404": 1, "429": 4})
}

func TestClientsThatNeverReadLoseTheirPlacesInAZone(t *testing.T) {
	network, edge := newEdge(t)
	edge.Edgeban(proxying("[zone z]\nkey = global\nconnections = 5\n[route default]\nzones = z"))
	edge.Serve(appAddr, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for megabytes := 0; r.URL.Path == "/large" && megabytes < 100; megabytes++ {
			if _, err := w.Write(make([]byte, 1<<20)); err != nil {
				return
			}
		}
	}))
	idler := network.Host(abuserAddr)
	visitor := network.Client(bystanderAddr)
	for range 5 {
		_, answer := dialAndSend(t, idler, edge4+":8429", "GET /large HTTP/1.1\nHost: a\n\n")
		readUntil(t, answer, "200")
	}
	equal(t, "while they hold the zone", visitor.Get("http://"+edge4+":8429/").Status, 429)
	time.Sleep(15 * time.Second)
	lab.Eventually(t, "a place is free", func() bool { return visitor.Get("http://"+edge4+":8429/").Status == 200 })
}
