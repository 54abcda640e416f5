package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"path/filepath"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/gate/markers"
	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/rules"
)

// makeRules comes after the proxy, whose counts they share. A dry run leaves the real daemon's files alone.
func (d *daemon) makeRules(savedSecret string) {
	cfg := d.config()
	d.passSecret = cmp.Or(savedSecret, rand.Text())
	options := rules.Options{
		Env: d.proxy.Router.Env(), Challenges: d.proxy.Router.Challenges, PassSecret: d.passSecret,
		Clients: d.clients.Rules, Notices: &d.notices, Kernel: d.mirror, OnChange: func(bool) {},
		OnCrowdRefusal: func(who guard.Client) { d.crowd.SeeRefused(client.IDOf(who.Prefix), clock.Now()) },
	}
	if !d.DryRun {
		options.ListFolder = filepath.Join(cfg.StateDir, "lists")
	}
	if !d.DryRun && cfg.Listen.Markers != "" {
		d.markers = markers.New(cfg.Listen.Markers, d.ledger, clock.Now)
		options.OnChange = d.markers.AskAboutEveryone
	}
	d.rules = rules.New(options)
}

func (d *daemon) keepMarkers(ctx context.Context) {
	listen := d.config().Listen
	if !d.DryRun && listen.Markers != markers.DefaultFolder && markers.IsDefaultFor(listen.Control) {
		if err := markers.Retire(markers.DefaultFolder); err != nil {
			d.notices.Note(health.Problem{Kind: health.Gate, Subject: "markers", Message: "old markers keep nginx from asking the gate: " + err.Error()})
		}
	}
	if d.markers != nil {
		d.markers.Run(ctx)
	}
}

func (d *daemon) judgeAtProxy(r *guard.Request) ([]guard.Guard, *guard.Refusal) {
	return d.rules.AtProxy(r)
}
