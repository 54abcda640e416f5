package banner_test

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/edgeban/edgeban/banner"
)

func TestValidateTellsUnknownRecordsFromInvalidOnes(t *testing.T) {
	for _, c := range []struct {
		name    string
		change  func(*banner.Record)
		unknown bool
	}{
		{"a new kind", func(r *banner.Record) { r.Kind = "throttle" }, true},
		{"a new kind without a client", func(r *banner.Record) { *r = banner.Record{Kind: "country"} }, true},
		{"a new enforcement", func(r *banner.Record) { r.Enforce = "tarpit" }, true},
		{"no kind", func(r *banner.Record) { r.Kind = "" }, false},
		{"no enforcement", func(r *banner.Record) { r.Enforce = "" }, false},
		{"no client", func(r *banner.Record) { r.Client = netip.Prefix{} }, false},
		{"no jail", func(r *banner.Record) { r.Jail = "" }, false},
		{"ports out of order", func(r *banner.Record) { r.Ports = "443,80" }, false},
	} {
		r := record(banner.Ban, clients[0], start, time.Hour)
		c.change(&r)
		if err := r.Validate(); err == nil || errors.Is(err, banner.ErrUnknownKind) != c.unknown {
			t.Errorf("%s: %v", c.name, err)
		}
	}
}
