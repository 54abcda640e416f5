package reader

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
)

// Ranges takes addresses, prefixes, and files of them as /path or file:name.
func (l *Loader) Ranges(text string) ([]netip.Prefix, error) {
	lists, err := value.ListOf(func(item string) ([]netip.Prefix, error) {
		if name, isFile := strings.CutPrefix(item, "file:"); isFile || filepath.IsAbs(item) {
			return readRanges(l, l.path(name))
		}
		return parseRange(item)
	})(text)
	return slices.Concat(lists...), err
}

func parseRange(item string) ([]netip.Prefix, error) {
	switch strings.ToLower(item) {
	case "cloudflare":
		return client.Cloudflare, nil
	case "localhost":
		item = "127.0.0.1"
	}
	prefix, err := client.ParseRange(item)
	return []netip.Prefix{prefix}, err
}

var rangeComment = regexp.MustCompile(`[#;].*`)

func readRanges(l *Loader, path string) (ranges []netip.Prefix, err error) {
	text, err := readFile(path)
	for i, line := range ini.SplitLines(string(text)) {
		lists, err := value.ListOf(parseRange)(rangeComment.ReplaceAllString(line, ""))
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
		ranges = append(ranges, slices.Concat(lists...)...)
	}
	if err == nil && len(ranges) == 0 {
		l.Warn(ini.Position{File: path}, "this file of ranges holds none")
	}
	return ranges, err
}
