package config

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/nginxlog"
)

const (
	// ManualJail is the jail of bans that an operator asked for.
	ManualJail = "manual"
	// LimiterJail counts the proxy's refusals. It has no filter and no logs.
	LimiterJail = "limiter"
)

const defaultAccessLog = "/var/log/nginx/access.log"

// A Jail says which lines are strikes, and what ban they earn.
type Jail struct {
	Name    string
	Enabled bool

	FilterName string
	Filter     *jail.Filter
	Logs       []string
	// Witnesses is empty unless the filter reads an error log that is not taken at its word.
	Witnesses []string
	Format    *nginxlog.Format
	// Zone is that of stamps which name none. Nil means the host's.
	Zone   *time.Location
	Ignore []netip.Prefix

	Policy detector.Policy
	// Reasons words the rule of each rung, once for all the bans that cite it.
	Reasons []string
	Ports   banner.Ports
	Enforce banner.Enforcement

	logsAt, witnessesAt ini.Position
}

func (l *loader) jails(c *Config, only []string) []*Jail {
	doc := &ini.Document{Comment: ini.SemicolonComment}
	l.addLayers(doc, "jail")
	defaults := doc.Section("DEFAULT")
	var jails []*Jail
	var names []string
	for _, own := range doc.Sections {
		if own == defaults {
			continue
		}
		s := &section{loader: l, own: own, defaults: defaults}
		j := readJail(s)
		if len(only) > 0 {
			j.Enabled = slices.ContainsFunc(only, func(name string) bool { return strings.EqualFold(name, j.Name) })
		} else if s.value("enabled") == nil {
			l.warn(own.Position, fmt.Sprintf("[%s] does not run: add enabled = true", j.Name))
		}
		if strings.EqualFold(j.Name, LimiterJail) {
			completeLimiterJail(s, j, c)
		} else if j.Enabled {
			completeJail(s, j, c)
		}
		if j.Enabled && j.Enforce == banner.HTTP && c.Listen.Gate+c.Listen.Proxy == "" {
			l.warn(s.at("enforce"), "enforce = http does nothing without the gate or the proxy: add gate = 127.0.0.1:8430 to [listen], and its snippet to nginx")
		}
		jails, names = append(jails, j), append(names, j.Name)
	}
	for _, name := range only {
		if doc.Section(name) == nil || doc.Section(name) == defaults {
			l.mistake(ini.Position{File: l.dir}, fmt.Sprintf("no jail is named %q: %s", name, suggest(name, names)))
		}
	}
	if c.Listen.Proxy != "" && doc.Section(LimiterJail) == nil {
		l.warn(ini.Position{File: l.dir}, "there is no jail [limiter], so the proxy's refusals lead to no ban: add it, with enabled = true")
	}
	if !slices.ContainsFunc(jails, func(j *Jail) bool { return j.Enabled }) {
		l.warn(ini.Position{File: l.dir}, "no jail is enabled, so only bans by hand take effect")
	}
	return jails
}

func readJail(s *section) *Jail {
	j := &Jail{
		Name: s.own.Name, FilterName: s.own.Name, Witnesses: []string{defaultAccessLog},
		Format: nginxlog.Default, Ports: banner.WebPorts, Enforce: banner.Drop,
	}
	if _, err := parseName(j.Name); err != nil {
		s.mistake(s.own.Position, err.Error())
	} else if strings.EqualFold(j.Name, ManualJail) {
		s.mistake(s.own.Position, "the name [manual] is kept for bans by hand: choose another")
	}
	read(s, "enabled", &j.Enabled, parseBool)
	read(s, "filter", &j.FilterName, parseName)
	read(s, "logpath", &j.Logs, parseGlobs)
	read(s, "witness", &j.Witnesses, parseGlobs)
	read(s, "logformat", &j.Format, nginxlog.Compile)
	read(s, "logtimezone", &j.Zone, parseZone)
	read(s, "ignoreip", &j.Ignore, parseRanges)
	read(s, "port", &j.Ports, banner.ParsePorts)
	read(s, "enforce", &j.Enforce, oneOf(banner.Drop, banner.HTTP, banner.Observe))
	j.Policy = readPolicy(s)
	for _, rung := range j.Policy.Ladder {
		j.Reasons = append(j.Reasons, fmt.Sprintf("%d strikes in %s", rung.Strikes, FormatDuration(j.Policy.Window)))
	}
	j.logsAt, j.witnessesAt = s.at("logpath"), s.at("witness")
	s.refuseUnknown()
	return j
}

func completeLimiterJail(s *section, j *Jail, c *Config) {
	j.Name, j.Logs, j.Witnesses = LimiterJail, nil, nil
	j.Enabled = j.Enabled && c.Listen.Proxy != "" && !s.withoutSecrets
	if _, port, err := net.SplitHostPort(c.Listen.Proxy); err == nil {
		if ports, err := banner.ParsePorts(string(j.Ports) + "," + port); err == nil {
			j.Ports = ports
		}
	}
}

// completeJail loads the filter of a jail that runs, and checks that its parts fit together.
func completeJail(s *section, j *Jail, c *Config) {
	if v := s.value("logpath"); v == nil || v.Text == "" {
		s.mistake(j.logsAt, fmt.Sprintf("[%s] reads no log: add logpath = %s", j.Name, defaultAccessLog))
	}
	if j.Filter = s.filter(j.FilterName, s.at("filter")); j.Filter == nil {
		return
	}
	switch {
	case j.Filter.Log == nginxlog.Access:
		j.Witnesses = nil
	case len(j.Witnesses) == 0:
		s.warn(j.witnessesAt, fmt.Sprintf("[%s] has no witness, so any client can get any address banned by planting lines in the error log: set witness to the access log", j.Name))
		return
	}
	checkFormat(s, j, c)
}

func checkFormat(s *section, j *Jail, c *Config) {
	at := s.at("logformat")
	read := []string{"remote_addr", "time_local", "time_iso8601"}
	for _, variables := range j.Filter.Needs() {
		if read = append(read, variables...); !slices.ContainsFunc(variables, j.Format.Has) {
			s.mistake(at, fmt.Sprintf("logformat has no $%s, which [%s] needs: log it, or disable that jail", strings.Join(variables, " or $"), j.Name))
		}
	}
	if len(c.Clients.TrustedProxies) > 0 {
		read = append(read, c.Clients.HeaderVariable)
	}
	for _, variable := range read {
		if j.Format.Exposed(variable) {
			s.warn(at, fmt.Sprintf("a client can make $%s unreadable in this logformat, and so escape its strikes: put each variable that holds client text in double quotes", variable))
		}
	}
	if !j.Format.HasTime() {
		s.warn(at, "logformat has no $time_local, $time_iso8601 or $msec, so lines count when they are read, even old ones after a restart")
	}
}

// parseZone takes a zone's name, or an offset as fail2ban writes it: UTC+0200, +02:00.
func parseZone(text string) (*time.Location, error) {
	offset := strings.TrimPrefix(strings.TrimPrefix(strings.ToUpper(text), "UTC"), "GMT")
	if offset == "" {
		return time.UTC, nil
	}
	for _, layout := range []string{"Z0700", "Z07:00", "Z07"} {
		if t, err := time.Parse(layout, offset); err == nil {
			_, seconds := t.Zone()
			return time.FixedZone(text, seconds), nil
		}
	}
	zone, err := time.LoadLocation(text)
	if err != nil {
		return nil, fmt.Errorf("%q is no time zone: write UTC, UTC+0200 or Europe/Paris", text)
	}
	return zone, nil
}
