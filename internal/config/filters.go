package config

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/edgeban/edgeban/filters"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/jail"
)

const filterFolder = "filter.d"

// filter reads a filter by name or path, or returns nil after reporting why it cannot.
func (l *loader) filter(name string, wantedAt ini.Position) *jail.Filter {
	doc := &ini.Document{Comment: ini.SemicolonComment}
	before := len(l.mistakes)
	if !l.addFilterFiles(doc, name) {
		l.mistake(wantedAt, fmt.Sprintf("there is no filter %q, built in or in %s: %s",
			name, filepath.Join(l.dir, filterFolder), suggest(name, l.filterNames())))
		return nil
	}
	l.refuseUnknownSections(doc, "Definition")
	s := &section{loader: l, own: doc.Section("Definition")}
	if s.own == nil {
		l.mistake(wantedAt, fmt.Sprintf("the filter %q has no [Definition] section", name))
		return nil
	}
	filter := jail.NewFilter(name)
	sound := true
	for _, key := range jail.FilterKeys {
		if v := s.value(key); v != nil {
			if err := filter.Set(key, v.Text); err != nil {
				l.refuse(v, err)
				sound = false
			}
		}
	}
	s.refuseUnknown()
	if !sound || len(l.mistakes) > before {
		return nil
	}
	if err := filter.Validate(); err != nil {
		l.mistake(s.own.Position, err.Error())
		return nil
	}
	return filter
}

func (l *loader) addFilterFiles(doc *ini.Document, name string) (found bool) {
	if strings.ContainsRune(name, '/') || filepath.Ext(name) == ".conf" {
		if path, err := filepath.Abs(name); err == nil && l.addFile(doc, path) {
			return true
		}
		name = strings.TrimSuffix(name, ".conf")
	}
	for _, known := range l.filterNames() {
		if known == name {
			return l.addLayers(doc, filepath.Join(filterFolder, name))
		}
	}
	for _, known := range l.filterNames() {
		if strings.EqualFold(known, name) {
			return l.addLayers(doc, filepath.Join(filterFolder, known))
		}
	}
	return false
}

func (l *loader) filterNames() []string {
	files, _ := fs.Glob(filters.FS, filterFolder+"/*.conf") // the pattern is valid
	files = append(files, l.dropIns(filterFolder, ".conf")...)
	files = append(files, l.dropIns(filterFolder, ".local")...)
	for i, file := range files {
		files[i] = strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
	}
	return files
}
