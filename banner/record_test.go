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

func TestOnlyALongerBanOfTheSameSortOutlasts(t *testing.T) {
	ban := banOn(banner.WebPorts, banner.Drop, time.Hour)
	otherJail := banOn(banner.WebPorts, banner.Drop, 2*time.Hour)
	otherJail.Jail = "b"
	for _, c := range []struct {
		name  string
		other banner.Record
		want  bool
	}{
		{"a longer ban", banOn(banner.WebPorts, banner.Drop, 2*time.Hour), true},
		{"a ban as long", ban, false},
		{"a shorter ban", banOn(banner.WebPorts, banner.Drop, time.Minute), false},
		{"other ports", banOn("22", banner.Drop, 2*time.Hour), false},
		{"another enforcement", banOn(banner.WebPorts, banner.Observe, 2*time.Hour), false},
		{"another jail", otherJail, false},
		{"an exemption", record(banner.Exemption, clients[0], start, 2*time.Hour), false},
	} {
		if got := ban.OutlastedBy([]banner.Record{ban, c.other}); got != c.want {
			t.Errorf("%s: outlasted is %v", c.name, got)
		}
	}
}
