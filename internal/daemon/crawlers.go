package daemon

import (
	"net/netip"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/crawler"
)

func (d *daemon) newVerifier(cfg *config.Config) *crawler.Verifier {
	if len(cfg.Crawlers.Domains) == 0 {
		return nil
	}
	return crawler.New(cfg.Crawlers.Domains, cfg.Crawlers.Resolver, &d.notices)
}

// vet holds a ban back while it finds out whether the client is a search engine.
func (d *daemon) vet(addr netip.Addr, decided func(spared bool)) (pending bool) {
	verifier := d.settings.Load().crawlers
	if verifier == nil {
		return false
	}
	d.lookups.Add(1)
	pending = verifier.Verify(addr, func(name string) {
		defer d.lookups.Done()
		decided(name != "")
		if name != "" {
			d.Log.Info("not banned, since it is a search engine", "client", addr, "name", name)
		}
	})
	if !pending {
		d.lookups.Done()
	}
	return pending
}
