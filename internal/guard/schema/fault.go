package schema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/edgeban/edgeban/internal/guard"
)

// A fault is in our own words, since the library's quote the value.
type fault struct {
	// place is body, query, header, cookie, path or method, and path leads to a field within it.
	place  string
	path   []string
	reason string
}

// maxDepth bounds the path that is shown.
const maxDepth = 12

// field is such as body.items.0.sku. With anyIndex, that is body.items.*.sku.
func (f *fault) field(anyIndex bool) string {
	field := f.place
	for _, name := range f.path[:min(len(f.path), maxDepth)] {
		if !guard.IsPlainName(name) || anyIndex && strings.Trim(name, "0123456789") == "" {
			name = "*"
		}
		field += "." + name
	}
	return field
}

func (f *fault) String() string { return fmt.Sprintf("%s %s.", f.field(false), f.reason) }

// faultOf returns nil also for a form whose schema the library cannot judge, which is not the client's fault.
func faultOf(err error) *fault {
	failed, isOfRequest := errors.AsType[*openapi3filter.RequestError](err)
	if !isOfRequest || failed.Err != nil && strings.HasPrefix(failed.Err.Error(), "unsupported schema") {
		return nil
	}
	f := &fault{place: "body", reason: "is malformed"}
	if p := failed.Parameter; p != nil {
		f.place = p.In
		f.path = []string{p.Name}
		f.reason = "has the wrong type"
	}
	if misfit, found := errors.AsType[*openapi3.SchemaError](failed.Err); found {
		f.explain(misfit)
	} else if unparsed, found := errors.AsType[*openapi3filter.ParseError](failed.Err); found && len(unparsed.Path()) > 0 {
		for _, name := range slices.Backward(unparsed.Path()) {
			f.path = append(f.path, fmt.Sprint(name))
		}
		f.reason = "has the wrong type"
	} else if errors.Is(err, openapi3filter.ErrInvalidRequired) {
		f.reason = "is missing"
	} else if errors.Is(err, openapi3filter.ErrInvalidEmptyValue) {
		f.reason = "is empty"
	}
	return f
}

// explain takes the errors of both validators. The second is for OpenAPI 3.1.
func (f *fault) explain(misfit *openapi3.SchemaError) {
	if cause, found := errors.AsType[*jsonschema.ValidationError](misfit); found {
		f.explainCause(deepest(cause))
		return
	}
	if inner, found := errors.AsType[*openapi3.SchemaError](misfit.Origin); found && misfit.SchemaField == "allOf" {
		f.explain(inner)
		return
	}
	f.path = append(f.path, misfit.JSONPointer()...)
	f.reason = reasonFor(misfit.SchemaField)
	var unknown string
	if _, err := fmt.Sscanf(misfit.Reason, "property %q is unsupported", &unknown); err == nil {
		f.path = append(f.path, unknown)
	}
}

// deepest takes, of the alternatives that failed, the one that the value has come closest to.
func deepest(err *jsonschema.ValidationError) *jsonschema.ValidationError {
	var found *jsonschema.ValidationError
	for _, cause := range err.Causes {
		if leaf := deepest(cause); found == nil || len(leaf.InstanceLocation) > len(found.InstanceLocation) {
			found = leaf
		}
	}
	return cmp.Or(found, err)
}

func (f *fault) explainCause(cause *jsonschema.ValidationError) {
	f.path = append(f.path, cause.InstanceLocation...)
	switch k := cause.ErrorKind.(type) {
	case *kind.Required:
		f.path = append(f.path, k.Missing[0])
	case *kind.AdditionalProperties:
		f.path = append(f.path, k.Properties[0])
	}
	keyword := ""
	if keywords := cause.ErrorKind.KeywordPath(); len(keywords) > 0 {
		keyword = keywords[0]
	}
	f.reason = reasonFor(keyword)
}

func reasonFor(keyword string) string {
	switch keyword {
	case "required":
		return "is missing"
	case "type", "nullable":
		return "has the wrong type"
	case "properties", "additionalProperties":
		return "is not a field that the API has"
	case "enum", "const":
		return "is not one of the allowed values"
	case "":
		return "does not fit the schema"
	}
	return "does not fit the schema's " + keyword
}
