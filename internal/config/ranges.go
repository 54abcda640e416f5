package config

import (
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/crawler"
	"github.com/edgeban/edgeban/internal/ini"
)

// parseRanges takes addresses, prefixes, and files of them as /path or file:name.
func (l *loader) parseRanges(text string) ([]netip.Prefix, error) {
	lists, err := listOf(func(item string) ([]netip.Prefix, error) {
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
	if addr, mask, _ := strings.Cut(item, "/"); net.ParseIP(mask).To4() != nil {
		if ones, bits := net.IPMask(net.ParseIP(mask).To4()).Size(); bits > 0 {
			item = fmt.Sprint(addr, "/", ones)
		}
	}
	prefix, err := client.ParsePrefix(item)
	return []netip.Prefix{prefix}, err
}

var rangeComment = regexp.MustCompile(`[#;].*`)

func readRanges(l *loader, path string) (ranges []netip.Prefix, err error) {
	text, err := readFile(path)
	for i, line := range ini.SplitLines(string(text)) {
		lists, err := listOf(parseRange)(rangeComment.ReplaceAllString(line, ""))
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
		ranges = append(ranges, slices.Concat(lists...)...)
	}
	if err == nil && len(ranges) == 0 {
		l.warn(ini.Position{File: path}, "this file of ranges holds none")
	}
	return ranges, err
}

var domainPattern = regexp.MustCompile(`^[a-z0-9-]+(\.[a-z0-9-]+)+$`)

// parseCrawlers takes search engines by name, domains, or true for all the engines.
func parseCrawlers(text string) (domains []string, err error) {
	if all, err := parseBool(text); err == nil {
		for _, engine := range crawler.Engines {
			if all {
				domains = append(domains, engine...)
			}
		}
		return domains, nil
	}
	for _, item := range ini.List(strings.ToLower(text)) {
		if engine := crawler.Engines[strings.TrimSuffix(item, "bot")]; engine != nil {
			domains = append(domains, engine...)
		} else if domain := strings.Trim(item, "*."); domainPattern.MatchString(domain) {
			domains = append(domains, domain)
		} else {
			return nil, fmt.Errorf("%q is no search engine or domain: write true, or some of google, bing, apple, yandex, baidu and crawl.example.com", item)
		}
	}
	return domains, nil
}
