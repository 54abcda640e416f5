package jail

import (
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/action"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
	"github.com/edgeban/edgeban/limiter/pathmatch"
)

const (
	// Manual is the jail of bans that an operator asked for.
	Manual = "manual"
	// Limiter counts the proxy's refusals. It has no filter and no logs.
	Limiter = "limiter"
	// WAF is like Limiter, for the requests that the proxy's WAF blocks. Operators may have a jail named just waf.
	WAF = "proxy-waf"
)

// IsOfProxy reports whether a name is that of Limiter or WAF.
func IsOfProxy(name string) bool {
	return strings.EqualFold(name, Limiter) || strings.EqualFold(name, WAF)
}

// Settings say which lines are strikes, and what ban they earn.
type Settings struct {
	Name    string
	Enabled bool

	FilterName string
	// FilterOptions are those of filter = name[option=value].
	FilterOptions map[string]string
	Filter        *filter.Filter
	Logs          []string
	// Wrapper is what stands around each line of those that are files.
	Wrapper wrapper.Kind
	// CountsBans is true of a jail for repeaters, which has no filter and no logs: its strikes are the bans by other jails.
	CountsBans bool
	// ReadsErrors is true if the filter is for nginx's error log.
	ReadsErrors bool
	// Witnesses is empty unless the filter reads an error log that is not taken at its word.
	Witnesses []string
	Format    *nginxlog.Format
	// LogSettings may give a logpath or a witness other formats.
	LogSettings parse.Logs
	// Zone is that of stamps which name none. Nil means the host's.
	Zone   *time.Location
	Ignore []netip.Prefix
	// IgnoreNames are the host names in ignoreip.
	IgnoreNames []string
	// NotPath is nil unless the jail spares some paths.
	NotPath filter.Paths

	Networks Networks
	Policy   detector.Policy
	Ports    banner.Ports
	Enforce  banner.Enforcement

	Actions action.Jail
	// These are where logpath, witness, port and ignoreip are set.
	LogsAt, WitnessesAt, PortsAt, IgnoreAt ini.Position
}

// Needs lists what the jail reads from the access lines that it counts: for each field, the variables that can supply it.
func (j *Settings) Needs() (needs [][]string) {
	if j.Filter.LogKind == parse.Access {
		needs = slices.Clone(j.Filter.Needs)
	}
	if j.NotPath != nil && !j.ReadsErrors {
		needs = append(needs, filter.PathVariables)
	}
	return needs
}

// Spares reports whether not_path names the path of a line.
func (j *Settings) Spares(line *nginxlog.Line) bool {
	return j.NotPath != nil && j.NotPath(line.Path())
}

// SparesTarget is Spares for a request that left no line.
func (j *Settings) SparesTarget(target string) bool {
	return j.NotPath != nil && j.NotPath(pathmatch.AppendNormal(nil, []byte(target)))
}

// Reads reports whether the jail counts the lines of a kind of log.
func (j *Settings) Reads(kind parse.Kind) bool {
	if !j.Filter.ReadsText() {
		return j.Filter.LogKind == kind
	}
	return kind != parse.Error || j.ReadsErrors
}

// ReadsOtherText reports whether nothing says that the jail is for nginx's error log, or that a file is one.
func (j *Settings) ReadsOtherText(path string) bool {
	return j.Filter.ReadsText() && !j.ReadsErrors && !NamedAsErrorLog(path)
}

// NamedAsErrorLog goes by the name of a file alone.
func NamedAsErrorLog(path string) bool { return strings.Contains(filepath.Base(path), "error") }

// FormatsFor lists the formats in which these jails read a log that stands for the patterns, in the order to try them.
// The default comes last, since it would read a longer format too and miss its fields.
func FormatsFor(jails []*Settings, path string, patterns []string) []*nginxlog.Format {
	var formats []*nginxlog.Format
	for _, j := range jails {
		for _, pattern := range patterns {
			if !j.readsAsAccessLog(pattern) {
				continue
			}
			for _, format := range j.FormatsOf(path, pattern) {
				if !slices.ContainsFunc(formats, func(f *nginxlog.Format) bool { return f.String() == format.String() }) {
					formats = append(formats, format)
				}
			}
		}
	}
	if i := slices.Index(formats, nginxlog.Default); i >= 0 || len(formats) == 0 {
		formats = append(slices.DeleteFunc(formats, func(f *nginxlog.Format) bool { return f == nginxlog.Default }), nginxlog.Default)
	}
	return formats
}

func (j *Settings) readsAsAccessLog(pattern string) bool {
	return slices.Contains(j.Witnesses, pattern) || slices.Contains(j.Logs, pattern) && j.Filter.LogKind != parse.Error
}

// FormatsOf lists the formats in which the jail reads one of its logs.
func (j *Settings) FormatsOf(path, pattern string) []*nginxlog.Format {
	if own := j.LogSettings.For(path, []string{pattern}).Formats; len(own) > 0 {
		return own
	}
	return []*nginxlog.Format{j.Format}
}

// SharedName is that under which other hosts hear of the jail's strikes. A version that knows neither challenges nor networks
// may run a jail of the same name, and must not make a drop of them.
func (j *Settings) SharedName() string {
	switch {
	case j.CountsNetworks():
		return j.Name + "/network"
	case j.Enforce == banner.Challenge:
		return j.Name + "/challenge"
	}
	return j.Name
}
