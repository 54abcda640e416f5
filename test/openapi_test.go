package test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

func order(body string) call { return post("/api/v1/orders", body, jsonType, "Idempotency-Key: 7") }

var describedCalls = map[string]call{
	"a list":                  get("/api/v1/orders?limit=5&state=open&utm_source=x"),
	"its head":                {http.MethodHead, "/api/v1/orders", "", nil},
	"a preflight":             {http.MethodOptions, "/api/v1/orders", "", []string{"Access-Control-Request-Method: POST"}},
	"an encoded path":         get("/api/v1/tags/caf%C3%A9%20noir"),
	"an order":                order(`{"id": 7, "due": null, "items": [{"sku": "K-100"}]}`),
	"JSON in capitals":        post("/api/v1/orders", `{"items": []}`, "Content-Type: Application/JSON; charset=UTF-8", "Idempotency-Key: 7"),
	"a form":                  post("/api/v1/login", "password=long-enough-1&csrf=x", formType),
	"a large upload":          upload("/api/v1/photos", "me.jpg", largePhoto, "year", "2026", "csrf", "x"),
	"a file by itself":        post("/api/v1/photos", largePhoto, "Content-Type: image/jpeg"),
	"a user, by 3.1":          post("/users", `{"kind": "person", "password": "long enough by far", "home": null}`, jsonType),
	"a parameter, by 3.1":     get("/users?age=3"),
	"no parameter, by 3.1":    get("/users"),
	"a page of users":         get("/users?sort=name,asc&sort=age&size=5&any=x"),
	"a pet":                   post("/api/v1/pets", "\uFEFF"+`{"kind": "Cat"}`, jsonType),
	"a list in an upload":     upload("/api/v1/photos", "me.jpg", "x", "albums", "1,2"),
	"a body without a schema": post("/api/v1/pets", "[]", "Content-Type: application/x+json"),
	"a route without a doc":   get("/about"),
}

// undescribedCalls go by the message that each gets.
var undescribedCalls = map[string]call{
	"path is not one that the API has.":                      get("/api/v1/admin"),
	"method is not one that the API has at this path.":       {http.MethodDelete, "/api/v1/orders", "", nil},
	"path.id has the wrong type.":                            get("/api/v1/orders/hunter2x"),
	"query.limit does not fit the schema's maximum.":         get("/api/v1/orders?limit=500"),
	"query.state is not one of the allowed values.":          get("/api/v1/orders?state=hunter2"),
	"query is malformed":                                     get("/api/v1/orders?limit=500;"),
	"header.Idempotency-Key is missing.":                     post("/api/v1/orders", `{"items": []}`, jsonType),
	"header.Content-Type is not one that the API takes here": post("/api/v1/orders", `{}`, "Content-Type: text/plain", "Idempotency-Key: 7"),
	"body is missing.":                                       order(""),
	"body is malformed.":                                     order(`{"items": [hunter2`),
	"body.items is missing.":                                 order(`{}`),
	"body.items.1.sku does not fit the schema's maxLength.":  order(`{"items": [{"sku": "K-1"}, {"sku": "hunter2"}]}`),
	"body.items.0.price is not a field that the API has.":    order(`{"items": [{"sku": "K-1", "price": 0}]}`),
	"body.items.0.* is not a field that the API has.":        order(`{"items": [{"sku": "K-1", "<b>hunter2": 0}]}`),
	"body.due does not fit the schema's format.":             order(`{"items": [], "due": "hunter2"}`),
	"body.password does not fit the schema's pattern.":       post("/api/v1/login", "password=hunter2", formType),
	"body.remember has the wrong type.":                      post("/api/v1/login", "password=long-enough-1&remember=hunter2", formType),
	"body.year has the wrong type.":                          upload("/api/v1/photos", "me.jpg", largePhoto, "year", "hunter2"),
	"body.albums.1 has the wrong type.":                      upload("/api/v1/photos", "me.jpg", "x", "albums", "1,x"),
	"query.size has the wrong type.":                         get("/users?size=x"),
	"body.photo is missing.":                                 upload("/api/v1/photos", "year", "2026"),
	"query.age does not fit the schema's exclusiveMinimum.":  get("/users?age=0"),
	"body.password is missing.":                              post("/users", `{}`, jsonType),
	"body.password does not fit the schema's pattern":        post("/users", `{"password": "hunter2"}`, jsonType),
	"body.home.zip has the wrong type.":                      post("/users", `{"password": "long enough by far", "home": {"zip": "hunter2"}}`, jsonType),
	"body.admin is not a field that the API has.":            post("/users", `{"password": "long enough by far", "admin": true}`, jsonType),
}

func TestRequestsAreValidatedAgainstOpenAPI(t *testing.T) {
	files := lab.Files{"limit.d/test.conf": "[route shop]\nmatch = /api/*\nopenapi_file = api/shop.yaml\n[route users]\nmatch = /users\nopenapi_file = api/users.json\n[route default]"}
	for _, name := range []string{"shop.yaml", "parts.yaml", "users.json"} {
		files["api/"+name] = "\uFEFF" + strings.ReplaceAll(lab.Read(t, "testdata/openapi/"+name), "\n", "\r\n")
	}
	h := inspectedSite(t, files)
	visitor := h.network.Client(bystanderAddr)
	for what, c := range describedCalls {
		c.passes(t, visitor, what)
	}
	for message, c := range undescribedCalls {
		c.gets(t, visitor, c.target, 400, `"message":"`+message)
		equal(t, "a value in the answer for "+message, strings.Contains(c.send(visitor).Body, "hunter2"), false)
	}
	order(`{"items": [{}]}`).gets(t, visitor, "an item", 400, `"code":"SCHEMA_INVALID","field":"body.items.0.sku"`)
	order(`{"note": "`+strings.Repeat("a", 1<<20)+`"}`).gets(t, visitor, "a large body", 413, "BODY_TOO_LARGE")

	h.Configure(lab.Files{"limit.d/z.conf": "[DEFAULT]\ndry_run = true"})
	h.Run("reload")
	for message, c := range undescribedCalls {
		c.passes(t, visitor, "in a dry run, "+message)
	}
	report := h.Run("waf", "--limit", "100")
	contains(t, report, "route shop, openapi, body.items.*.sku: does not fit the schema's maxLength\n  3 requests from 1 client: 2 refused, 1 would have been")
	equal(t, "a value in\n"+report, strings.Contains(h.Output()+strings.ReplaceAll(report, "/hunter2x", ""), "hunter2"), false)
	h.awaitLogsRead()
	equal(t, "bans", len(h.Bans("--observed")), 0)
}

func TestCheckFindsTheMistakesOfInspections(t *testing.T) {
	_, edge := newEdge(t)
	fetches := make(chan string, 10)
	edge.Serve(appAddr, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { fetches <- r.URL.Path }))
	const head = "openapi: 3.0.3\ninfo: {title: x, version: x}\n"
	const rules, document = "waf = block\nwaf_rules_file = f", "openapi_file = f"
	refTo := func(place string) string {
		return head + "paths: {/a: {get: {parameters: [{name: a, in: query, schema: {$ref: '" + place + "'}}]}}}"
	}
	for _, c := range []struct{ keys, file, want string }{
		{"waf = on", "", "waf: "},
		{"waf = block\nwaf_rules_file = none", "", "no such file"},
		{"waf_rules_file = f", "", "does not use these rules: add waf = detect"},
		{"max_inspected_body = 1g", "", "from 1k to 16m"},
		{rules, "# x\n\nSecRule ARGS \\\n \"@rx (\" \"id:1,deny\"", "f:3: failed to compile"},
		{rules, "SecRuleRemoveById 942100\nSecRuleUpdateTargetById 9421000 \"!ARGS:a\"", "f:2: "},
		{rules, "SecRule ARGS \"@rx a\" \"id:942100,deny\"", "ids below 100000"},
		{rules, "SecRule ARGS \"@rx a\" \\", `f:1: the last line ends in \`},
		{rules, "SecRuleEngine DetectionOnly", "set waf = detect or block"},
		{rules, "SecAuditLog /var/log/audit.log", `"SecAuditLog" is not taken here`},
		{rules, "SecRule FILES_TMPNAMES \"@inspectFile /bin/true\" \"id:1,deny\"", "would run a program"},
		{"openapi_file = http://" + appAddr + "/openapi.json", "", "fetches no document"},
		{document, refTo("http://" + appAddr + "/a.yaml#/A"), "edgeban fetches none"},
		{document, refTo("//" + appAddr + "/a.yaml#/A"), "edgeban fetches none"},
		{document, refTo("other.yaml#/A"), "other.yaml: no such file"},
		{document, refTo("#/components/schemas/Gone"), "Gone"},
		{document, "swagger: '2.0'\npaths: {/a: {get: {}}}", "Swagger 2"},
		{document, "", "no OpenAPI 3 document"},
		{document, "<html>", "openapi_file: "},
		{document, head + "servers:\n-\npaths: {/a: {get: {}}}", "a - or a key with nothing after it"},
		{document, head + `paths: {/a: {get: {parameters: [{name: a, in: query, schema: {type: string, pattern: '\p{Alfa}'}}]}}}`, "Alfa"},
		{document, head, "describes no paths"},
		{document, head + "paths: {/a: {get: {parameters: [{name: a, in: query, schema: {type: int}}]}}}", `"int"`},
		{document, head + "paths: {'/orders/{id}': {get: {parameters: [{name: id, in: path, required: true, schema: {type: string}}]}}}", "matches none of the document's paths, such as /orders/{id}"},
	} {
		files := proxying("[route api]\nmatch = /api/*\n" + c.keys)
		files["f"] = c.file
		result := edge.Install(files).Try("check")
		contains(t, result.Stdout+result.Stderr, c.want)
		isWarning := strings.Contains(c.want, "does not use") || strings.Contains(c.want, "matches none")
		equal(t, "whether check passes, with "+c.want, result.Status == 0, isWarning)
	}
	equal(t, "fetches", len(fetches), 0)
}
