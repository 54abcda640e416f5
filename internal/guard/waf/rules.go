package waf

import (
	_ "embed"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	coreruleset "github.com/corazawaf/coraza-coreruleset/v4"
	"github.com/corazawaf/coraza/v3"
	"github.com/corazawaf/coraza/v3/debuglog"
)

//go:embed setup.conf
var setup string

// Rules are the Core Rule Set with the operator's own. They are safe for concurrent use.
type Rules struct{ engine coraza.WAF }

// Compile takes about a fifth of a second. An error is a *Mistake if one of the files is at fault.
func Compile(files []File) (*Rules, error) {
	root := &ruleFS{}
	for _, file := range files {
		directives, err := file.directives()
		if err != nil {
			return nil, err
		}
		root.own = append(root.own, directives...)
	}
	// The guard has bounded the body by now. Past these Coraza would write it to disk.
	const room = 3 * MaxBodyLimit
	config := coraza.NewWAFConfig().WithRootFS(root).WithDebugLogger(debuglog.Noop()).WithRequestBodyLimit(room).WithRequestBodyInMemoryLimit(room)
	config = config.WithDirectives(setup)
	// A rule can switch off only those that run after it, and a directive can change only those that stand before it.
	config = root.add(config, false)
	config = config.WithDirectivesFromFile("@owasp_crs/REQUEST-*.conf")
	config = root.add(config, true)

	engine, err := coraza.NewWAF(config)
	if err != nil {
		return nil, root.blame(err)
	}
	rules := &Rules{engine}
	// Coraza keeps compiled patterns for as long as a WAF is open, and a request may outlast a reload.
	runtime.AddCleanup(rules, func(c io.Closer) { _ = c.Close() }, engine.(io.Closer)) // which cannot fail
	return rules, nil
}

// A ruleFS shows Coraza each of the operator's directives as a file of its own, since its errors name no line.
type ruleFS struct {
	own []directive
	// current is nil while Coraza reads the Core Rule Set.
	current *directive
}

const ownPrefix = "own-directive-"

func (r *ruleFS) add(config coraza.WAFConfig, changesRules bool) coraza.WAFConfig {
	for i, d := range r.own {
		if d.changesRules() == changesRules {
			config = config.WithDirectivesFromFile(ownPrefix + strconv.Itoa(i))
		}
	}
	return config
}

func (r *ruleFS) Open(name string) (fs.File, error) { return coreruleset.FS.Open(name) }

func (r *ruleFS) ReadFile(name string) ([]byte, error) {
	if i, err := strconv.Atoi(strings.TrimPrefix(name, ownPrefix)); err == nil && i >= 0 && i < len(r.own) {
		r.current = &r.own[i]
		return []byte(r.current.text), nil
	}
	if strings.HasPrefix(name, "@") || r.current == nil {
		r.current = nil
		return fs.ReadFile(coreruleset.FS, name)
	}
	if !filepath.IsAbs(name) { // as in @pmFromFile words.txt
		name = filepath.Join(filepath.Dir(r.current.path), name)
	}
	return readData(name)
}

// maxDataFile bounds a file that a rule names, since a reload reads it within the daemon.
const maxDataFile = 16 << 20

func readData(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxDataFile+1))
	if len(text) > maxDataFile {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxDataFile>>20)
	}
	return text, err
}

func (r *ruleFS) blame(err error) error {
	reason := strings.NewReplacer("invalid WAF config from file: ", "", "failed to parse string: ", "").Replace(err.Error())
	switch {
	case r.current != nil:
		return r.current.mistake(reason)
	case strings.Contains(reason, "duplicated rule id"):
		return fmt.Errorf("%s: give your own rules ids below 100000", reason)
	}
	return fmt.Errorf("the WAF cannot start: %s", reason)
}
