// Package reader reads the files of a configuration folder as fail2ban does, in layers and with variables,
// and gathers what is wrong in them. Which keys there are is for its callers to say.
package reader

import (
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/safetext"
)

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

// A Loader gathers findings while it reads.
type Loader struct {
	Dir             string
	WithoutSecrets  bool
	UsesCredentials bool
	Included        []string
	// Files are those that were read from disk.
	Files    []string
	Mistakes Mistakes
	Warnings []Finding
}

// Mistake and Warn drop repeats, which arise when several jails inherit one default.
func (l *Loader) Mistake(at ini.Position, message string) {
	if f := (Finding{at, urlPassword.ReplaceAllString(message, "://…@")}); !slices.Contains(l.Mistakes, f) {
		l.Mistakes = append(l.Mistakes, f)
	}
}

// Warn notes what is valid, but will not work as meant.
func (l *Loader) Warn(at ini.Position, message string) {
	if f := (Finding{at, message}); !slices.Contains(l.Warnings, f) {
		l.Warnings = append(l.Warnings, f)
	}
}

// Err is the mistakes, or nil.
func (l *Loader) Err() error {
	if len(l.Mistakes) == 0 {
		return nil
	}
	return l.Mistakes
}
