package parse_test

import (
	"fmt"
	"testing"

	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

const (
	accessLine = `203.0.113.9 - - [02/Jan/2026:15:04:05 +0000] "GET / HTTP/1.1" 429 1 "-" "-"` + "\n"
	errorLine  = `2026/01/02 15:04:05 [error] 1#1: *1 limiting requests, client: 203.0.113.9, server: _` + "\n"
	textLine   = "Jan  2 15:04:05 app: login failed\n"
)

func TestNoLineChangesTheKindOfItsLog(t *testing.T) {
	for _, c := range []struct {
		name      string
		declared  parse.Kind
		mayBeText bool
		batches   []string
		want      string
	}{
		{name: "an access log", batches: []string{accessLine + textLine, errorLine}, want: "access: [access text text]"},
		{name: "an access line planted in an error log", batches: []string{accessLine + errorLine}, want: "error: [text error]"},
		{name: "an error line planted in an application's log", mayBeText: true, batches: []string{textLine, errorLine}, want: "text: [text text]"},
		{name: "an error log that begins with a stack trace", batches: []string{textLine, errorLine}, want: "error: [text error]"},
		{name: "declared as text", declared: parse.Text, batches: []string{errorLine + accessLine}, want: "text: [text text]"},
		{name: "declared as an access log", declared: parse.Access, batches: []string{errorLine + accessLine}, want: "access: [text access]"},
	} {
		var parser parse.Parser
		parser.Configure(c.declared, []*nginxlog.Format{nginxlog.Default}, c.mayBeText)
		var kinds []parse.Kind
		for _, batch := range c.batches {
			parser.DecideKind(nil, []byte(batch))
			for raw := range nginxlog.Lines([]byte(batch)) {
				var event parse.Event
				if err := parser.Parse(raw, &event); (err == nil) != (event.Nginx != nil) {
					t.Errorf("%s: the error is %v, and the fields are %v", c.name, err, event.Nginx)
				}
				kinds = append(kinds, event.Kind)
			}
		}
		if got := fmt.Sprintf("%s: %v", parser.Kind(), kinds); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
