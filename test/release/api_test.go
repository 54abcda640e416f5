package release

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"

	"github.com/edgeban/edgeban/test/lab"
)

const module = "github.com/edgeban/edgeban"

// publicPackages has each package after those that it imports.
var publicPackages = []string{"detector", "banner", "banner/nft", "limiter/pathmatch", "limiter", "filters"}

func stubFile(name string) string { return recordedDir + "api/" + name + "/api.go" }

func TestTheGoAPIIsCompatible(t *testing.T) {
	t.Parallel()
	source := "../.."
	if recording() {
		source = *releaseSource
	}
	compiled := compile(t, source)
	stubs := stubImporter{map[string]*types.Package{}, compiled}
	released, current := &apidiff.Module{Path: module}, &apidiff.Module{Path: module}
	for _, name := range publicPackages {
		now, err := compiled.Import(module + "/" + name)
		lab.Must(t, err)
		if recording() {
			lab.Write(t, stubFile(name), stubOf(t, now))
		}
		before := stubs.load(t, name)
		compareJSONTags(t, before, now)
		released.Packages = append(released.Packages, before)
		current.Packages = append(current.Packages, now)
	}
	for _, change := range apidiff.ModuleChanges(released, current).Changes {
		if recording() {
			t.Errorf("the stub differs from the release: %s", change.Message)
		} else if !change.Compatible {
			t.Errorf("the released API breaks: %s", change.Message)
		}
	}
}

// compile builds the public packages in a checkout, and returns an importer of them and of all that they import.
func compile(t *testing.T, dir string) types.Importer {
	// Without cgo, as the lab builds edgeban, all of it is in the build cache already.
	command := []string{"env", "CGO_ENABLED=0", "go", "list", "-C", dir, "-buildvcs=false", "-deps", "-export", "-f", "{{.ImportPath}} {{.Export}}"}
	for _, name := range publicPackages {
		command = append(command, "./"+name)
	}
	result := lab.Execute(t, "", command...)
	if result.Status != 0 {
		t.Fatalf("compiling the public packages:\n%s", result.Stderr)
	}
	exports := map[string]string{}
	for line := range strings.Lines(result.Stdout) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	return importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
}

// A stubImporter gives a stub the other stubs, and today's version of any other package.
type stubImporter struct {
	stubs  map[string]*types.Package
	others types.Importer
}

func (s stubImporter) Import(path string) (*types.Package, error) {
	if stub := s.stubs[path]; stub != nil {
		return stub, nil
	}
	return s.others.Import(path)
}

func (s stubImporter) load(t *testing.T, name string) *types.Package {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, stubFile(name), nil, 0)
	lab.Must(t, err)
	checker := types.Config{Importer: s, IgnoreFuncBodies: true}
	stub, err := checker.Check(module+"/"+name, positions, []*ast.File{file}, nil)
	lab.Must(t, err)
	s.stubs[stub.Path()] = stub
	return stub
}

// compareJSONTags covers what apidiff leaves out: programs store and send the exported structs as JSON.
func compareJSONTags(t *testing.T, before, now *types.Package) {
	current := jsonNames(now)
	for field, name := range jsonNames(before) {
		if current[field] != name {
			t.Errorf("%s.%s was released with the JSON name %q, and now has %q", before.Name(), field, name, current[field])
		}
	}
}

// jsonNames maps Type.Field to the name in its tag.
func jsonNames(pkg *types.Package) map[string]string {
	names := map[string]string{}
	for _, typeName := range pkg.Scope().Names() {
		fields, isStruct := pkg.Scope().Lookup(typeName).Type().Underlying().(*types.Struct)
		if !isStruct {
			continue
		}
		for i := range fields.NumFields() {
			if tag, tagged := reflect.StructTag(fields.Tag(i)).Lookup("json"); tagged {
				names[typeName+"."+fields.Field(i).Name()], _, _ = strings.Cut(tag, ",")
			}
		}
	}
	return names
}
