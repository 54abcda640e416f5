package lists

import (
	"net/url"
	"path/filepath"
	"time"

	"github.com/edgeban/edgeban/internal/rules/addrset"
)

// Settings say where a list comes from.
type Settings struct {
	Name string
	// Source is an absolute path or a URL, which is a secret.
	Source  string
	Refresh time.Duration
	// Select is set if the source is a database, from which it picks the addresses.
	Select func(path string) (*addrset.Set, error)
}

func (s Settings) isFetched() bool { return !filepath.IsAbs(s.Source) }

// origin is the source as it can be shown.
func (s Settings) origin() string {
	if address, err := url.Parse(s.Source); err == nil && s.isFetched() {
		return address.Host
	}
	return s.Source
}
