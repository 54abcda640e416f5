package nginxlog_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

const (
	stamp    = "02/Jan/2026:15:04:05 +0100"
	combined = `203.0.113.9 - - [` + stamp + `] "POST /a%20b?c HTTP/1.1" 429 5 "-" "say \x22hi\x22"`
)

func compile(t testing.TB, source string) *nginxlog.Format {
	t.Helper()
	format, err := nginxlog.Compile(source)
	if err != nil {
		t.Fatal(err)
	}
	return format
}

func TestFormats(t *testing.T) {
	for _, c := range [][2]string{
		{"", combined}, {"", "a.example:443 " + combined}, {"", combined + ` "x" rt=0.1`}, {"Main", combined + ` "192.0.2.1, 192.0.2.2"`},
		{"ingress-nginx", combined + ` 77 0.004 [default-app-80] [] 10.0.0.1:80, 10.0.0.2:80 0, 5 0.001, 0.002 502, 200 4f3a`},
		{"nginx-proxy-manager", `[` + stamp + `] - 502, 200 429 - POST https a.example "/a%20b?c" [Client 203.0.113.9] [Length 5] [Gzip -] [Sent-to app] "say \x22hi\x22" "-"`},
		{"nginx-proxy-manager # both of its formats", `[` + stamp + `] 429 - POST https a.example "/a%20b?c" [Client 203.0.113.9] [Length 0] [Gzip -] "say \x22hi\x22" "-"`},
		{`'$remote_addr [$time_local] $status $request_method "$uri" "$request" "$http_user_agent"'`, // after an error_page
			`203.0.113.9 [` + stamp + `] 429 GET "/429.html" "POST /a%20b?c HTTP/1.1" "say \x22hi\x22"`},
		{"log_format j escape=json '{\"status\":\"$http_user_agent\",' # why\n  '\"a\":${status},\"r\":\"$request\",\"t\":$msec,\"c\":\"$remote_addr\"}';",
			`{"status":"say \"hi\"","a":429,"r":"POST /a%20b?c HTTP/1.1","t":1767362645.000,"c":"203.0.113.9"}`},
		{`$time_iso8601\t$remote_addr\t$request\t$status\t$http_user_agent`, "2026-01-02T14:04:05+00:00\t203.0.113.9\tPOST /a%20b?c HTTP/1.1\t429\tsay \\x22hi\\x22"},
	} {
		var line nginxlog.Line
		if err := compile(t, c[0]).Parse([]byte(c[1]), &line); err != nil {
			t.Errorf("%q: %v", c, err)
			continue
		}
		got := fmt.Sprintln(line.Addr(), line.Status, line.Time.Unix(), string(line.Method()), string(line.Path()), string(line.Variable("http_user_agent")))
		if want := "203.0.113.9 429 1767362645 POST /a b say \"hi\"\n"; got != want {
			t.Errorf("%q: got %s", c, got)
		}
	}
}

func TestALineThatTwoFormatsOfOneFileReadDifferentlyIsAmbiguous(t *testing.T) {
	formats := []*nginxlog.Format{compile(t, `$remote_addr $status $http_user_agent`), compile(t, `$http_host $status $remote_addr`)}
	var line nginxlog.Line
	for raw, want := range map[string]error{"192.0.2.66 429 203.0.113.9": nginxlog.ErrAmbiguous, "203.0.113.9 429 curl/8": nil, "shop.example 429 203.0.113.9": nil} {
		if err := nginxlog.ParseAccess(formats, []byte(raw), &line); !errors.Is(err, want) || err == nil && line.Addr().String() != "203.0.113.9" {
			t.Errorf("%s: got %v, %s", raw, err, line.Addr())
		}
	}
}

func TestFormatsThatCannotBeTrustedAreRefused(t *testing.T) {
	for source, want := range map[string]string{
		"mian": "no preset", "escape=none '$remote_addr'": "false lines", "$http_x_forwarded_for $status": "no $remote_addr", "'$remote_addr": "not closed",
	} {
		if _, err := nginxlog.Compile(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", source, err, want)
		}
	}
}

// framedFormats says of each format whether its lines stay readable whatever a client sends.
var framedFormats = []struct {
	source, text string
	readable     bool
}{
	{"default", `$remote_addr - $remote_user [$time_local] "$request" $status 5 "$http_referer" "$http_user_agent"`, true},
	{"", `[$time_local] "$http_user_agent" $remote_user $remote_addr $status`, true},
	{"", `escape=json {"u":"$http_user_agent","ip":"$remote_addr","r":"$request","s":$status}`, true},
	{"", `$http_host $remote_addr $request $status $http_user_agent`, false},
}

// asLogged escapes client text as nginx does.
func asLogged(text string, json bool) string {
	var logged strings.Builder
	for _, b := range []byte(text) {
		switch {
		case json && (b == '"' || b == '\\'):
			logged.Write([]byte{'\\', b})
		case json && b < ' ':
			fmt.Fprintf(&logged, `\u%04X`, b)
		case !json && (b == '"' || b == '\\' || b < ' ' || b > '~'):
			fmt.Fprintf(&logged, `\x%02X`, b)
		default:
			logged.WriteByte(b)
		}
	}
	return logged.String()
}

func checkFraming(t *testing.T, formats []*nginxlog.Format, clientText func() string) {
	t.Helper()
	for i, f := range framedFormats {
		text, json := strings.CutPrefix(f.text, "escape=json ")
		raw := os.Expand(text, func(name string) string {
			if value, fixed := map[string]string{"remote_addr": "203.0.113.9", "status": "200", "time_local": stamp}[name]; fixed {
				return value
			}
			return asLogged(clientText(), json)
		})
		var line nginxlog.Line
		if err := formats[i].Parse([]byte(raw), &line); err != nil && f.readable || err == nil && (line.Addr().String() != "203.0.113.9" || line.Status != 200) {
			t.Fatalf("%s\nis read as %s and %d (%v)", raw, line.Addr(), line.Status, err)
		}
	}
}

func compileFramed(t testing.TB) (formats []*nginxlog.Format) {
	for _, f := range framedFormats {
		if f.source == "" {
			f.source = f.text
		}
		formats = append(formats, compile(t, f.source))
	}
	return formats
}

func TestClientTextCannotMoveAField(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	formats := compileFramed(t)
	pieces := []string{" ", " ", `"`, `\`, "[", "]", " - ", " 429 ", "192.0.2.66", "[" + stamp + "]", `","ip":"`, `"s":429}`, "\n", "\xff", combined}
	for range 5000 {
		checkFraming(t, formats, func() (text string) {
			for range random.IntN(6) {
				text += pieces[random.IntN(len(pieces))]
			}
			return text
		})
	}
}

func FuzzClientTextCannotMoveAField(f *testing.F) {
	formats := compileFramed(f)
	f.Add(`a [`+stamp+`] "GET /" 429`, `x 192.0.2.66 - `, `\","ip":"192.0.2.66`)
	f.Fuzz(func(t *testing.T, a, b, c string) {
		checkFraming(t, formats, func() string { a, b, c = b, c, a; return a })
	})
}

func TestAnErrorLineNamesItsFirstClient(t *testing.T) {
	var line nginxlog.Line
	raw := `2026/01/02 15:04:05 [error] 7#7: *1 limiting requests, excess: 5.0 by zone "login", client: 203.0.113.9, server: a, ` +
		`request: "GET /x HTTP/1.1", host: "a.example", referrer: "x, client: 192.0.2.66, server: a"`
	if err := nginxlog.ParseError([]byte(raw), &line); err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprintf("%s %s %s %s", line.Addr(), line.Variable("zone"), line.Variable("host"), line.Path()); got != "203.0.113.9 login a.example /x" {
		t.Fatal(got)
	}
}

// A client's line break begins a line of its own, which is the witness's business. All other text must stay in its place.
func FuzzClientTextCannotMoveTheClientOfAnErrorLine(f *testing.F) {
	f.Add(`/a, client: 192.0.2.66, server: a`, `b", client: 192.0.2.66`, `: *2 x`)
	f.Fuzz(func(t *testing.T, target, host, referer string) {
		raw, _ := nginxlog.CutLine(fmt.Appendf(nil, `2026/01/02 15:04:05 [error] 7#7: *1 limiting requests, excess: 5.0 by zone "login", client: 203.0.113.9, server: a, `+
			`request: "GET %s HTTP/1.1", host: "%s", referrer: "%s"`, target, host, referer))
		var line nginxlog.Line
		if err := nginxlog.ParseError(raw, &line); err != nil || line.Addr().String() != "203.0.113.9" || string(line.Variable("zone")) != "login" || line.Time.Year() != 2026 {
			t.Fatalf("%s\nis read as %s (%v)", raw, line.Addr(), err)
		}
		line.Path()
		if nginxlog.ParseError([]byte(target), &line) == nil && !nginxlog.HoldsErrorLine([]byte(target)) && !strings.ContainsAny(target, "\r\n") {
			t.Fatalf("%q is an error line that does not give its log away", target)
		}
	})
}

// Whatever the format, a line is read rightly or not at all.
func FuzzAnyFormatIsReadRightlyOrNotAtAll(f *testing.F) {
	f.Add([]byte{0, 8, 3, 8, 1, 8, 4}, " 429 192.0.2.66 ", `"`, false)
	f.Add([]byte{9, 3, 9, 10, 0, 11, 1, 8, 2, 12, 4, 13}, `","`, "] 429", true)
	pieces := []string{"${remote_addr}", "${status}", "${time_local}", "${http_user_agent}", "${request}", "${request_time}", "${remote_user}", "${upstream_status}", " ", `"`, ",", ":", "[", "]", "-", "|"}
	fixed := map[string]string{"remote_addr": "203.0.113.9", "status": "200", "time_local": stamp, "request_time": "0.001", "upstream_status": "502, 200"}
	f.Fuzz(func(t *testing.T, choices []byte, a, b string, json bool) {
		text, afterVariable := "", false
		for _, choice := range choices[:min(len(choices), 24)] {
			piece := pieces[int(choice)%len(pieces)]
			if isVariable := piece[0] == '$'; !isVariable || !afterVariable { // nobody could part two that touch
				text += piece
				afterVariable = isVariable
			}
		}
		escape := ""
		if json {
			escape = "escape=json "
		}
		format, err := nginxlog.Compile(escape + "'" + text + "'")
		if err != nil {
			return
		}
		raw := os.Expand(text, func(name string) string { a, b = b, a; return cmp.Or(fixed[name], asLogged(a, json)) })
		var line nginxlog.Line
		if format.Parse([]byte(raw), &line) == nil && (line.Addr().String() != "203.0.113.9" || strings.Contains(text, "${status}") && line.Status != 200) {
			t.Fatalf("%s\nin the format %s is read as %s and %d", raw, text, line.Addr(), line.Status)
		}
	})
}
