// Package config reads a configuration folder, and reports all of its mistakes at once,
// each with file, line and a likely fix.
package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/action"
	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/cluster/redisconn"
	"github.com/edgeban/edgeban/internal/config/jails"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/crawler"
	"github.com/edgeban/edgeban/internal/crowd"
	"github.com/edgeban/edgeban/internal/guard/apikey"
	"github.com/edgeban/edgeban/internal/guard/page"
	"github.com/edgeban/edgeban/internal/hostnames"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/proxy"
	"github.com/edgeban/edgeban/internal/rules"
	"github.com/edgeban/edgeban/internal/rules/geo"
	"github.com/edgeban/edgeban/internal/source"
	"github.com/edgeban/edgeban/internal/statuspage"
	"github.com/edgeban/edgeban/internal/traffic"
)

// DefaultDir need not exist. Any other folder must.
const DefaultDir = "/etc/edgeban"

// A Config is a valid configuration. It is never changed once loaded.
type Config struct {
	Dir      string
	StateDir string
	Node     string
	// History is how long the audit trail is kept.
	History      time.Duration
	AttackFactor float64
	RunActions   bool
	// CountsTraffic is true if the daemon keeps count of who sends most.
	CountsTraffic bool
	// SyslogSenders may send lines to a syslog listener, as loopback always may.
	SyslogSenders []netip.Prefix
	// Suspended is true in a copy for the mode observe.
	Suspended bool
	Listen    Listen
	Clients   client.Policy
	Crawlers  crawler.Settings
	Alerts    alert.Settings
	Status    statuspage.Settings
	Page      page.Settings
	// Redis is nil on a host that stands alone.
	Redis *redisconn.Settings
	// Jails holds the disabled ones too, whose Filter is nil unless they were asked for.
	Jails []*jail.Settings
	// Skipped has the jails that are enabled, but cannot run.
	Skipped []jails.Skipped
	Nginx   pipeline.Nginx
	Logs    parse.Logs
	Geo     geo.Settings
	Crowd   crowd.Settings
	// Routes, Tiers and Rules are left empty by LoadJails. Tiers are named in lower case.
	Rules  rules.Settings
	Routes []proxy.Route
	Tiers  map[string]apikey.Tier
	// ProxyCertificates is empty if the proxy speaks plain HTTP.
	ProxyCertificates []tls.Certificate
	// Warnings name what is valid but will not work as meant.
	Warnings []reader.Finding
	// Files are those that it was read from.
	Files []string
	// AwaitingRestart names the changed settings that a reload could not put in force.
	AwaitingRestart []string
	// UsesCredentials is true if a secret comes from systemd, which reads it only when the unit starts.
	UsesCredentials bool

	hasCrowdSection bool
}

// Listen holds the daemon's addresses. An empty one is off.
type Listen struct {
	Control string
	Metrics string
	// Gate and Proxy may also be the paths of sockets.
	Gate, Proxy string
	ProxyTLS    bool
	// Markers is the folder that tells nginx whom to ask the gate about.
	Markers string
}

// Load reads the folder dir. With reader.Mistakes it also returns what could be read, which is only for finding more of them.
func Load(dir string) (*Config, error) { return load(dir, false, nil) }

// LoadJails is for reading logs offline, which takes no secrets. If only names any jails,
// those are enabled and all others disabled.
func LoadJails(dir string, only ...string) (*Config, error) { return load(dir, true, only) }

func load(dir string, withoutSecrets bool, only []string) (*Config, error) {
	l, err := newLoader(dir)
	if err != nil {
		return nil, err
	}
	l.WithoutSecrets = withoutSecrets
	c := readSettings(l)
	host := &jails.Host{
		Nginx: &c.Nginx, Logs: c.Logs, Clients: c.Clients, HasGate: c.Listen.Gate != "", Proxy: c.Listen.Proxy,
		RunActions: c.RunActions, Mail: c.Alerts.Mail,
	}
	c.Jails, c.Skipped = jails.Read(l, host, only)
	if !withoutSecrets {
		c.readLimitsAndRules(l)
	}
	c.Warnings = l.Warnings
	c.UsesCredentials = l.UsesCredentials
	c.Files = l.Files
	return c, l.Err()
}

// LoadFilter reads one filter by its name, or from a file if name is a path, and puts it in a jail.
func LoadFilter(dir, name string) (*Config, *jail.Settings, error) {
	c, err := LoadJails(dir)
	if err != nil {
		return nil, nil, err
	}
	trial, err := jails.Trial(dir, c.Jails, name)
	return c, trial, err
}

// ControlSocket finds the daemon even if the rest of the configuration is wrong,
// so that a typing mistake never stands between an operator and unban.
func ControlSocket(dir string) (string, error) {
	l, err := newLoader(dir)
	if err != nil {
		return "", err
	}
	l.WithoutSecrets = true
	return readSettings(l).Listen.Control, nil
}

// SetsHeader reports whether edgeban.conf names a real_ip_header, which a drop-in would override.
func SetsHeader(dir string) bool {
	doc := &ini.Document{Comment: ini.HashComment}
	(&reader.Loader{Dir: dir}).AddFile(doc, "edgeban.conf")
	return doc.Section("clients").Value("real_ip_header") != nil
}

// Enabled returns the jails that run.
func (c *Config) Enabled() []*jail.Settings {
	return slices.DeleteFunc(slices.Clone(c.Jails), func(j *jail.Settings) bool { return !j.Enabled })
}

// JailNames lists the jails in which this host can ban.
func (c *Config) JailNames() []string {
	names := []string{jail.Manual}
	for _, j := range c.Enabled() {
		names = append(names, j.Name)
	}
	return names
}

// Pipeline returns the part that says how logs become bans.
func (c *Config) Pipeline() pipeline.Settings {
	return pipeline.Settings{
		Node: c.Node, Jails: c.Enabled(), Nginx: c.Nginx, Logs: c.Logs,
		HasGate: c.Listen.Gate != "", HasProxy: c.Listen.Proxy != "", Suspended: c.Suspended,
		CountsVisits: c.Crowd.Floor > 0, CountsTraffic: c.CountsTraffic,
	}
}

// Traffic returns the part that says how requests are grouped. It reads the databases of [geo].
func (c *Config) Traffic() traffic.Settings {
	settings := traffic.Settings{Clients: c.Clients}
	settings.Countries, settings.CountriesErr = geo.OpenCountries(c.Geo.CountryFile)
	settings.ASNs, settings.ASNsErr = geo.OpenASNs(c.Geo.ASNFile)
	return settings
}

// Sources returns the part that says which logs are read.
func (c *Config) Sources() source.Settings {
	return source.Settings{Patterns: c.Pipeline().Patterns(), Senders: c.SyslogSenders}
}

// Actions returns the part that says what a ban causes besides.
func (c *Config) Actions() action.Settings {
	settings := action.Settings{Jails: map[string]action.Jail{}, Mail: c.Alerts.Mail, Node: c.Node, Suspended: c.Suspended}
	for _, j := range c.Enabled() {
		settings.Jails[j.Name] = j.Actions
	}
	return settings
}

// HostNames returns the part that says which names are looked up.
func (c *Config) HostNames() hostnames.Settings {
	var names []string
	for _, j := range c.Enabled() {
		names = append(names, j.IgnoreNames...)
	}
	slices.Sort(names)
	return hostnames.Settings{Names: slices.Compact(names), Server: c.Crawlers.Resolver}
}

func newLoader(dir string) (*reader.Loader, error) {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist) && dir == DefaultDir:
	case err != nil:
		return nil, fmt.Errorf("configuration folder: %w", err)
	case !info.IsDir():
		return nil, fmt.Errorf("%s is a file: -c takes the folder that holds edgeban.conf", dir)
	}
	return &reader.Loader{Dir: dir}, nil
}
