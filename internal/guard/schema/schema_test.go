package schema

import (
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/guard"
)

func loadText(text string) (*Document, error) {
	return Load("/api.yaml", func(path string) (string, error) {
		if path != "/api.yaml" {
			return "", os.ErrNotExist
		}
		return text, nil
	})
}

// taking is a document whose only operation, POST /a, takes the schema A.
func taking(version, schemas string) string {
	return "openapi: " + version + `
paths:
  /a:
    post:
      requestBody:
        content:
          application/json: {schema: {$ref: "#/components/schemas/A"}}
components:
  schemas: ` + schemas
}

func send(document *Document, folder, method, target, contentType, body string) (*guard.Request, *guard.Refusal) {
	r := &guard.Request{HTTP: httptest.NewRequest(method, "/", strings.NewReader(body)), Route: &guard.Route{}}
	r.HTTP.URL, _ = url.ParseRequestURI(target) // the callers have made sure
	r.HTTP.Header.Set("Content-Type", contentType)
	r.HTTP.Header.Set("Idempotency-Key", "1")
	settings := Settings{Document: document, Body: guard.BodyLimits{Text: DefaultBodyLimit, Folder: folder}}
	return r, settings.Check(r)
}

// A reload reads the document within the daemon, and each request then meets it.
func FuzzADocumentThatLoadsJudgesRequests(f *testing.F) {
	for _, version := range []string{"3.0.3", "3.1.0"} {
		f.Add(taking(version, `{A: {type: object, required: [a], properties: {a: {type: array, items: {$ref: "#/components/schemas/A"}}}}}`))
		f.Add(taking(version, `{A: {oneOf: [{type: string, pattern: "(?=a)"}, {not: {enum: [1]}}], discriminator: {propertyName: a}}}`))
		f.Add(taking(version, `{A: {allOf: [{$ref: "#/components/schemas/A"}]}}`))
		f.Add(taking(version, `{A: {anyOf: [{$ref: "#/components/schemas/B"}]}, B: {type: object, not: {$ref: "#/components/schemas/A"}}}`))
	}
	f.Fuzz(func(t *testing.T, text string) {
		document, err := loadText(text)
		if err != nil {
			return
		}
		for _, body := range []string{`{"a": [{"a": []}]}`, `"b"`, `{`} {
			if _, refused := send(document, "", http.MethodPost, "/a?a=1", "application/json", body); refused != nil && refused.Code != guard.SchemaInvalid {
				t.Errorf("%s gets %+v", body, refused)
			}
		}
	})
}

func FuzzARequestIsLeftWholeAndItsTextIsNotShown(f *testing.F) {
	f.Add(true, "/api/v1/orders", "application/json", `{"items": [{"sku": "<b>", "n": 1}], "<\u001b": 1}`)
	f.Add(false, "/api/v1/orders?limit=%3C&state[9]=a", "", "")
	f.Add(true, "/api/v1/login", "application/x-www-form-urlencoded", "password=%3C&remember=<")
	f.Add(true, "/api/v1/photos", "multipart/form-data; boundary=b", "--b\r\nContent-Disposition: form-data; name=\"year\"\r\n\r\n<\r\n--b--\r\n")
	f.Add(true, "/api/v1/pets", "application/json", `{"kind": "<"}`)
	document, err := Load("../../../test/testdata/openapi/shop.yaml", func(path string) (string, error) {
		text, err := os.ReadFile(path)
		return string(text), err
	})
	if err != nil {
		f.Fatal(err)
	}
	folder := f.TempDir()
	plain := regexp.MustCompile(`^[\w .,:;%'*$\[\]-]+$`)
	f.Fuzz(func(t *testing.T, posts bool, target, contentType, body string) {
		if _, err := url.ParseRequestURI(target); err != nil {
			return
		}
		method := http.MethodGet
		if posts {
			method = http.MethodPost
		}
		r, refused := send(document, folder, method, target, contentType, body)
		if refused != nil && (refused.Status != http.StatusBadRequest || !plain.MatchString(refused.Message)) {
			t.Errorf("it gets %+v", refused)
		}
		if passed, _ := io.ReadAll(r.HTTP.Body); string(passed) != body {
			t.Errorf("its body becomes %q", passed)
		}
	})
}

func mustLoad(t testing.TB, schemas string) *Document {
	t.Helper()
	document, err := loadText(taking("3.1.0", schemas))
	if err != nil {
		t.Fatal(err)
	}
	return document
}

func TestAValueThatMakesAPatternBacktrackDoesNotFit(t *testing.T) {
	document := mustLoad(t, `{A: {type: string, pattern: "^(?=a)((a+)+$|.*!)"}}`)
	for length, fits := range map[int]bool{3: true, 600: false} {
		if _, refused := send(document, "", http.MethodPost, "/a", "application/json", `"`+strings.Repeat("a", length)+`!"`); fits != (refused == nil) {
			t.Errorf("%d letters get %+v", length, refused)
		}
	}
}

func TestANumberMayBeAnyFloatButNotHuge(t *testing.T) {
	document := mustLoad(t, `{A: {type: number}}`)
	for number, fits := range map[string]bool{
		"-1.7976931348623157e+308": true, "5e-324": true, "1e4000": false, "1E-4000": false, "1e99999999999999999999": false,
		strings.Repeat("9", 10*maxNumberLength): false,
	} {
		if _, refused := send(document, "", http.MethodPost, "/a", "application/json", number); fits != (refused == nil) {
			t.Errorf("%.30s gets %+v", number, refused)
		}
	}
}

func FuzzCostlyJSONIsFoundAsADecoderWouldFindIt(f *testing.F) {
	for _, body := range []string{`[1e999999]`, `{"a": [-0.5, true]}`, `["\"1e999", "1e999"]`, `["\\", 1e999]`} {
		f.Add(body)
	}
	f.Add(strings.Repeat(`["]",`, maxLevels) + "{}" + strings.Repeat("]", maxLevels))
	f.Fuzz(func(t *testing.T, body string) {
		if !json.Valid([]byte(body)) {
			return
		}
		decoder := json.NewDecoder(strings.NewReader(body))
		decoder.UseNumber()
		isCostly, levels := false, 0
		for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
			switch token {
			case json.Delim('['), json.Delim('{'):
				levels++
			case json.Delim(']'), json.Delim('}'):
				levels--
			}
			number, _ := token.(json.Number)
			isCostly = isCostly || levels > maxLevels || isHuge([]byte(strings.TrimPrefix(string(number), "-")))
		}
		if reason := whyTooCostly([]byte(body), math.MaxInt64); isCostly != (reason != "") {
			t.Errorf("the reason is %q", reason)
		}
	})
}

func TestADeepBodyIsRefusedInFewWords(t *testing.T) {
	document := mustLoad(t, `{A: {type: array, items: {$ref: "#/components/schemas/A"}}}`)
	for levels, want := range map[int]string{
		maxLevels:      "body" + strings.Repeat(".0", maxDepth) + " has the wrong type.",
		10 * maxLevels: "body has more than 64 levels.",
	} {
		_, refused := send(document, "", http.MethodPost, "/a", "application/json", strings.Repeat("[", levels)+"1"+strings.Repeat("]", levels))
		if refused == nil || refused.Message != want {
			t.Errorf("%d levels get %+v", levels, refused)
		}
	}
}

func TestManyValuesDeepDownAreRefusedUnread(t *testing.T) {
	document := mustLoad(t, `{A: {type: array}}`)
	nested := func(levels int, values string) string {
		return strings.Repeat("[", levels) + values + strings.Repeat("]", levels)
	}
	const most = DefaultBodyLimit/maxLevels - maxLevels
	tooMany := nested(maxLevels, strings.Repeat("1,", 10*most)+"1")
	for name, c := range map[string]struct {
		body string
		fits bool
	}{
		"as many as may be":  {nested(maxLevels, strings.Repeat("1,", most)+"1"), true},
		"ten times as many":  {tooMany, false},
		"with text after it": {tooMany + strings.Repeat("]", 6000) + strings.Repeat(",", 6000), false},
		"one in each array":  {nested(1, strings.Repeat(nested(maxLevels-1, "1")+",", 5000)+"1"), false},
	} {
		if _, refused := send(document, "", http.MethodPost, "/a", "application/json", c.body); c.fits != (refused == nil) {
			t.Errorf("%s: %+v", name, refused)
		}
	}
}
