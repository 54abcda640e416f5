package limits

import (
	"fmt"
	"strings"

	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/guard/page"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
)

// ReadPage reads the keys that [page] and a route share.
func ReadPage(s *reader.Section) (settings page.Settings) {
	reader.Key(s, "contact", &settings.Contact, value.Text)
	reader.Key(s, "template_file", &settings.Template, func(name string) (*page.Template, error) {
		if name == "" || s.WithoutSecrets {
			return nil, nil
		}
		text, err := s.Text(name)
		if err != nil {
			return nil, err
		}
		return page.Parse(name, text)
	})
	return settings
}

// WarnOfTemplate takes one on which something is to show its challenges.
func WarnOfTemplate(l *reader.Loader, at ini.Position, what string, t *page.Template) {
	if t != nil && t.LacksForChallenges() != nil {
		l.Warn(at, fmt.Sprintf("%s shows its challenges on the built-in page, since template_file lacks %s", what, strings.Join(t.LacksForChallenges(), ", ")))
	}
}
