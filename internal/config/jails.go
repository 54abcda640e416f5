package config

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/filter/failregex"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

const defaultAccessLog = "/var/log/nginx/access.log"

func readJails(l *loader, c *Config, only []string) (jails []*jail.Settings) {
	doc := &ini.Document{Comment: ini.SemicolonComment}
	l.addLayers(doc, "jail")
	defaults := doc.Section("DEFAULT")
	c.Nginx.ErrorLogs = variableGlobs(&scope{doc: doc, section: "DEFAULT", fallbacks: jailFallbacks, used: map[string]bool{}}, "nginx_error_log")
	var names []string
	var recidive *jail.Settings
	for _, own := range doc.Sections {
		if own == defaults || own == doc.Section("INCLUDES") {
			continue
		}
		s := &section{loader: l, own: own, defaults: defaults, scope: &scope{doc: doc, section: own.Name, fallbacks: jailFallbacks, used: map[string]bool{}}}
		j := readSection(l, s, c, only)
		if j.Enabled && j.FilterName == "recidive" {
			recidive, j.Enabled = j, false
			if own.Value("bantime") == nil {
				j.Policy.Ladder = []detector.Rung{{Duration: 7 * duration.Day}}
			}
		}
		jails = append(jails, j)
		names = append(names, j.Name)
	}
	if recidive != nil {
		applyRecidive(l, recidive, doc.Section(recidive.Name).Position, jails)
	}
	for _, name := range only {
		if doc.Section(name) == nil || doc.Section(name) == defaults {
			l.mistake(ini.Position{File: l.dir}, fmt.Sprintf("no jail is named %q: %s", name, suggest(name, names)))
		}
	}
	if c.Listen.Proxy != "" && doc.Section(jail.Limiter) == nil {
		l.warn(ini.Position{File: l.dir}, "there is no jail [limiter], so the proxy's refusals lead to no ban: add it, with enabled = true")
	}
	if !slices.ContainsFunc(jails, func(j *jail.Settings) bool { return j.Enabled }) {
		l.warn(ini.Position{File: l.dir}, "no jail is enabled, so only bans by hand take effect")
	}
	return jails
}

func readSection(l *loader, s *section, c *Config, only []string) *jail.Settings {
	j := &jail.Settings{Name: s.own.Name, FilterName: s.own.Name, Format: nginxlog.Default, LogSettings: c.Logs, Ports: c.Nginx.Ports, Enforce: banner.Drop}
	read(s, "enabled", &j.Enabled, parseBool)
	if len(only) > 0 {
		j.Enabled = slices.ContainsFunc(only, func(name string) bool { return strings.EqualFold(name, j.Name) })
	} else if s.raw("enabled") == nil {
		l.warn(s.own.Position, fmt.Sprintf("[%s] does not run: add enabled = true", j.Name))
	}
	// fail2ban's jail.conf is full of jails that are off, and whose values need not hold on this host.
	if !j.Enabled && s.raw("enabled") != nil {
		s.loader = &loader{dir: l.dir}
	}
	readJail(s, j)
	unsupported := readFail2banKeys(s, j)
	s.known = slices.Concat(s.known, failregex.Keys, []string{"maxlines", "witness_status"})
	s.tolerates = func(v *ini.Value) bool { return isVariable(l, s.scope.doc, v) }
	s.refuseUnknown()
	s.loader = l
	for _, key := range []string{"maxretry", "findtime", "bantime"} {
		beats := cmp.Or(s.own.Value(key), s.own.Value("lockout"))
		if v := s.defaults.Value(key); j.Enabled && v != nil && beats != nil && strings.HasPrefix(beats.File, builtIn) && j.Name != jail.Limiter {
			l.warn(v.Position, fmt.Sprintf("the built-in [%s] has a rule of its own, which beats %s in [DEFAULT]: set it in that section", j.Name, key))
		}
	}

	if strings.EqualFold(j.Name, jail.Limiter) {
		completeLimiterJail(s, j, c)
	} else if j.Enabled && j.FilterName != "recidive" {
		for _, f := range completeJail(s, j, c, unsupported) {
			message := fmt.Sprintf("[%s] does not run: %s", j.Name, f.Message)
			l.warn(f.Position, message)
			if len(only) > 0 {
				l.mistake(f.Position, message)
			}
			if j.Enabled {
				j.Enabled = false
				c.Skipped = append(c.Skipped, SkippedJail{j.Name, f.Message})
			}
		}
	}
	if j.Enabled && j.Enforce == banner.HTTP && c.Listen.Gate+c.Listen.Proxy == "" {
		l.warn(s.at("enforce"), "enforce = http does nothing without the gate or the proxy: add gate = 127.0.0.1:8430 to [listen], and its snippet to nginx")
	}
	return j
}

func readJail(s *section, j *jail.Settings) {
	if _, err := parseName(j.Name); err != nil {
		s.mistake(s.own.Position, err.Error())
	} else if strings.EqualFold(j.Name, jail.Manual) {
		s.mistake(s.own.Position, "the name [manual] is kept for bans by hand: choose another")
	}
	named := invocation{name: j.Name}
	read(s, "filter", &named, parseFilterName)
	j.FilterName = named.name
	j.FilterOptions = named.options
	read(s, "logpath", &j.Logs, parseGlobs)
	j.Witnesses = variableGlobs(s.scope, "nginx_access_log")
	read(s, "witness", &j.Witnesses, parseGlobs)
	read(s, "logformat", &j.Format, nginxlog.Compile)
	read(s, "logtimezone", &j.Zone, parseZone)
	read(s, "ignoreip", &j.Ignore, s.parseRanges)
	read(s, "not_path", &j.NotPath, filter.ParsePaths)
	read(s, "port", &j.Ports, banner.ParsePorts)
	read(s, "enforce", &j.Enforce, oneOf(banner.Drop, banner.HTTP, banner.Observe))
	j.Policy = readPolicy(s)
	j.LogsAt = s.at("logpath")
	j.WitnessesAt = s.at("witness")
}

// variableGlobs leaves the mistakes in a variable to the jails that read it.
func variableGlobs(s *scope, name string) []string {
	text, _ := s.expandPlain("%("+name+")s", &ini.Value{})
	globs, _ := parseGlobs(text)
	return globs
}

// parseFilterName takes nothing for a jail that has its patterns in itself.
func parseFilterName(text string) (invocation, error) {
	named, err := parseInvocations(text)
	switch {
	case err != nil || len(named) == 0:
		return invocation{}, err
	case len(named) > 1:
		return invocation{}, fmt.Errorf("%q names several filters: give each a jail of its own", text)
	}
	_, err = parseName(named[0].name)
	return named[0], err
}

func completeLimiterJail(s *section, j *jail.Settings, c *Config) {
	j.Name = jail.Limiter
	j.Logs = nil
	j.Witnesses = nil
	j.Enabled = j.Enabled && c.Listen.Proxy != "" && !s.withoutSecrets
	if _, port, err := net.SplitHostPort(c.Listen.Proxy); err == nil {
		if ports, err := banner.ParsePorts(string(j.Ports) + "," + port); err == nil {
			j.Ports = ports
		}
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
