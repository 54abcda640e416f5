package jails

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/filters"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
)

// A filterReader reads one filter from its files.
type filterReader struct {
	*reader.Loader
	reader.Invocation
	doc      *ini.Document
	wantedAt ini.Position
	used     map[string]bool
	filterWants
	// unsupported is what keeps the filter from working here, and risks what a client could steer in it.
	unsupported, risks []reader.Finding
}

// filterWants is what a jail asks of its filter.
type filterWants struct {
	// user is that jail, and may add patterns. It may be nil.
	user *reader.Section
	// journal is true if the lines come from there, and captures if actions use what patterns take from them.
	journal, captures bool
}

// readFilter reads a filter by name or path. It is nil after a mistake, or if the reading found something unsupported.
func readFilter(l *reader.Loader, named reader.Invocation, wantedAt ini.Position, wants filterWants) (*filter.Filter, *filterReader) {
	r := &filterReader{Loader: l, Invocation: named, wantedAt: wantedAt, used: map[string]bool{}, doc: &ini.Document{Comment: ini.SemicolonComment}, filterWants: wants}
	if wants.journal {
		r.Options = map[string]string{"logtype": "journal"}
		maps.Copy(r.Options, named.Options)
	}
	user := wants.user
	before := len(l.Mistakes)
	inline := user != nil && user.Raw("failregex") != nil
	switch found := named.Name != "" && addFilterFiles(l, r.doc, named.Name); {
	case !found && (!inline || named.Name != "" && user.Own.Value("filter") != nil):
		l.Mistake(wantedAt, fmt.Sprintf("there is no filter %q, built in or in %s: %s", named.Name, filepath.Join(l.Dir, reader.FilterFolder), value.Suggest(named.Name, filterNames(l))))
		return nil, r
	case r.doc.Section("Definition") == nil && !inline:
		l.Mistake(wantedAt, fmt.Sprintf("the filter %q has no [Definition] section", named.Name))
		return nil, r
	}
	built := r.read(inline)
	if built != nil {
		built.JournalMatch = r.journalMatch()
		if err := built.Validate(); err != nil {
			l.Mistake(wantedAt, err.Error())
		}
	}
	if len(l.Mistakes) > before || len(r.unsupported) > 0 {
		return nil, r
	}
	return built, r
}

// read is the one place where a language of filters is chosen, by the keys that a filter has.
func (r *filterReader) read(patternsInJail bool) *filter.Filter {
	switch {
	case r.has("builtin") && !r.has("failregex"):
		return r.readBuiltIn()
	case patternsInJail || r.has("failregex"):
		return r.readPatterns()
	default:
		return r.readFields()
	}
}

func (r *filterReader) has(key string) bool {
	return r.doc.Section("Definition").Value(key) != nil || r.doc.Section("DEFAULT").Value(key) != nil
}

// setting is the value of a key that is no pattern, and where it is set.
func (r *filterReader) setting(key string) (string, ini.Position) {
	own := r.scope("Definition", true)
	v := own.Latest(key, r.Options, r.wantedAt)
	if v == nil {
		return "", r.wantedAt
	}
	text, err := own.ExpandPlain(v.Text, v)
	if err != nil {
		r.Mistake(v.Position, key+": "+err.Error())
	}
	return text, v.Position
}

// journalMatch is the jail's, which can take in the filter's, or else the filter's.
func (r *filterReader) journalMatch() string {
	own, _ := r.setting("journalmatch")
	if r.user == nil || r.user.Raw("journalmatch") == nil {
		return own
	}
	v := r.user.Raw("journalmatch")
	text, err := r.user.Scope.ExpandPlain(strings.ReplaceAll(v.Text, "%(known/journalmatch)s", own), v)
	if err != nil {
		r.Mistake(v.Position, "journalmatch: "+err.Error())
	}
	return text
}

func (r *filterReader) readFields() *filter.Filter {
	fields, sound := filter.Define(r.Name), true
	for _, own := range r.doc.Sections {
		kind, alternative, _ := strings.Cut(own.Name, " ")
		kind = strings.ToLower(kind)
		if kind == "includes" || kind == "init" || kind == "default" {
			continue
		}
		if (kind != "definition" || alternative != "") && (kind != "alternative" || alternative == "") {
			r.Mistake(own.Position, fmt.Sprintf("unknown section [%s]: %s", own.Name, value.Suggest(own.Name, []string{"Definition", "Alternative NAME"})))
			continue
		}
		s := &reader.Section{Loader: r.Loader, Own: own, Scope: r.scope(own.Name, false)}
		for _, v := range own.Values {
			if v != own.Value(v.Key) {
				continue
			}
			text := ""
			reader.Key(s, v.Key, &text, value.Text)
			if !strings.HasSuffix(v.Key, ".regex") && strings.Contains(text, " # ") {
				r.Warn(v.Position, v.Key+" is compared with all of its line, the # too: put a comment on a line of its own")
			}
			if err := fields.Set(alternative, v.Key, text); errors.Is(err, filter.ErrUnknownKey) {
				r.Mistake(v.Position, fmt.Sprintf("unknown key %q in [%s]: %s", v.Key, own.Name, value.Suggest(v.Key, filter.Keys)))
				sound = false
			} else if err != nil {
				r.Refuse(v, err)
				sound = false
			}
		}
	}
	r.refuseOptions()
	built, err := fields.Filter()
	if err != nil && sound {
		r.Mistake(r.doc.Section("Definition").Position, err.Error())
	}
	if r.user != nil && r.user.Raw("ignoreregex") != nil && r.user.Raw("ignoreregex").Text != "" {
		r.Mistake(r.user.At("ignoreregex"), "ignoreregex is for filters with a failregex: exclude in the filter instead, with not_path or not_target.regex")
	}
	return built
}

// refuseOptions keeps a filter of fields from matching more than a jail meant it to. fail2ban's jail.conf gives every filter a mode.
func (r *filterReader) refuseOptions() {
	for _, option := range slices.Sorted(maps.Keys(r.Options)) {
		if !r.used[option] && (option != "mode" || r.Options[option] != "normal") {
			r.Mistake(r.wantedAt, fmt.Sprintf("the filter %q has no option %s: copy fail2ban's filter of that name, or name fields in filter.d/%[1]s.local", r.Name, option))
		}
	}
}

func (r *filterReader) scope(section string, tags bool) *reader.Scope {
	return &reader.Scope{Doc: r.doc, Section: section, Options: r.Options, Tags: tags, Used: r.used}
}

func addFilterFiles(l *reader.Loader, doc *ini.Document, name string) (found bool) {
	if strings.ContainsRune(name, '/') || filepath.Ext(name) == ".conf" {
		if path, err := filepath.Abs(name); err == nil && l.AddFile(doc, path) {
			if local, isConf := strings.CutSuffix(path, ".conf"); isConf {
				l.AddFile(doc, local+".local")
			}
			return true
		}
		name = strings.TrimSuffix(name, ".conf")
	}
	names := filterNames(l)
	if i := slices.IndexFunc(names, func(known string) bool { return strings.EqualFold(known, name) }); i >= 0 && !slices.Contains(names, name) {
		name = names[i]
	}
	return l.AddLayers(doc, filepath.Join(reader.FilterFolder, name))
}

func filterNames(l *reader.Loader) []string {
	files, _ := fs.Glob(filters.FS, reader.FilterFolder+"/*.conf") // the pattern is valid
	files = append(files, l.DropIns(reader.FilterFolder, ".conf")...)
	files = append(files, l.DropIns(reader.FilterFolder, ".local")...)
	for i, file := range files {
		files[i] = strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
	}
	return files
}
