// Package schema refuses the requests that an OpenAPI 3 document does not describe. It changes no request, and leaves credentials to others.
package schema

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/edgeban/edgeban/internal/guard"
)

// DefaultBodyLimit is also nginx's.
const DefaultBodyLimit = 1 << 20

// Settings are those of one route.
type Settings struct {
	Document *Document
	Body     guard.BodyLimits
}

// Clients may send back what they have read, with its readOnly fields.
var options = &openapi3filter.Options{
	ExcludeRequestBody: true, SkipSettingDefaults: true, ExcludeReadOnlyValidations: true,
	SchemaValidationOptions: []openapi3.SchemaValidationOption{
		openapi3.SetSchemaRegexCompiler(compilePattern), openapi3.SetSchemaErrorMessageCustomizer(shortMessage),
	},
}

// Check is the guard.
func (s *Settings) Check(r *guard.Request) *guard.Refusal {
	if guard.PreflightMethod(r.HTTP) != "" { // which documents leave out
		return nil
	}
	wrong, unread := s.validate(r)
	switch {
	case unread != nil:
		return r.Conclude([]guard.Finding{guard.BodyFinding(guard.OpenAPI, unread)}, unread, false)
	case wrong == nil:
		return nil
	}
	refused := guard.BadRequest(guard.SchemaInvalid, wrong.String())
	refused.Field = wrong.field(false)
	return r.Conclude([]guard.Finding{{By: guard.OpenAPI, Field: wrong.field(true), Message: wrong.reason}}, refused, false)
}

func (s *Settings) validate(r *guard.Request) (*fault, *guard.Refusal) {
	request := *r.HTTP
	request.Body = http.NoBody
	request.Header = request.Header.Clone()
	request.Header.Set("Host", request.Host)
	found, values, err := s.Document.router.FindRoute(&request)
	if errors.Is(err, routers.ErrMethodNotAllowed) && request.Method == http.MethodHead {
		request.Method = http.MethodGet
		found, values, err = s.Document.router.FindRoute(&request)
	}
	switch {
	case errors.Is(err, routers.ErrMethodNotAllowed):
		return &fault{place: "method", reason: "is not one that the API has at this path"}, nil
	case err != nil:
		return &fault{place: "path", reason: "is not one that the API has"}, nil
	}
	// The library would skip such a parameter, and the application would not.
	if _, err := url.ParseQuery(request.URL.RawQuery); err != nil {
		return &fault{place: "query", reason: "is malformed: encode ; as %3B, and % as %25"}, nil
	}
	for name, value := range values {
		values[name], _ = url.PathUnescape(value) // net/http has refused a malformed path
	}
	input := &openapi3filter.RequestValidationInput{Request: &request, PathParams: values, Route: found, Options: options}
	if err := openapi3filter.ValidateRequest(request.Context(), input); err != nil {
		return faultOf(err), nil
	}
	if found.Operation.RequestBody == nil {
		return nil, nil
	}
	return s.validateBody(r, input, found.Operation.RequestBody.Value)
}

const formType = "application/x-www-form-urlencoded"

// validateBody reads only JSON and forms, so that files and streams pass as they come.
func (s *Settings) validateBody(r *guard.Request, input *openapi3filter.RequestValidationInput, described *openapi3.RequestBody) (*fault, *guard.Refusal) {
	if !r.HasBody() {
		return faultOf(openapi3filter.ValidateRequestBody(r.HTTP.Context(), input, described)), nil
	}
	contentType := r.HTTP.Header.Get("Content-Type")
	mediaType, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	mediaType = strings.TrimSpace(mediaType)
	content := cmp.Or(described.Content[contentType], described.Content.Get(mediaType))
	var text []byte
	var unread *guard.Refusal
	switch {
	case content == nil || len(r.HTTP.Header["Content-Type"]) > 1:
		return &fault{place: "header", path: []string{"Content-Type"}, reason: "is not one that the API takes here"}, nil
	case r.IsUpload():
		text, unread = s.uploadAsForm(r)
		if unread == nil && hasJSONPart(content) {
			return nil, nil
		}
		mediaType = formType
	case mediaType == formType, mediaType == "application/json", strings.HasSuffix(mediaType, "+json"):
		text, unread = r.BodyUpTo(s.Body.Text)
	default:
		return nil, nil
	}
	if unread != nil {
		return nil, unread
	}
	if mediaType != formType {
		if reason := whyTooCostly(text, max(s.Body.Text, DefaultBodyLimit)); reason != "" {
			return &fault{place: "body", reason: reason}, nil
		}
	}
	if len(text) > largeBody {
		if !r.AwaitTurn() {
			return nil, guard.TimedOut()
		}
		defer r.EndTurn()
	}
	input.Request.Header = http.Header{"Content-Type": {mediaType}}
	input.Request.Body = io.NopCloser(bytes.NewReader(bytes.TrimPrefix(text, []byte("\uFEFF"))))
	asRead := &openapi3.RequestBody{Required: described.Required, Content: openapi3.Content{mediaType: content}}
	return faultOf(openapi3filter.ValidateRequestBody(r.HTTP.Context(), input, asRead)), nil
}

// hasJSONPart is true of an upload that no plain form can stand for.
func hasJSONPart(content *openapi3.MediaType) bool {
	for _, encoding := range content.Encoding {
		if encoding != nil && strings.Contains(encoding.ContentType, "json") {
			return true
		}
	}
	return false
}

// uploadAsForm has each file's name stand for it.
func (s *Settings) uploadAsForm(r *guard.Request) ([]byte, *guard.Refusal) {
	parts, unread := r.Upload(s.Body)
	form := url.Values{}
	for _, p := range parts {
		form.Add(p.Name, cmp.Or(p.FileName, string(p.Text)))
	}
	return []byte(form.Encode()), unread
}
