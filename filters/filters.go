// Package filters embeds the built-in jails and filters. Each filter has lines from a real nginx
// under samples: NAME.match that it must match, and near misses in NAME.miss that it must not.
package filters

import "embed"

// FS holds jail.conf and filter.d.
//
//go:embed jail.conf filter.d
var FS embed.FS
