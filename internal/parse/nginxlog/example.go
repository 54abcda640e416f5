package nginxlog

import "strings"

// Reads reports whether one of the formats finds the client and the status in the lines that nginx writes in another.
func Reads(formats []*Format, written *Format) bool {
	const addr, status = "203.0.113.9", 429
	example := variablePattern.ReplaceAllStringFunc(written.layout.text, func(reference string) string {
		switch name := strings.ToLower(strings.Trim(reference, "${}")); name {
		case "remote_addr", "proxy_protocol_addr", "realip_remote_addr":
			return addr
		case "status":
			return "429"
		default:
			return exampleValue(name)
		}
	})
	var line Line
	reads := func(formats []*Format) bool {
		return ParseAccess(formats, []byte(example), &line) == nil && string(line.AddrText()) == addr && line.Status == status
	}
	// An example that its own format does not read proves nothing.
	return reads(formats) || !reads([]*Format{written})
}

func exampleValue(variable string) string {
	switch variable {
	case "time_local":
		return "02/Jan/2026:15:04:05 +0000"
	case "time_iso8601":
		return "2026-01-02T15:04:05+00:00"
	case "msec":
		return "1767366245.000"
	case "request":
		return "GET / HTTP/1.1"
	case "request_method":
		return "GET"
	case "request_uri", "uri":
		return "/"
	case "server_protocol":
		return "HTTP/1.1"
	case "host", "server_name", "http_host":
		return "shop.example"
	}
	return "1" // which every character set has
}
