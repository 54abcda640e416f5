// Package initfiles writes the files of edgeban init, and knows them again.
package initfiles

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/survey"
)

// A File belongs in edgeban's configuration folder.
type File struct{ Name, Text string }

// SettingsName is the file with the settings for edgeban.conf.
const SettingsName = "edgeban.d/00-nginx.conf"

// For is the configuration that the survey calls for. It needs at least one access log.
func For(s *survey.Survey) []File {
	return []File{
		{"jail.d/00-nginx.conf", withHeading(jailDefaults(s))},
		{SettingsName, withHeading(nginxSection(s) + clientsSection(s) + logSections(s))},
	}
}

// ForSSHD turns on the jail for an sshd that listens on these ports.
func ForSSHD(ports banner.Ports) File {
	return File{"jail.d/00-sshd.conf", withHeading("[sshd]\nenabled = true\nport = " + string(ports) + "\n")}
}

func jailDefaults(s *survey.Survey) string {
	text := "[DEFAULT]\n# Jails read these as %(nginx_access_log)s.\n" + list("nginx_access_log", paths(s.AccessLogs))
	text += "witness = %(nginx_access_log)s\n"
	text += "logformat = " + escapePercent(s.AccessLogs[0].Formats[0]) + "\n"
	return text + list("nginx_error_log", paths(s.ErrorLogs))
}

func nginxSection(s *survey.Survey) string {
	var statuses []int
	var shared, own []string
	for _, limit := range s.UnusualRefusals() {
		statuses = append(statuses, limit.Refusal.Status)
	}
	for _, zone := range s.Zones {
		switch {
		case zone.Shared:
			shared = append(shared, zone.Name)
		case zone.Used:
			own = append(own, zone.Name)
		}
	}
	text := "[nginx]\nports = " + strings.ReplaceAll(string(banPorts(s)), ",", " ") + "\n" + numbers("refusal_status", statuses)
	if shared != nil {
		text += "# Others can use these up, so their refusals are no strikes.\n" + list("shared_zones", shared)
	}
	return text + list("address_zones", own)
}

// banPorts leaves out what is past the most that a ban can have, which check then points out.
func banPorts(s *survey.Survey) banner.Ports {
	ports := banner.WebPorts
	for _, port := range s.Ports() {
		if more, err := banner.ParsePorts(fmt.Sprintf("%s,%d", ports, port)); err == nil {
			ports = more
		}
	}
	return ports
}

func clientsSection(s *survey.Survey) string {
	var names []string
	for _, proxy := range s.Proxies {
		if slices.Contains(client.Cloudflare, proxy.Prefix) {
			if !slices.Contains(names, "cloudflare") {
				names = append(names, "cloudflare")
			}
		} else {
			names = append(names, client.Name(proxy.Prefix))
		}
	}
	if names == nil {
		return ""
	}
	text := "\n[clients]\n" + list("trusted_proxies", names)
	if s.Header != "" {
		text += "real_ip_header = " + s.Header + "\n"
	}
	return text
}

func logSections(s *survey.Survey) (text string) {
	for _, log := range s.AccessLogs {
		keys := numbers("shared_status", log.SharedStatuses)
		if !slices.Equal(log.Formats, s.AccessLogs[0].Formats[:1]) {
			for i, format := range log.Formats {
				keys += parse.FormatKey(i+1) + " = " + format + "\n"
			}
		}
		if log.Copies > 1 {
			keys += numbers("copies", []int{log.Copies})
		}
		if log.Flush > survey.TolerableFlush {
			keys += "flush = " + strconv.Itoa(int(log.Flush.Seconds())) + "s\n"
		}
		if keys != "" {
			text += "\n[log " + log.Path + "]\n" + keys
		}
	}
	return text
}

func paths(logs []survey.Pattern) (all []string) {
	for _, log := range logs {
		all = append(all, escapePercent(log.Path))
	}
	return all
}

func escapePercent(text string) string { return strings.ReplaceAll(text, "%", "%%") }

// list and numbers write nothing for no items.
func list(key string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return key + " = " + strings.Join(items, "\n"+strings.Repeat(" ", len(key+" = "))) + "\n"
}

func numbers(key string, items []int) string {
	if len(items) == 0 {
		return ""
	}
	return key + " = " + strings.Trim(fmt.Sprint(items), "[]") + "\n"
}
