package daemon

import (
	"net/netip"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/crawler"
)

func newVerifier(cfg *config.Config) *crawler.Verifier {
	if len(cfg.Crawlers.Domains) == 0 {
		return nil
	}
	return crawler.New(cfg.Crawlers.Domains, cfg.Crawlers.Resolver)
}

// vet holds a ban back while it finds out whether the client is a search engine.
func (d *daemon) vet(addr netip.Addr, decided func(spared bool)) (pending bool) {
	verifier := d.settings.Load().crawlers
	return verifier != nil && verifier.Verify(addr, func(name string) {
		if decided(name != ""); name != "" {
			d.Log.Info("not banned, since it is a search engine", "client", addr, "name", name)
		}
	})
}
