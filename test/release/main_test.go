// Package release checks that all that the last release offered is still there: its Go API, commands, flags,
// configuration keys, JSON fields, metrics and HTTP routes. Additions pass.
//
// Each test observes the built program, and compares that with what the same test recorded of the release.
package release

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

const recordedDir = "../testdata/release/"

var (
	releaseSource = flag.String("record", "", "record the release that is checked out in this `folder`, and check nothing")
	releaseBinary = flag.String("binary", "", "the `path` of the edgeban that was built from the folder of -record")
)

func TestMain(m *testing.M) { lab.Main(m) }

func recording() bool { return *releaseSource != "" }

func binary() string {
	if recording() {
		return *releaseBinary
	}
	return lab.Binary()
}

// A list is a set of facts about the program, each a line of a recorded file.
type list map[string]bool

func (l list) add(format string, args ...any) { l[fmt.Sprintf(format, args...)] = true }

// compare fails for each recorded line that the list lacks. With -record it writes the file instead.
func (l list) compare(t *testing.T, file string) {
	t.Helper()
	if recording() {
		if !t.Failed() {
			lab.Write(t, recordedDir+file, strings.Join(slices.Sorted(maps.Keys(l)), "\n")+"\n")
		}
		return
	}
	for _, line := range recorded(t, file) {
		if !l[line] {
			t.Errorf("released, but gone (%s): %s", file, line)
		}
	}
}

// recorded returns one empty line for an empty file, so that such a file fails its test.
func recorded(t *testing.T, file string) []string {
	t.Helper()
	return strings.Split(strings.TrimSpace(lab.Read(t, recordedDir+file)), "\n")
}

// readTree returns the text of the files in a folder that are wanted, by their names within it.
func readTree(t *testing.T, dir string, wanted func(name string) bool) map[string]string {
	t.Helper()
	files := map[string]string{}
	lab.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && wanted(name) {
			files[name] = lab.Read(t, filepath.Join(dir, name))
		}
		return err
	}))
	return files
}

// releaseCode returns the source of the program that is being recorded, without its tests.
func releaseCode(t *testing.T) map[string]string {
	t.Helper()
	return readTree(t, *releaseSource, func(name string) bool {
		return strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") && !strings.HasPrefix(name, "test/")
	})
}
