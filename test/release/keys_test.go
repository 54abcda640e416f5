package release

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

// unknownKey is so unlike any key that check suggests none, and lists them all instead.
const unknownKey = "qqqqqqqqqqqqqqqq"

// wrongValues are tried in turn. Most keys refuse the first, and the others draw warnings from fail2ban's keys.
var wrongValues = []string{"(?[ /", "systemd", "true"}

var (
	keyLine     = regexp.MustCompile(`^([^\s#]+) =`)
	offeredKeys = regexp.MustCompile(unknownKey + `.*choose from ([^"]+)`)
)

// An example is a copy of the configuration that uses every key.
type example struct {
	t     *testing.T
	dir   string
	files map[string]string
}

// A place is a line of the example: a section's heading if key is empty.
type place struct {
	file, section, key string
	line               int
}

// Being accepted says little of a key, since jails ignore some keys and filters take any for a variable.
// So each key is also given a wrong value, which check notices only if the key is read.
func TestConfigurationKeysRemain(t *testing.T) {
	t.Parallel()
	e := newExample(t)
	valid := e.check()
	if valid.Status != 0 {
		t.Fatalf("a configuration that the release accepts is refused:\n%s%s", valid.Stdout, valid.Stderr)
	}
	found := list{}
	var released []string
	if !recording() {
		released = recorded(t, "keys.txt")
	}
	for _, p := range e.places() {
		if p.key == "" {
			// Were unknown keys let through, a removed one would pass for accepted.
			if e.checkWithUnknownKey(p).Status != 0 {
				found.add("%s %s refuses unknown keys", p.file, p.section)
			}
			continue
		}
		noticed := func(value string) bool { return e.checkWith(p, p.key+" = "+value).Stdout != valid.Stdout }
		accepted := p.file + " " + p.section + " " + p.key
		checked := accepted + " is checked"
		found[accepted] = true
		worthTrying := recording() || slices.Contains(released, checked)
		if worthTrying && slices.ContainsFunc(wrongValues, noticed) {
			found[checked] = true
		}
	}
	if recording() {
		e.requireOfferedKeys()
	}
	found.compare(t, "keys.txt")
}

func newExample(t *testing.T) *example {
	e := &example{t: t, dir: lab.Dir(t), files: readTree(t, recordedDir+"every-key", func(string) bool { return true })}
	for name, text := range e.files {
		e.write(name, text)
	}
	cert, key := lab.Certificate(t, "127.0.0.1")
	for name, text := range map[string]string{
		"cert.pem": lab.Read(t, cert), "key.pem": lab.Read(t, key), "secret": strings.Repeat("s", 32),
		"url": "http://127.0.0.1:8001/other", "access.log": "", "error.log": "",
	} {
		lab.Write(t, filepath.Join(e.dir, name), text)
	}
	return e
}

func (e *example) write(name, text string) {
	lab.Write(e.t, filepath.Join(e.dir, "etc", name), strings.ReplaceAll(text, "DIR", e.dir))
}

// check hides the machine's nginx, whose configuration it would read too.
func (e *example) check() lab.Result {
	return lab.Execute(e.t, "", "env", "PATH="+e.dir, binary(), "check", "--json", "-c", filepath.Join(e.dir, "etc"))
}

// checkWith replaces one line for one run of check.
func (e *example) checkWith(p place, text string) lab.Result {
	lines := strings.Split(e.files[p.file], "\n")
	lines[p.line] = text
	e.write(p.file, strings.Join(lines, "\n"))
	defer e.write(p.file, e.files[p.file])
	return e.check()
}

func (e *example) checkWithUnknownKey(heading place) lab.Result {
	return e.checkWith(heading, heading.section+"\n"+unknownKey+" = 1")
}

func (e *example) places() (places []place) {
	for file, text := range e.files {
		section := ""
		for i, line := range strings.Split(text, "\n") {
			if strings.HasPrefix(line, "[") {
				section = line
				places = append(places, place{file, section, "", i})
			} else if match := keyLine.FindStringSubmatch(line); match != nil {
				places = append(places, place{file, section, match[1], i})
			}
		}
	}
	return places
}

// requireOfferedKeys fails for each key that the release knows and the example lacks.
func (e *example) requireOfferedKeys() {
	used := map[string][]string{}
	for _, p := range e.places() {
		used[p.kind()] = append(used[p.kind()], p.key)
	}
	for _, p := range e.places() {
		if p.key != "" || p.section == "[DEFAULT]" || p.section == "[INCLUDES]" {
			continue
		}
		result := e.checkWithUnknownKey(p)
		offered := offeredKeys.FindStringSubmatch(result.Stdout)
		if offered == nil {
			if result.Status != 0 {
				e.t.Errorf("check no longer lists the keys of %s in %s:\n%s", p.section, p.file, result.Stdout)
			}
			continue
		}
		for key := range strings.SplitSeq(offered[1], ", ") {
			if !slices.Contains(used[p.kind()], key) {
				e.t.Errorf("add %s to a section like %s in every-key/%s", key, p.section, p.file)
			}
		}
	}
}

// kind is the same for sections that take the same keys.
func (p place) kind() string {
	if p.file == "jail.conf" {
		return "jail"
	}
	if filepath.Dir(p.file) == "filter.d" {
		return "filter"
	}
	word, _, _ := strings.Cut(strings.Trim(p.section, "[]"), " ")
	return word
}
