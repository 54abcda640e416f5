package schema

import (
	"maps"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"
)

// This file rewrites what generators commonly write, where the library would refuse the document or a valid request.

func relax(spec *openapi3.T) {
	for _, item := range spec.Paths.Map() {
		item.Parameters = relaxParameters(item.Parameters)
		for _, operation := range item.Operations() {
			relaxOperation(operation)
		}
	}
}

func relaxOperation(operation *openapi3.Operation) {
	// No request is judged by these.
	operation.OperationID = ""
	operation.Callbacks = nil
	operation.Responses = openapi3.NewResponses(openapi3.WithName("default", openapi3.NewResponse().WithDescription("")))
	operation.Security = openapi3.NewSecurityRequirements()

	operation.Parameters = relaxParameters(operation.Parameters)
	if operation.RequestBody == nil {
		return
	}
	contents := operation.RequestBody.Value.Content
	for name, content := range contents {
		if content == nil {
			contents[name] = openapi3.NewMediaType()
		} else if content.Schema != nil {
			_ = content.Schema.WalkSubtree(relaxSchema) // which never fails
		}
	}
}

func relaxSchema(_ string, ref *openapi3.SchemaRef) error {
	schema := ref.Value
	schema.Required = slices.DeleteFunc(schema.Required, func(name string) bool {
		property := schema.Properties[name]
		return property != nil && property.Value.ReadOnly
	})
	// The library cannot tell such alternatives apart, and they often overlap.
	if schema.Discriminator != nil && len(schema.Discriminator.Mapping) == 0 && len(schema.AnyOf) == 0 {
		schema.AnyOf = schema.OneOf
		schema.OneOf = nil
	}
	return nil
}

func relaxParameters(parameters openapi3.Parameters) (relaxed openapi3.Parameters) {
	for _, ref := range parameters {
		switch p := ref.Value; {
		case p.Schema == nil:
			relaxed = append(relaxed, ref)
		case isSpreadObject(p):
			relaxed = append(relaxed, spread(p, parameters)...)
		case p.Schema.Value.IsEmpty() && p.Schema.Value.Type == nil: // which the library takes to allow only nothing
			p.Schema = openapi3.NewStringSchema().NewRef()
			p.AllowEmptyValue = p.In == openapi3.ParameterInQuery
			relaxed = append(relaxed, ref)
		default:
			relaxed = append(relaxed, ref)
		}
	}
	return relaxed
}

// isSpreadObject is true of one such as Spring's Pageable, whose properties are each a parameter of the query.
func isSpreadObject(p *openapi3.Parameter) bool {
	isForm := p.Style == "" || p.Style == openapi3.SerializationForm
	explodes := p.Explode == nil || *p.Explode
	return p.In == openapi3.ParameterInQuery && isForm && explodes && p.Schema.Value.Type.Is(openapi3.TypeObject)
}

func spread(object *openapi3.Parameter, others openapi3.Parameters) (parameters openapi3.Parameters) {
	schema := object.Schema.Value
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		if others.GetByInAndName(object.In, name) == nil {
			required := object.Required && slices.Contains(schema.Required, name)
			parameters = append(parameters, &openapi3.ParameterRef{Value: &openapi3.Parameter{Name: name, In: object.In, Required: required, Schema: schema.Properties[name]}})
		}
	}
	return parameters
}
