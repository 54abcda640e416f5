package advice

import (
	"fmt"
	"regexp"
)

// plainPath admits what cannot end a string, or be more than text, in nginx's configuration. Clients have chosen these paths.
var plainPath = regexp.MustCompile(`^/[\pL\pN_/.:@~+=,-]*$`)

const maxPathLength = 200

// nginxLines are for the http block. They add no location, which could take a path away from its application or its access rules.
func nginxLines(site, login *Proposal) []string {
	lines := zoneLines("$binary_remote_addr", "advised_site", site.Limit)
	if login != nil {
		// $uri is however the client spelled it, and $request_uri what it was before a rewrite.
		lines = append(lines, `map "$request_method $uri $request_uri" $advised_login_client {`)
		for _, path := range login.Paths {
			lines = append(lines, fmt.Sprintf(`    "~*^POST (.* )?%s/?([ ?;]|$)" $binary_remote_addr;`, regexp.QuoteMeta(path)))
		}
		lines = append(lines, "}")
		lines = append(lines, zoneLines("$advised_login_client", "advised_login", login.Limit)...)
	}
	return append(lines, "limit_req_status 429;")
}

func zoneLines(key, name string, limit Limit) []string {
	return []string{
		fmt.Sprintf("limit_req_zone %s zone=%s:10m rate=%s;", key, name, limit.Rate),
		fmt.Sprintf("limit_req zone=%s burst=%d nodelay;", name, limit.Burst),
	}
}
