package survey

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

// withGlobs puts a glob in place of the logs whose names follow a pattern, so that the next site is read too.
func (s *Survey) withGlobs(logs []Pattern, kind string) []Pattern {
	members := map[string][]Pattern{}
	for _, log := range logs {
		for _, glob := range globsFor(log.Path) {
			members[glob] = append(members[glob], log)
		}
	}
	// Of two for the same logs, the shorter asks less of the next site's name.
	globs := slices.SortedFunc(maps.Keys(members), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(members[b]), len(members[a])), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	})
	globOf := map[string]string{}
	for _, glob := range globs {
		group := members[glob]
		taken := slices.ContainsFunc(group, func(log Pattern) bool { return globOf[log.Path] != "" })
		if taken || len(group) == 1 && !standsForName(glob, s.logs[logName{kind, group[0].Path}]) || !s.takesOnly(glob, group, kind) {
			continue
		}
		for _, log := range group {
			globOf[log.Path] = glob
		}
	}
	var patterns []Pattern
	for _, log := range logs {
		log.Path = cmp.Or(globOf[log.Path], log.Path)
		if !slices.ContainsFunc(patterns, func(p Pattern) bool { return p.Path == log.Path }) {
			patterns = append(patterns, log)
		}
	}
	return patterns
}

var (
	wordPattern = regexp.MustCompile(`[^._-]+`)
	// Anywhere else, as under /home or /var/www, whoever can make a folder could write a log.
	logFolder = regexp.MustCompile(`/(nginx|httpd|logs?/[^/]+)/$`)
)

// globsFor lists the ways to put * for some words of one name in a path. A file keeps its last word, or the glob
// would take in rotated logs, and it keeps access and error.
func globsFor(path string) (globs []string) {
	folder, file := filepath.Split(path)
	if strings.Contains(path, "*") || !filepath.IsAbs(path) {
		return nil
	}
	words := wordPattern.FindAllStringIndex(file, -1)
	for i, first := range words {
		for _, last := range words[i : len(words)-1] {
			if replaced := file[first[0]:last[1]]; !strings.Contains(replaced, "access") && !strings.Contains(replaced, "error") {
				globs = append(globs, folder+file[:first[0]]+"*"+file[last[1]:])
			}
		}
	}
	if above, _ := filepath.Split(filepath.Clean(folder)); logFolder.MatchString(above) {
		globs = append(globs, above+"*/"+file)
	}
	return globs
}

// standsForName reports whether the * of a glob takes the place of the name of the log's server.
func standsForName(glob string, log *Log) bool {
	name := strings.TrimPrefix(log.Server().Setting("server_name").Arg(0), "www.")
	short, _, _ := strings.Cut(name, ".")
	return name != "" && (strings.Replace(glob, "*", name, 1) == log.Path || strings.Replace(glob, "*", short, 1) == log.Path)
}

// takesOnly reports whether a glob fits nothing but a group of logs that are read alike.
func (s *Survey) takesOnly(glob string, group []Pattern, kind string) bool {
	own := map[string]bool{}
	for _, log := range group {
		if !log.equal(group[0].Settings) {
			return false
		}
		own[log.Path] = true
	}
	isOther := func(log *Log) bool {
		overlaps := parse.Fits(glob, log.Path) || parse.Fits(log.Path, glob)
		return overlaps && (!own[log.Path] || log.Name != kind)
	}
	// What rotation leaves of a site that is gone is an empty file.
	isStranger := func(path string) bool {
		info, err := os.Stat(path)
		return !own[path] && err == nil && info.Size() > 0
	}
	onDisk, err := filepath.Glob(glob)
	takesOthers := parse.Fits(glob, nginxlog.AnswersPath) || slices.ContainsFunc(s.Logs, isOther) || slices.ContainsFunc(onDisk, isStranger)
	return err == nil && !takesOthers
}
