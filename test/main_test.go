// Package test holds the end-to-end tests: the built binary, a real nginx and the real kernel, with no mocks.
package test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/edgeban/edgeban/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	edge4, edge6  = "192.0.2.1", "2001:db8::1"
	web4, web6    = edge4 + ":80", "[" + edge6 + "]:80"
	site4, site6  = "http://" + web4, "http://" + web6
	abuserAddr    = "203.0.113.9"
	bystanderAddr = "203.0.113.10"
)

// limitedSite refuses all but a client's first request to /limited.html.
const limitedSite = `
	limit_req_zone $binary_remote_addr zone=strict:1m rate=1r/m;
	server {
		listen 80;
		listen [::]:80;
		location /limited { limit_req zone=strict; limit_req_status 429; }
		location /default-status { limit_req zone=strict; }
	}`

// newEdge returns a host to run edgeban on, in a network of its own.
func newEdge(t *testing.T) (*lab.Network, *lab.Host) {
	t.Helper()
	t.Parallel()
	network := lab.NewNetwork(t)
	return network, network.Host(edge4, edge6)
}

// snippetFolder is that of the snippets for nginx, as a full path.
func snippetFolder(t testing.TB) string {
	t.Helper()
	folder, err := filepath.Abs("../systemd/nginx")
	lab.Must(t, err)
	return folder
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

func fails(t testing.TB, result lab.Result, status int, parts ...string) {
	t.Helper()
	contains(t, result.Stderr, parts...)
	equal(t, "exit status", result.Status, status)
}
