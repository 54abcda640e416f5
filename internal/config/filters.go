package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/filters"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/ini"
)

const filterFolder = "filter.d"

// A reading is one filter on its way from its files.
type reading struct {
	*loader
	invocation
	doc      *ini.Document
	wantedAt ini.Position
	used     map[string]bool
	// user is the jail that names the filter, and may add patterns. It may be nil.
	user *section
	// unsupported is what keeps the filter from working here, and risks what a client could steer in it.
	unsupported, risks []Finding
}

// readFilter reads a filter by name or path. It is nil after a mistake, or if the reading found something unsupported.
func readFilter(l *loader, named invocation, wantedAt ini.Position, user *section) (*filter.Filter, *reading) {
	r := &reading{loader: l, invocation: named, wantedAt: wantedAt, used: map[string]bool{}, doc: &ini.Document{Comment: ini.SemicolonComment}, user: user}
	before := len(l.mistakes)
	inline := user != nil && user.raw("failregex") != nil
	switch found := named.name != "" && addFilterFiles(l, r.doc, named.name); {
	case !found && named.name == "sshd":
		r.unsupported = []Finding{{wantedAt, "sshd's filter follows connections, which is not supported"}}
		return nil, r
	case !found && (!inline || named.name != "" && user.own.Value("filter") != nil):
		l.mistake(wantedAt, fmt.Sprintf("there is no filter %q, built in or in %s: %s", named.name, filepath.Join(l.dir, filterFolder), suggest(named.name, filterNames(l))))
		return nil, r
	case r.doc.Section("Definition") == nil && !inline:
		l.mistake(wantedAt, fmt.Sprintf("the filter %q has no [Definition] section", named.name))
		return nil, r
	}
	var filter *filter.Filter
	if inline || r.doc.Section("Definition").Value("failregex") != nil || r.doc.Section("DEFAULT").Value("failregex") != nil {
		filter = r.readPatterns()
	} else {
		filter = r.readFields()
	}
	if len(l.mistakes) > before || len(r.unsupported) > 0 {
		return nil, r
	}
	return filter, r
}

func (r *reading) readFields() *filter.Filter {
	fields, sound := filter.Define(r.name), true
	for _, own := range r.doc.Sections {
		kind, alternative, _ := strings.Cut(own.Name, " ")
		kind = strings.ToLower(kind)
		if kind == "includes" || kind == "init" || kind == "default" {
			continue
		}
		if (kind != "definition" || alternative != "") && (kind != "alternative" || alternative == "") {
			r.mistake(own.Position, fmt.Sprintf("unknown section [%s]: %s", own.Name, suggest(own.Name, []string{"Definition", "Alternative NAME"})))
			continue
		}
		s := &section{loader: r.loader, own: own, scope: r.scope(own.Name, false)}
		for _, v := range own.Values {
			if v != own.Value(v.Key) {
				continue
			}
			text := ""
			read(s, v.Key, &text, parseText)
			if !strings.HasSuffix(v.Key, ".regex") && strings.Contains(text, " # ") {
				r.warn(v.Position, v.Key+" is compared with all of its line, the # too: put a comment on a line of its own")
			}
			if err := fields.Set(alternative, v.Key, text); errors.Is(err, filter.ErrUnknownKey) {
				r.mistake(v.Position, fmt.Sprintf("unknown key %q in [%s]: %s", v.Key, own.Name, suggest(v.Key, filter.Keys)))
				sound = false
			} else if err != nil {
				r.refuse(v, err)
				sound = false
			}
		}
	}
	r.refuseOptions()
	built, err := fields.Filter()
	if err != nil && sound {
		r.mistake(r.doc.Section("Definition").Position, err.Error())
	}
	if r.user != nil && r.user.raw("ignoreregex") != nil && r.user.raw("ignoreregex").Text != "" {
		r.mistake(r.user.at("ignoreregex"), "ignoreregex is for filters with a failregex: exclude in the filter instead, with not_path or not_target.regex")
	}
	return built
}

// refuseOptions keeps a filter of fields from matching more than a jail meant it to. fail2ban's jail.conf gives every filter a mode.
func (r *reading) refuseOptions() {
	for _, option := range slices.Sorted(maps.Keys(r.options)) {
		if !r.used[option] && (option != "mode" || r.options[option] != "normal") {
			r.mistake(r.wantedAt, fmt.Sprintf("the filter %q has no option %s: copy fail2ban's filter of that name, or name fields in filter.d/%[1]s.local", r.name, option))
		}
	}
}

func (r *reading) scope(section string, tags bool) *scope {
	return &scope{doc: r.doc, section: section, options: r.options, tags: tags, used: r.used}
}

func addFilterFiles(l *loader, doc *ini.Document, name string) (found bool) {
	if strings.ContainsRune(name, '/') || filepath.Ext(name) == ".conf" {
		if path, err := filepath.Abs(name); err == nil && l.addFile(doc, path) {
			if local, isConf := strings.CutSuffix(path, ".conf"); isConf {
				l.addFile(doc, local+".local")
			}
			return true
		}
		name = strings.TrimSuffix(name, ".conf")
	}
	names := filterNames(l)
	if i := slices.IndexFunc(names, func(known string) bool { return strings.EqualFold(known, name) }); i >= 0 && !slices.Contains(names, name) {
		name = names[i]
	}
	return l.addLayers(doc, filepath.Join(filterFolder, name))
}

func filterNames(l *loader) []string {
	files, _ := fs.Glob(filters.FS, filterFolder+"/*.conf") // the pattern is valid
	files = append(files, l.dropIns(filterFolder, ".conf")...)
	files = append(files, l.dropIns(filterFolder, ".local")...)
	for i, file := range files {
		files[i] = strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
	}
	return files
}
