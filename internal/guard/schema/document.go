package schema

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/gorillamux"
)

// A Document describes an API. It is safe for concurrent use.
type Document struct {
	router routers.Router
	// Paths are those of its operations, with the paths of its servers before them.
	Paths []string
}

// Load reads an OpenAPI 3 document in JSON or YAML. It gets that, and each file that a $ref names, from read.
func Load(path string, read func(path string) (string, error)) (_ *Document, err error) {
	// An empty entry becomes a nil pointer, almost anywhere. A reload must not end the daemon.
	defer func() {
		if recover() != nil {
			err = errors.New("the document cannot be read: look for a - or a key with nothing after it")
		}
	}()
	loader := openapi3.NewLoader()
	loader.IsExternalRefsAllowed = true
	loader.ReadFromURIFunc = func(_ *openapi3.Loader, place *url.URL) ([]byte, error) {
		if place.Host != "" || place.Scheme != "" && place.Scheme != "file" {
			return nil, fmt.Errorf("a $ref names %s, and edgeban fetches none: save it beside this file, and name that", place.Host+place.Path)
		}
		text, err := read(place.Path)
		return []byte(text), err
	}
	spec, err := loader.LoadFromFile(path)
	switch {
	case err != nil:
		return nil, err
	case spec.Extensions["swagger"] != nil:
		return nil, errors.New("this is Swagger 2: convert it to OpenAPI 3")
	case !strings.HasPrefix(spec.OpenAPI, "3."):
		return nil, errors.New("this is no OpenAPI 3 document: it lacks a line such as openapi: 3.0.3")
	case spec.Paths.Len() == 0:
		return nil, errors.New("it describes no paths, so every request would be refused")
	}
	relax(spec)
	if err := checkPaths(spec); err != nil {
		return nil, err
	}
	return route(spec)
}

// checkPaths minds only what requests are judged by.
func checkPaths(spec *openapi3.T) error {
	options := []openapi3.ValidationOption{
		openapi3.DisableExamplesValidation(), openapi3.DisableSchemaDefaultsValidation(), openapi3.SetRegexCompiler(compilePattern),
		openapi3.AllowExtraSiblingFields("description", "summary", "title", "default", "example", "nullable", "deprecated", "readOnly", "writeOnly"),
	}
	if spec.IsOpenAPI31OrLater() {
		options = append(options, openapi3.IsOpenAPI31OrLater())
	}
	return spec.Paths.Validate(context.Background(), options...)
}

// route leaves the hosts of servers out, since the route has chosen the host.
func route(spec *openapi3.T) (_ *Document, err error) {
	d := &Document{}
	for path, item := range spec.Paths.Map() {
		servers := item.Servers
		if len(servers) == 0 {
			servers = spec.Servers
		}
		item.Servers = nil
		for _, base := range basePaths(servers) {
			item.Servers = append(item.Servers, &openapi3.Server{URL: base})
			d.Paths = append(d.Paths, base+path)
		}
	}
	slices.Sort(d.Paths)
	spec.Servers = nil
	d.router, err = gorillamux.NewRouter(spec)
	return d, err
}

func basePaths(servers openapi3.Servers) []string {
	bases := map[string]bool{}
	for _, server := range servers {
		address := server.URL
		for name, variable := range server.Variables {
			address = strings.ReplaceAll(address, "{"+name+"}", variable.Default)
		}
		if _, afterScheme, hasHost := strings.Cut(address, "//"); hasHost {
			_, address, _ = strings.Cut(afterScheme, "/")
		}
		bases[strings.TrimSuffix("/"+strings.Trim(address, "./"), "/")] = true
	}
	if len(bases) == 0 {
		return []string{""}
	}
	return slices.Sorted(maps.Keys(bases))
}
