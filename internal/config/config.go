// Package config reads a configuration folder, and reports all of its mistakes at once,
// each with file, line and a likely fix.
package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/cluster/redisconn"
	"github.com/edgeban/edgeban/internal/crawler"
	"github.com/edgeban/edgeban/internal/guard/apikey"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/proxy"
	"github.com/edgeban/edgeban/internal/safetext"
	"github.com/edgeban/edgeban/internal/statuspage"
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
	// Suspended is true in a copy for the mode observe.
	Suspended bool
	Listen    Listen
	Clients   client.Policy
	Crawlers  crawler.Settings
	Alerts    alert.Settings
	Page      statuspage.Settings
	// Redis is nil on a host that stands alone.
	Redis *redisconn.Settings
	// Jails holds the disabled ones too, whose Filter is nil unless they were asked for.
	Jails []*jail.Settings
	// Skipped has the jails that are enabled, but cannot run.
	Skipped []SkippedJail
	Nginx   pipeline.Nginx
	Logs    parse.Logs
	// Routes and Tiers are left empty by LoadJails. Tiers are named in lower case.
	Routes []proxy.Route
	Tiers  map[string]apikey.Tier
	// ProxyCertificates is empty if the proxy speaks plain HTTP.
	ProxyCertificates []tls.Certificate
	// Warnings name what is valid but will not work as meant.
	Warnings []Finding
	// AwaitingRestart names the changed settings that a reload could not put in force.
	AwaitingRestart []string
	// UsesCredentials is true if a secret comes from systemd, which reads it only when the unit starts.
	UsesCredentials bool
}

// A SkippedJail does not run. Its Reason says what to do.
type SkippedJail struct{ Name, Reason string }

// Listen holds the daemon's addresses. An empty one is off.
type Listen struct {
	Control string
	Metrics string
	// Gate and Proxy may also be the paths of sockets.
	Gate, Proxy string
	ProxyTLS    bool
}

// A Finding is a mistake or a warning.
type Finding struct {
	ini.Position
	Message string `json:"message"`
}

func (f Finding) String() string { return safetext.Escape(f.Position.String() + ": " + f.Message) }

// Mistakes is the error for a wrong configuration.
type Mistakes []Finding

func (m Mistakes) Error() string {
	lines := make([]string, len(m))
	for i, f := range m {
		lines[i] = f.String()
	}
	return strings.Join(lines, "\n")
}

// Load reads the folder dir.
func Load(dir string) (*Config, error) { return load(dir, false, nil) }

// LoadJails is for reading logs offline, which takes no secrets. If only names any jails,
// those are enabled and all others disabled.
func LoadJails(dir string, only ...string) (*Config, error) { return load(dir, true, only) }

func load(dir string, withoutSecrets bool, only []string) (*Config, error) {
	l, err := newLoader(dir)
	if err != nil {
		return nil, err
	}
	l.withoutSecrets = withoutSecrets
	c := readSettings(l)
	c.Jails = readJails(l, c, only)
	if !withoutSecrets {
		c.Routes = readRoutes(l, c)
	}
	c.Warnings, c.UsesCredentials = l.warnings, l.usesCredentials
	return c, l.err()
}

// LoadFilter reads one filter by its name, or from a file if name is a path; options may follow in brackets.
// It comes in a jail that reads logs as the filter's own jail does, or else as the first one.
func LoadFilter(dir, name string) (*Config, *jail.Settings, error) {
	c, err := LoadJails(dir)
	if err != nil {
		return nil, nil, err
	}
	named := invocation{name: name}
	if open := strings.IndexByte(name, '['); open > 0 {
		options, err := parseFilterName("_" + name[open:])
		if err != nil {
			return nil, nil, err
		}
		named = invocation{name[:open], options.options}
	}
	trial := jail.Settings{Format: nginxlog.Default}
	for _, jails := range [][]*jail.Settings{c.Enabled(), c.Jails} {
		if i := slices.IndexFunc(jails, func(j *jail.Settings) bool { return strings.EqualFold(j.FilterName, named.name) }); i >= 0 {
			trial = *jails[i]
			break
		} else if len(jails) > 0 && trial.Name == "" {
			trial = *jails[0]
		}
	}
	if named.options == nil && strings.EqualFold(trial.FilterName, name) {
		named.options = trial.FilterOptions
	}
	l := &loader{dir: dir}
	filter, found := readFilter(l, named, ini.Position{File: dir}, nil)
	trial.Filter = filter
	trial.ReadsErrors = true
	l.mistakes = append(l.mistakes, found.unsupported...)
	return c, &trial, l.err()
}

// ControlSocket finds the daemon even if the rest of the configuration is wrong,
// so that a typing mistake never stands between an operator and unban.
func ControlSocket(dir string) (string, error) {
	l, err := newLoader(dir)
	if err != nil {
		return "", err
	}
	l.withoutSecrets = true
	return readSettings(l).Listen.Control, nil
}

// SetsHeader reports whether edgeban.conf names a real_ip_header, which a drop-in would override.
func SetsHeader(dir string) bool {
	doc := &ini.Document{Comment: ini.HashComment}
	(&loader{dir: dir}).addFile(doc, "edgeban.conf")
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
	}
}

// A loader gathers findings while it reads.
type loader struct {
	dir             string
	withoutSecrets  bool
	usesCredentials bool
	included        []string
	mistakes        Mistakes
	warnings        []Finding
}

func newLoader(dir string) (*loader, error) {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist) && dir == DefaultDir:
	case err != nil:
		return nil, fmt.Errorf("configuration folder: %w", err)
	case !info.IsDir():
		return nil, fmt.Errorf("%s is a file: -c takes the folder that holds edgeban.conf", dir)
	}
	return &loader{dir: dir}, nil
}

// mistake and warn drop repeats, which arise when several jails inherit one default.
func (l *loader) mistake(at ini.Position, message string) {
	if f := (Finding{at, urlPassword.ReplaceAllString(message, "://…@")}); !slices.Contains(l.mistakes, f) {
		l.mistakes = append(l.mistakes, f)
	}
}

func (l *loader) warn(at ini.Position, message string) {
	if f := (Finding{at, message}); !slices.Contains(l.warnings, f) {
		l.warnings = append(l.warnings, f)
	}
}

func (l *loader) err() error {
	if len(l.mistakes) == 0 {
		return nil
	}
	return l.mistakes
}
