package proxy

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/upstream"
)

// A Route leaves its Handler for the proxy to set.
type Route struct {
	route.Settings
	Upstream Upstream
}

// An Upstream is comparable, so that one which a reload leaves alone can keep its connections.
type Upstream struct {
	URL     string
	Timeout time.Duration
	// Authorities is the PEM certificates that it is checked against, in place of the system's.
	Authorities string
	// PassHeaders has canonical names, parted by spaces.
	PassHeaders string
}

func (u Upstream) settings() upstream.Settings {
	trust := &tls.Config{MinVersion: tls.VersionTLS12}
	if u.Authorities != "" {
		trust.RootCAs = x509.NewCertPool()
		trust.RootCAs.AppendCertsFromPEM([]byte(u.Authorities))
	}
	return upstream.Settings{URL: u.URL, Timeout: u.Timeout, PassHeaders: strings.Fields(u.PassHeaders), TLS: trust}
}
