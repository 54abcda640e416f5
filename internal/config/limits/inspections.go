package limits

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/guard/schema"
	"github.com/edgeban/edgeban/internal/guard/waf"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
	"github.com/edgeban/edgeban/internal/proxy"
)

const maxDocumentSize = 16 << 20

// An inspectionReader compiles each file once, however many routes name it.
type inspectionReader struct {
	*reader.Loader
	stateDir string
	// These go by the keys' values.
	rules     map[string]*waf.Rules
	documents map[string]*schema.Document
}

func newInspectionReader(l *reader.Loader, stateDir string) *inspectionReader {
	return &inspectionReader{l, stateDir, map[string]*waf.Rules{}, map[string]*schema.Document{}}
}

func (l *inspectionReader) read(s *reader.Section, r *proxy.Route) {
	mode := waf.Off
	var limit int64
	var ruleFiles string
	var document *schema.Document
	reader.Key(s, "waf", &mode, value.OneOf(waf.Off, waf.Detect, waf.Block))
	reader.Key(s, "max_inspected_body", &limit, parseBodyLimit)
	reader.Key(s, "waf_rules_file", &ruleFiles, value.Text)
	reader.Key(s, "openapi_file", &document, l.loadDocument)

	if mode != waf.Off || ruleFiles != "" { // a file is checked before it is switched on
		rules, err := l.compile(ruleFiles)
		if mistake, isInFile := errors.AsType[*waf.Mistake](err); isInFile {
			s.Mistake(ini.Position{File: mistake.Path, Line: mistake.Line}, mistake.Reason)
		} else if err != nil {
			s.Mistake(s.At("waf_rules_file"), "waf_rules_file: "+err.Error())
		}
		if mode != waf.Off {
			r.WAF = &waf.Settings{Mode: mode, Rules: rules, Body: guard.BodyLimits{Text: cmp.Or(limit, waf.DefaultBodyLimit), Folder: l.stateDir}}
		}
	}
	if v := s.Own.Value("waf_rules_file"); v != nil && s.Raw("waf") == nil {
		s.Warn(v.Position, fmt.Sprintf("[%s] does not use these rules: add waf = detect", s.Own.Name))
	}
	if document != nil {
		r.Schema = &schema.Settings{Document: document, Body: guard.BodyLimits{Text: cmp.Or(limit, schema.DefaultBodyLimit), Folder: l.stateDir}}
		warnOfForeignDocument(s, r.Settings, document)
	}
}

func parseBodyLimit(text string) (int64, error) {
	size, err := parseSize(text)
	if err == nil && (size < 1<<10 || size > waf.MaxBodyLimit) {
		err = fmt.Errorf("write a size from 1k to %dm", waf.MaxBodyLimit>>20)
	}
	return size, err
}

func (l *inspectionReader) compile(names string) (rules *waf.Rules, err error) {
	if l.rules[names] != nil {
		return l.rules[names], nil
	}
	var files []waf.File
	for _, name := range ini.List(names) {
		text, err := l.Text(name)
		if err != nil {
			return nil, err
		}
		files = append(files, waf.File{Path: l.FullPath(name), Lines: ini.SplitLines(text)})
	}
	l.rules[names], err = waf.Compile(files)
	return l.rules[names], err
}

func (l *inspectionReader) loadDocument(name string) (_ *schema.Document, err error) {
	switch {
	case name == "" || l.documents[name] != nil:
		return l.documents[name], nil
	case strings.Contains(name, "://"):
		return nil, errors.New("edgeban fetches no document: save it as a file, and name that")
	}
	l.documents[name], err = schema.Load(l.FullPath(name), func(path string) (string, error) { return l.TextUpTo(filepath.Clean(path), maxDocumentSize) })
	return l.documents[name], err
}

var pathParameter = regexp.MustCompile(`\{[^}]*\}`)

// warnOfForeignDocument catches a prefix that nginx or the application adds, and the document lacks.
func warnOfForeignDocument(s *reader.Section, r route.Settings, document *schema.Document) {
	if len(s.Mistakes) > 0 || slices.ContainsFunc(document.Paths, func(path string) bool { return r.TakesPath(pathParameter.ReplaceAllString(path, "1")) }) {
		return
	}
	s.Warn(s.At("openapi_file"), fmt.Sprintf("[%s] matches none of the document's paths, such as %s, and so would refuse every request: "+
		"if the API lies under a prefix, give that as a url in servers", s.Own.Name, document.Paths[0]))
}
