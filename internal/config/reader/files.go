package reader

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/filters"
	"github.com/edgeban/edgeban/internal/ini"
)

const (
	maxFileSize = 1 << 20
	maxIncluded = 10_000
	// BuiltIn begins the name of a file that is part of the program.
	BuiltIn = "(built in) "
)

// These lie within the configuration folder.
const (
	FilterFolder = "filter.d"
	ActionFolder = "action.d"
)

// AddLayers reads base.conf, base.d/*.conf, base.local and base.d/*.local, and reports whether any exists.
func (l *Loader) AddLayers(doc *ini.Document, base string) (found bool) {
	for _, extension := range []string{".conf", ".local"} {
		found = l.AddFile(doc, base+extension) || found
		for _, name := range l.DropIns(base+".d", extension) {
			found = l.AddFile(doc, name) || found
		}
	}
	return found
}

// path is where a name lies that is relative to the configuration folder.
func (l *Loader) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(l.Dir, name)
}

// FullPath is path for a file that is read later, when the working folder may be another.
func (l *Loader) FullPath(name string) string {
	path, _ := filepath.Abs(l.path(name)) // the configuration was found from the same folder
	return path
}

// AddFile reads a file of the folder, or else the built-in file of that name, between those that it includes.
func (l *Loader) AddFile(doc *ini.Document, name string, including ...string) (found bool) {
	path := l.path(name)
	text, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if target, err := os.Readlink(path); err == nil {
			l.Mistake(ini.Position{File: path}, "this link points to "+target+", which does not exist")
			return true
		}
		text, err = filters.FS.ReadFile(name)
		if err != nil {
			return false
		}
		path = BuiltIn + name
	} else {
		l.noteFile(path)
	}
	if err != nil {
		l.Mistake(ini.Position{File: path}, err.Error())
		return true
	}
	alone := &ini.Document{Comment: doc.Comment}
	alone.Add(path, string(text), l.Mistake)
	l.addIncluded(doc, alone.Section("INCLUDES").Value("before"), append(including, name))
	doc.Add(path, string(text), l.Mistake)
	l.addIncluded(doc, alone.Section("INCLUDES").Value("after"), append(including, name))
	return true
}

// addIncluded passes over a missing .local, as fail2ban does, and over a file that is already being read.
func (l *Loader) addIncluded(doc *ini.Document, names *ini.Value, including []string) {
	if names == nil {
		return
	}
	for _, name := range ini.List(ini.CutComments(names.Text)) {
		if !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(including[len(including)-1]), name)
		}
		for _, layer := range slices.Compact([]string{name, strings.TrimSuffix(name, filepath.Ext(name)) + ".local"}) {
			if len(l.Included) > maxIncluded {
				l.Mistake(names.Position, fmt.Sprintf("more than %d files are included", maxIncluded))
			} else if !slices.Contains(including, layer) {
				l.Included = append(l.Included, l.path(layer))
				if !l.AddFile(doc, layer, including...) && filepath.Ext(layer) != ".local" {
					report := l.Warn
					if doc.Section("Definition") != nil || slices.Contains([]string{FilterFolder, ActionFolder}, filepath.Base(filepath.Dir(l.path(layer)))) {
						report = l.Mistake // its tags would stay as plain text
					}
					report(names.Position, l.path(layer)+" is included, but does not exist: copy it too")
				}
			}
		}
	}
}

// Text reads a file that a key names, by its path or within the folder.
func (l *Loader) Text(name string) (string, error) { return l.TextUpTo(name, maxFileSize) }

// TextUpTo is Text for a kind of file that may be larger than others.
func (l *Loader) TextUpTo(name string, limit int) (string, error) {
	path := l.path(name)
	text, err := readFileUpTo(path, limit)
	if err != nil {
		return "", err
	}
	l.noteFile(path)
	return strings.TrimPrefix(string(text), "\uFEFF"), nil
}

func (l *Loader) noteFile(path string) {
	if !slices.Contains(l.Files, path) {
		l.Files = append(l.Files, path)
	}
}

func readFile(path string) ([]byte, error) { return readFileUpTo(path, maxFileSize) }

func readFileUpTo(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(text) > limit {
		return nil, fmt.Errorf("the file is larger than %d MiB, the limit for a configuration file", limit>>20)
	}
	return text, err
}

// DropIns lists the files of a subfolder that have an extension, in order of their names.
func (l *Loader) DropIns(folder, extension string) []string {
	path := l.path(folder)
	entries, err := os.ReadDir(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		l.Mistake(ini.Position{File: path}, err.Error())
	}
	var names []string
	for _, entry := range entries {
		name := entry.Name()
		switch actual := strings.ToLower(filepath.Ext(name)); {
		case name[0] == '.':
		case actual == extension:
			names = append(names, filepath.Join(folder, name))
		case !entry.IsDir() && (actual == "" || actual == ".txt" || actual == ".ini" || actual == ".cfg"):
			l.Warn(ini.Position{File: filepath.Join(path, name)}, "this file is not read: its name must end in .conf or .local")
		}
	}
	return names
}
