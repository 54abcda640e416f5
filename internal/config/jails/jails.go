// Package jails reads jail.d and filter.d, in our words and in fail2ban's, and checks that each jail can work.
package jails

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/config/policy"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/filter/failregex"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/mail"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
	"github.com/edgeban/edgeban/internal/pipeline"
)

const defaultAccessLog = "/var/log/nginx/access.log"

// Host is what a jail must fit. Read fills in Nginx.ErrorLogs, which is a variable of the jail files.
type Host struct {
	Nginx   *pipeline.Nginx
	Logs    parse.Logs
	Clients client.Policy
	HasGate bool
	// Proxy is its address, or empty.
	Proxy      string
	RunActions bool
	Mail       mail.Settings
}

// Read returns all jails, and those of them that are enabled but cannot run. If only names any,
// those are enabled and all others disabled.
func Read(l *reader.Loader, host *Host, only []string) (jails []*jail.Settings, skipped []Skipped) {
	doc := &ini.Document{Comment: ini.SemicolonComment}
	l.AddLayers(doc, "jail")
	defaults := doc.Section("DEFAULT")
	host.Nginx.ErrorLogs = variableLogpaths(&reader.Scope{Doc: doc, Section: "DEFAULT", Fallbacks: jailFallbacks, Used: map[string]bool{}}, "nginx_error_log")
	var names []string
	fallbacks := fallbacksIn(l.Dir)
	for _, own := range doc.Sections {
		if own == defaults || own == doc.Section("INCLUDES") {
			continue
		}
		s := &reader.Section{Loader: l, Own: own, Defaults: defaults, Scope: &reader.Scope{Doc: doc, Section: own.Name, Fallbacks: fallbacks, Used: map[string]bool{}}}
		j, whySkipped := readSection(l, s, host, only)
		if whySkipped != "" {
			skipped = append(skipped, Skipped{Name: j.Name, Reason: whySkipped})
		}
		jails = append(jails, j)
		names = append(names, j.Name)
	}
	checkWrappers(l, jails)
	for _, name := range only {
		if doc.Section(name) == nil || doc.Section(name) == defaults {
			l.Mistake(ini.Position{File: l.Dir}, fmt.Sprintf("no jail is named %q: %s", name, value.Suggest(name, names)))
		}
	}
	if host.Proxy != "" && doc.Section(jail.Limiter) == nil {
		l.Warn(ini.Position{File: l.Dir}, "there is no jail [limiter], so the proxy's refusals lead to no ban: add it, with enabled = true")
	}
	if len(l.Mistakes) == 0 && !slices.ContainsFunc(jails, func(j *jail.Settings) bool { return j.Enabled }) {
		l.Warn(ini.Position{File: l.Dir}, "no jail is enabled, so only bans by hand take effect")
	}
	return jails, skipped
}

func readSection(l *reader.Loader, s *reader.Section, host *Host, only []string) (_ *jail.Settings, whySkipped string) {
	j := &jail.Settings{Name: s.Own.Name, FilterName: s.Own.Name, Format: nginxlog.Default, LogSettings: host.Logs, Ports: host.Nginx.Ports, Enforce: banner.Drop}
	reader.Key(s, "enabled", &j.Enabled, value.Bool)
	if len(only) > 0 {
		j.Enabled = slices.ContainsFunc(only, func(name string) bool { return strings.EqualFold(name, j.Name) })
	} else if s.Raw("enabled") == nil {
		l.Warn(s.Own.Position, fmt.Sprintf("[%s] does not run: add enabled = true", j.Name))
	}
	// fail2ban's jail.conf is full of jails that are off, and whose values need not hold on this host.
	if !j.Enabled && s.Raw("enabled") != nil {
		s.Loader = &reader.Loader{Dir: l.Dir}
	}
	readJail(s, j)
	unsupported := readFail2banKeys(s, j, host)
	s.Known = slices.Concat(s.Known, failregex.Keys, []string{"backend", "journalmatch", "witness_status"})
	s.Tolerates = func(v *ini.Value) bool { return isVariable(l, s.Scope, v) }
	s.RefuseUnknown()
	s.Loader = l
	warnOfBeatenDefaults(s, j)

	switch {
	case jail.IsOfProxy(j.Name):
		completeProxyJail(s, j, host)
	case j.FilterName == "recidive":
		completeRecidive(s, j)
	case j.Enabled:
		unsupported = completeJail(s, j, host, unsupported)
	}
	if j.Enabled {
		for _, f := range unsupported {
			message := fmt.Sprintf("[%s] does not run: %s", j.Name, f.Message)
			l.Warn(f.Position, message)
			if len(only) > 0 {
				l.Mistake(f.Position, message)
			}
			whySkipped = cmp.Or(whySkipped, f.Message)
		}
		// After a mistake there is no filter, and check must go on.
		j.Enabled = whySkipped == "" && (j.Filter != nil || j.CountsBans || jail.IsOfProxy(j.Name))
	}
	if j.Enabled {
		warnOfIdleEnforcement(s, j, host)
	}
	return j, whySkipped
}

func warnOfBeatenDefaults(s *reader.Section, j *jail.Settings) {
	for _, key := range []string{"maxretry", "findtime", "bantime"} {
		beats := cmp.Or(s.Own.Value(key), s.Own.Value("lockout"))
		if v := s.Defaults.Value(key); j.Enabled && v != nil && beats != nil && strings.HasPrefix(beats.File, reader.BuiltIn) && !jail.IsOfProxy(j.Name) {
			s.Warn(v.Position, fmt.Sprintf("the built-in [%s] has a rule of its own, which beats %s in [DEFAULT]: set it in that section", j.Name, key))
		}
	}
}

func readJail(s *reader.Section, j *jail.Settings) {
	if _, err := value.Name(j.Name); err != nil {
		s.Mistake(s.Own.Position, err.Error())
	} else if strings.EqualFold(j.Name, jail.Manual) {
		s.Mistake(s.Own.Position, "the name [manual] is kept for bans by hand: choose another")
	}
	named := reader.Invocation{Name: j.Name}
	reader.Key(s, "filter", &named, parseFilterName)
	j.FilterName = named.Name
	j.FilterOptions = named.Options
	reader.Key(s, "logpath", &j.Logs, parseLogpaths)
	reader.Key(s, "logwrapper", &j.Wrapper, ParseWrapper)
	j.Witnesses = variableLogpaths(s.Scope, "nginx_access_log")
	if j.Wrapper == wrapper.Docker || j.Wrapper == wrapper.CRI { // whose one file has both of nginx's logs
		j.Witnesses = j.Logs
	}
	reader.Key(s, "witness", &j.Witnesses, parseLogpaths)
	reader.Key(s, "logformat", &j.Format, nginxlog.Compile)
	reader.Key(s, "logtimezone", &j.Zone, parseZone)
	readIgnoreIP(s, j)
	reader.Key(s, "not_path", &j.NotPath, filter.ParsePaths)
	reader.Key(s, "port", &j.Ports, banner.ParsePorts)
	reader.Key(s, "enforce", &j.Enforce, value.OneOf(banner.Drop, banner.HTTP, banner.Challenge, banner.Observe))
	readNetworks(s, j)
	j.Policy = policy.Read(s)
	j.LogsAt = s.At("logpath")
	j.WitnessesAt = s.At("witness")
	j.PortsAt = s.At("port")
}

// variableLogpaths leaves the mistakes in a variable to the jails that read it.
func variableLogpaths(s *reader.Scope, name string) []string {
	text, _ := s.ExpandPlain("%("+name+")s", &ini.Value{})
	globs, _ := parseLogpaths(text)
	return globs
}

// parseFilterName takes nothing for a jail that has its patterns in itself.
func parseFilterName(text string) (reader.Invocation, error) {
	named, err := reader.ParseInvocations(text)
	switch {
	case err != nil || len(named) == 0:
		return reader.Invocation{}, err
	case len(named) > 1:
		return reader.Invocation{}, fmt.Errorf("%q names several filters: give each a jail of its own", text)
	}
	_, err = value.Name(named[0].Name)
	return named[0], err
}

func completeProxyJail(s *reader.Section, j *jail.Settings, host *Host) {
	j.Name = strings.ToLower(j.Name)
	j.Logs = nil
	j.Witnesses = nil
	if j.Name == jail.WAF && s.Own.Value("enforce") == nil { // also in a jail.conf of the operator's own
		j.Enforce = banner.Observe
	}
	j.Enabled = j.Enabled && (host.Proxy != "" || host.HasGate) && !s.WithoutSecrets
	if _, port, err := net.SplitHostPort(host.Proxy); err == nil {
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
