package nginxconf

import (
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/client"
)

// A File belongs in edgeban's configuration folder.
type File struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

const heading = "# Written by edgeban init, from nginx's configuration.\n"

// Files is the configuration that the survey calls for.
func (s *Survey) Files() []File {
	jails, settings := heading+"[DEFAULT]\n", ""
	if len(s.AccessLogs) > 0 {
		jails += "# Jails read these as %(nginx_access_log)s.\n" + list("nginx_access_log", paths(s.AccessLogs)) + "witness = %(nginx_access_log)s\n"
		jails += "logformat = " + escapePercent(s.AccessLogs[0].Format) + "\n"
	}
	if len(s.ErrorLogs) > 0 {
		jails += list("nginx_error_log", paths(s.ErrorLogs))
	}
	if len(s.Proxies) > 0 {
		settings += "[clients]\n" + list("trusted_proxies", s.proxyNames())
		if s.Header != "" {
			settings += "real_ip_header = " + s.Header + "\n"
		}
	}
	for _, log := range s.AccessLogs {
		if log.Format != s.AccessLogs[0].Format {
			settings += "\n[log " + log.Path + "]\nlogformat = " + strings.ReplaceAll(log.Format, " #", " ' '#") + "\n"
		}
	}
	files := []File{{"jail.d/00-nginx.conf", jails}}
	if settings != "" {
		files = append(files, File{"edgeban.d/00-nginx.conf", heading + settings})
	}
	return files
}

func (s *Survey) proxyNames() (names []string) {
	for _, prefix := range s.Proxies {
		name := client.Name(prefix)
		if slices.Contains(client.Cloudflare, prefix) {
			name = "cloudflare"
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func paths(logs []Log) (all []string) {
	for _, log := range logs {
		all = append(all, escapePercent(log.Path))
	}
	return all
}

func escapePercent(text string) string { return strings.ReplaceAll(text, "%", "%%") }

func list(key string, items []string) string {
	return key + " = " + strings.Join(items, "\n"+strings.Repeat(" ", len(key+" = "))) + "\n"
}
