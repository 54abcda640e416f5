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
	if d.redis != nil {
		d.proxy.Router.Challenges.RestoreSecret(d.passSecret)
	}
	options := rules.Options{
		Env: d.proxy.Router.Env(), Challenges: d.proxy.Router.Challenges, PassSecret: d.passSecret,
		Clients: d.clients.Rules, Notices: &d.notices, Kernel: d.mirror, OnChange: func(bool) {},
		OnCrowdRefusal: func(who guard.Client) { d.crowd.SeeRefused(client.IDOf(who.Prefix), clock.Now()) },
		OnPass:         func() { d.crowd.SeePass(clock.Now()) },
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

// refreshPassSecret is called often, so that a host which has challenged nobody yet knows the others' passes when Redis fails.
func (d *daemon) refreshPassSecret() {
	if d.redis != nil && d.config().Challenges() {
		d.proxy.Router.Challenges.RefreshSecret()
	}
}

// passSecretToSave is the cluster's, on a host that has one.
func (d *daemon) passSecretToSave() string {
	if d.redis != nil {
		return d.proxy.Router.Challenges.Secret()
	}
	return d.passSecret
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
