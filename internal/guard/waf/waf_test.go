package waf

import (
	"io"
	"net/http"
	"net/http/httptest"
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
