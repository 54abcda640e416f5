package snippet

import (
	"net/http"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/nginxconf"
	"github.com/edgeban/edgeban/internal/survey"
)

// adviseOnRouted speaks of what a location with edgeban-route.conf no longer does.
func adviseOnRouted(location *directive, advice *survey.AdviceList) {
	inherited := location.Parent.Effective("proxy_set_header")
	// A location that has headers of its own never had these.
	if len(ownHeaders(location)) == 0 {
		if lost := slices.DeleteFunc(slices.Clone(inherited), setByProxy); len(lost) > 0 {
			advice.Warn(location, "with edgeban-route.conf, a location inherits no proxy_set_header: repeat in it", lines(lost)...)
		}
	}
	if location.Header("Host") == nil && (len(ownHeaders(location)) > 0 || location.Parent.Header("Host") == nil) {
		advice.Warn(location, "through edgeban the application gets the client's Host, where nginx sent the upstream's name: say in this location which it needs",
			"proxy_set_header Host $http_host;    # or the upstream's address")
	}
	if interceptsErrors(location.Parent) && location.Own("error_page") == nil {
		advice.Warn(location, "edgeban-route.conf turns proxy_intercept_errors off, so here clients see the application's own error pages. If that will do, give the location an error_page for nginx's errors",
			"error_page 502 504 /50x.html;")
	}
	if cachesAcrossHosts(location) {
		advice.Warn(location, "all servers have the same upstream here, so this cache would give one site's pages to another: add to the location", cacheKey)
	}
}

const cacheKey = "proxy_cache_key $scheme$host$request_uri;"

func cachesAcrossHosts(location *directive) bool {
	if cache := location.Setting("proxy_cache"); cache == nil || cache.Arg(0) == "off" {
		return false
	}
	key := strings.ReplaceAll(location.Setting("proxy_cache_key").Arg(0), "proxy_host", "")
	return !strings.Contains(key, "host") && !strings.Contains(key, "server_name")
}

func ownHeaders(location *directive) []*directive {
	return slices.DeleteFunc(slices.Clone(location.Own("proxy_set_header")), isMarker)
}

func interceptsErrors(block *directive) bool {
	isSites := func(page *directive) bool { return !survey.InSnippet(page) }
	return block.Setting("proxy_intercept_errors").IsOn() && slices.ContainsFunc(block.Effective("error_page"), isSites)
}

// changesPath is true of a proxy_pass that puts another path in place of its location's.
func changesPath(pass *directive) bool {
	_, prefix := pass.Parent.Pattern()
	path := nginxconf.ParseTarget(pass.Arg(0)).Path
	return path != "" && path != prefix && path != "$request_uri"
}

// setByProxy reports whether an application gets such a header from edgeban's proxy anyway.
func setByProxy(header *directive) bool {
	switch value := header.Arg(1); http.CanonicalHeaderKey(header.Arg(0)) {
	case "X-Real-Ip", "X-Forwarded-For", "Connection", "Upgrade":
		return true
	case "Host", "X-Forwarded-Host":
		return value == "$host" || value == "$http_host" || value == "$edgeban_host"
	case "X-Forwarded-Proto":
		return value == "$scheme" || value == "$edgeban_scheme"
	}
	return false
}

// droppedByProxy lists the headers of a location that reach the application only by pass_headers.
func droppedByProxy(headers []*directive) (names []string) {
	for _, header := range headers {
		name := http.CanonicalHeaderKey(header.Arg(0))
		isForwarding := strings.HasPrefix(name, "X-Forwarded") || strings.HasPrefix(name, "X-Original-") || name == "Forwarded" || name == "X-Rewrite-Url"
		if isForwarding && !setByProxy(header) && header.Arg(1) != "" && name != "X-Original-Uri" {
			names = append(names, name)
		}
	}
	return names
}
