package reader

import (
	"fmt"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
)

// A NamedSection is one such as [zone login], whose Name is login.
type NamedSection struct {
	*Section
	Name string
}

// SortByKind keeps the order within each kind, and reports the sections of any other.
func (l *Loader) SortByKind(sections []*ini.Section, kinds ...string) map[string][]NamedSection {
	sorted := map[string][]NamedSection{}
	for _, own := range sections {
		kind, name, _ := strings.Cut(own.Name, " ")
		_, err := value.Name(name)
		kind = strings.ToLower(kind)
		switch {
		case !slices.Contains(kinds, kind):
			l.Mistake(own.Position, fmt.Sprintf("unknown kind of section [%s]: %s", own.Name, value.Suggest(kind, kinds)))
		case err != nil:
			l.Mistake(own.Position, fmt.Sprintf("write [%s NAME]: %v", kind, err))
		default:
			sorted[kind] = append(sorted[kind], NamedSection{&Section{Loader: l, Own: own}, name})
		}
	}
	return sorted
}
