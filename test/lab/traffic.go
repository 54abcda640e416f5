package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"time"
)

// silence is how long a packet must go unanswered to count as dropped.
const silence = 300 * time.Millisecond

// A Client sends traffic from one address.
type Client struct {
	*http.Client
	Addr string
	host *Host
}

// A Reply is a whole HTTP response.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Client returns a new host that only sends traffic.
func (n *Network) Client(addr string) *Client { return n.Host(addr).From(addr) }

// From sends from one of the host's addresses, or from any if that is empty.
func (h *Host) From(addr string) *Client {
	transport := &http.Transport{MaxIdleConnsPerHost: 100, DialContext: func(ctx context.Context, network, to string) (net.Conn, error) {
		return h.Dial(ctx, network, addr, to)
	}}
	h.t.Cleanup(transport.CloseIdleConnections)
	keepRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{&http.Client{Transport: transport, Timeout: Timeout, CheckRedirect: keepRedirects}, addr, h}
}

// Try makes a request. Each header is written as "Name: value".
func (c *Client) Try(ctx context.Context, method, url, body string, headers ...string) (Reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			request.Host = value
		} else {
			request.Header.Add(name, value)
		}
	}
	response, err := c.Do(request)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return Reply{response.StatusCode, response.Header, string(text)}, err
}

// Send makes a request that must be answered.
func (c *Client) Send(method, url, body string, headers ...string) Reply {
	c.host.t.Helper()
	reply, err := c.Try(context.Background(), method, url, body, headers...)
	Must(c.host.t, err)
	return reply
}

// Get makes a GET request that must be answered.
func (c *Client) Get(url string, headers ...string) Reply {
	c.host.t.Helper()
	return c.Send(http.MethodGet, url, "", headers...)
}

// Flood makes up to n requests, and stops at the first that goes unanswered.
func (c *Client) Flood(n int, url string, headers ...string) {
	for range n {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		_, err := c.Try(ctx, http.MethodGet, url, "", headers...)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			return
		}
	}
}

// Dropped reports whether connection attempts meet silence. Even a refusal is an answer.
func (c *Client) Dropped(to string) bool {
	c.host.t.Helper()
	first := c.unanswered(to) // one silence may be a slow machine
	return first && c.unanswered(to)
}

func (c *Client) unanswered(to string) bool {
	c.host.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), silence)
	defer cancel()
	conn, err := c.host.Dial(ctx, "tcp", c.Addr, to)
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return true
	case err == nil:
		Must(c.host.t, conn.Close())
	case !errors.Is(err, syscall.ECONNREFUSED):
		c.host.t.Fatal(err)
	}
	return false
}

// AwaitDrop waits until the client's packets to an address are dropped.
func (c *Client) AwaitDrop(to string) {
	c.host.t.Helper()
	Eventually(c.host.t, fmt.Sprintf("%s is dropped at %s", c.Addr, to), func() bool { return c.Dropped(to) })
}

// AwaitPass waits until the client's packets to an address get through.
func (c *Client) AwaitPass(to string) {
	c.host.t.Helper()
	Eventually(c.host.t, fmt.Sprintf("%s reaches %s", c.Addr, to), func() bool { return !c.Dropped(to) })
}

// AccessLines returns n lines as nginx would log them now.
func AccessLines(n int, addr string, status int) string {
	return AccessLinesAt(time.Now(), n, addr, status)
}

// AccessLinesAt returns n lines as nginx would log them at a time.
func AccessLinesAt(at time.Time, n int, addr string, status int) string {
	line := fmt.Sprintf("%s - - [%s] \"GET / HTTP/1.1\" %d 169 \"-\" \"curl/8\"\n", addr, at.Format("02/Jan/2006:15:04:05 -0700"), status)
	return strings.Repeat(line, n)
}

// Addrs returns n addresses that follow first.
func Addrs(first string, n int) (addrs []string) {
	for addr := netip.MustParseAddr(first); len(addrs) < n; addr = addr.Next() {
		addrs = append(addrs, addr.String())
	}
	return addrs
}
