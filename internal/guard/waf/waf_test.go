package waf

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/ini"
)

// FuzzRulesFile wants no panic, since a reload compiles the file within the daemon.
func FuzzRulesFile(f *testing.F) {
	for _, text := range []string{
		"SecRule", "SecRule ARGS", "SecAction \"\"", "SecRuleRemoveById", "SecRuleRemoveById 9-", "SecRuleUpdateTargetById 942100", "\\\n\\\n ",
		"SecRuleUpdateActionById 942100 \"\"", "SecRule ARGS \"@rx a\" \"id:1,chain\"", "SecRule ARGS:/ \"\" \"id:1,setvar:,ctl:\"", "SecRuleUpdateTargetByTag a !",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if rules, err := Compile([]File{{Path: t.TempDir() + "/waf.conf", Lines: ini.SplitLines(text)}}); (rules == nil) == (err == nil) {
			t.Errorf("got %v and %v", rules, err)
		}
	})
}

func FuzzDetectLeavesTheBodyWhole(f *testing.F) {
	const form = "multipart/form-data; boundary=b"
	file := "--b\r\nContent-Disposition: form-data; name=\"a\"; filename=\"a.txt\"\r\n\r\n" + strings.Repeat("x", 9000)
	f.Add(form, file+"\r\n--b--\r\nrest")
	f.Add(form, file)
	f.Add(form, strings.Repeat("--b\r\n\r\n\r\n", 900))
	f.Add("application/json", `{"a": [1, "<script>"]}`+strings.Repeat(" ", 2000))
	f.Add("text/plain", "[")
	rules, err := Compile(nil)
	if err != nil {
		f.Fatal(err)
	}
	settings := Settings{Mode: Detect, Rules: rules, Body: guard.BodyLimits{Text: 1 << 10, Folder: f.TempDir()}}
	f.Fuzz(func(t *testing.T, contentType, body string) {
		// Its length is unknown, as that of a chunked one.
		r := &guard.Request{HTTP: httptest.NewRequest(http.MethodPost, "/", io.MultiReader(strings.NewReader(body))), Route: &guard.Route{}}
		r.HTTP.Header.Set("Content-Type", contentType)
		refused := settings.Check(r)
		if passed, err := io.ReadAll(r.HTTP.Body); refused != nil || err != nil || string(passed) != body {
			t.Errorf("got %v, %v and %d of %d bytes", refused, err, len(passed), len(body))
		}
	})
}

func TestAFileThatWouldHarmTheDaemonIsRefused(t *testing.T) {
	for directive, want := range map[string]string{
		`SecRule ARGS "@rx ` + strings.Repeat("a", 10*maxDirective) + `" "id:1"`: "longer than 60 KiB",
		`SecRule ARGS "@pmFromFile /dev/zero" "id:1"`:                            "larger than 16 MiB",
		`SecAction "id:1,pass, SetEnv :PATH=%{ARGS.a}"`:                          "environment",
	} {
		if _, err := Compile([]File{{Path: "/waf.conf", Lines: []string{directive}}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: got %v, want %q", directive, err, want)
		}
	}
}

func TestRequestsOfTenTimesTheLimitsAreRefusedWithFewFindings(t *testing.T) {
	const form, maxFields = "application/x-www-form-urlencoded", 1000
	rules, err := Compile(nil)
	if err != nil {
		t.Fatal(err)
	}
	settings := Settings{Mode: Block, Rules: rules, Body: guard.BodyLimits{Text: DefaultBodyLimit}}
	fields := func(n int, value string) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, "f%d=%s&", i, value)
		}
		return text.String()
	}
	for name, c := range map[string]struct {
		query, contentType, body string
		want                     guard.Code
	}{
		"fields in the query": {fields(10*maxFields, "1"), form, "", guard.WAFBlocked},
		"fields in a form":    {"", form, fields(10*maxFields, "1"), guard.WAFBlocked},
		"fields in JSON":      {"", "application/json", "[" + strings.Repeat("1,", 10*maxFields) + "1]", guard.WAFBlocked},
		"levels in JSON":      {"", "application/json", strings.Repeat("[", 50_000) + strings.Repeat("]", 50_000), guard.WAFBlocked},
		"attacks":             {"", form, fields(10*maxFindings, "%3Cscript%3E"), guard.WAFBlocked},
		"bytes":               {"", form, strings.Repeat("a", 10*DefaultBodyLimit), guard.BodyTooLarge},
	} {
		r := &guard.Request{HTTP: httptest.NewRequest(http.MethodPost, "/?"+c.query, strings.NewReader(c.body)), Route: &guard.Route{}}
		r.HTTP.Header.Set("Content-Type", c.contentType)
		r.HTTP.Header.Set("Content-Length", strconv.Itoa(len(c.body)))
		if refused := settings.Check(r); refused == nil || refused.Code != c.want || len(r.Findings) > maxFindings {
			t.Errorf("%s: got %+v, with %d findings", name, refused, len(r.Findings))
		}
	}
}
