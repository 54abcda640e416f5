// Package outside asks the services that vouch for tokens and for answers to challenges.
package outside

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"time"
)

const maxReply = 1 << 20

// client follows no redirect, which could lead it off TLS.
var client = &http.Client{Timeout: 5 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// IsConfidential reports whether nobody on the way can answer in an address's place.
func IsConfidential(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return false
	}
	addr, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || u.Scheme == "http" && (addr.IsLoopback() || u.Hostname() == "localhost")
}

// Get fetches JSON.
func Get[Reply any](address string) (Reply, error) {
	return decode[Reply](client.Get(address)) //nolint:bodyclose // decode does
}

// PostForm sends a form, and reads the answer as JSON.
func PostForm[Reply any](address string, form url.Values) (Reply, error) {
	return decode[Reply](client.PostForm(address, form)) //nolint:bodyclose // decode does
}

func decode[Reply any](response *http.Response, err error) (reply Reply, _ error) {
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("%s answers with status %d", response.Request.URL.Redacted(), response.StatusCode)
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxReply)).Decode(&reply)
	return reply, err
}
