package proxy

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/guard/schema"
	"github.com/edgeban/edgeban/internal/guard/waf"
	"github.com/edgeban/edgeban/internal/upstream"
)

// A Route leaves its Handler and its Inspections for the proxy to set.
type Route struct {
	route.Settings
	Upstream Upstream
	// These are nil if they are off. They stand here so that Go programs which use the limiter need not link their libraries.
	WAF    *waf.Settings
	Schema *schema.Settings
}

// inspections has the schema first, since it costs less and its refusal says what to mend.
func (r Route) inspections() (guards []guard.Guard) {
	if r.Schema != nil {
		guards = append(guards, r.Schema.Check)
	}
	if r.WAF != nil {
		guards = append(guards, r.WAF.Check)
	}
	return guards
}

// Blocks reports whether the route's WAF can cause strikes.
func (r Route) Blocks() bool { return r.WAF != nil && r.WAF.Mode == waf.Block }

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
