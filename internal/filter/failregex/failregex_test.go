package failregex_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/filter/failregex"
)

func TestPatternsReadAsPythonReadsThem(t *testing.T) {
	for _, c := range []struct{ pattern, line, want string }{
		{`^a{,2}b <HOST>\Z`, "aab 192.0.2.1", "192.0.2.1"},
		{`^[[:alpha:]] <ADDR>`, "a] 192.0.2.1", "192.0.2.1"},
		{`(?iu)^FAILED(?#why) \u0066rom <ADDR>:\d+`, "Failed from [2001:db8::1]:22", "2001:db8::1"},
		{`^(?:alpha|beta)+ <ADDR>: no`, "beta ::ffff:192.0.2.1: no", "192.0.2.1"},
		{`^<HOST> \[\] "`, `192.0.2.1 [25/Dec/2026:10:00:00 +0000] "GET`, "192.0.2.1"},
		{`^.*<HOST>$`, "from 203.0.113.9", "invalid IP"},
		{`^.*<ADDR>$`, "from 203.0.113.9", "invalid IP"},
		{`^.*:<ADDR>$`, "from 2001:db8:7::1", "invalid IP"},
		{`^<HOST>.* no`, "192.0.2.1.example.com no", "invalid IP"},
		{`^<HOST>.* no`, "192.0.2.1234 no", "invalid IP"},
	} {
		f := failregex.New()
		if err := f.Add("failregex", c.pattern); err != nil {
			t.Fatal(c.pattern, err)
		}
		if got := f.Match([]byte(c.line), failregex.Stamp{}).Addr.String(); got != c.want || !f.MayMatch([]byte(c.line)) {
			t.Errorf("%s finds %s in %q", c.pattern, got, c.line)
		}
	}
}

func TestWhatGoCannotRunIsNamedAndOtherErrorsAreMistakes(t *testing.T) {
	for pattern, unsupported := range map[string]bool{
		`(?!a)<HOST>`: true, `(?<=a)<HOST>`: true, `(a)\1<HOST>`: true, `(?P<a>a)(?P=a)<HOST>`: true, `a*+<HOST>`: true, `(?x)<HOST>`: true,
		`<HOST><SKIPLINES>`: true, `<F-MLFID>a</F-MLFID><HOST>`: true, `<SUBNET>`: true, `(<HOST>`: false, `no address`: false,
	} {
		if err := failregex.New().Add("failregex", pattern); err == nil || errors.As(err, new(failregex.Unsupported)) != unsupported {
			t.Errorf("%s: %v", pattern, err)
		}
	}
}

func TestDates(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for date, want := range map[string]string{
		"2026-12-31T23:30:00.5+01:00": "2026-12-31 22:30:00 true", "Dec 31 23:30:00": "2026-12-31 23:30:00 false", "23:30:00": "2026-12-31 23:30:00 false",
		"Thu Dec  3 01:02:03 2026": "2026-12-03 01:02:03 false", "1798759800": "2026-12-31 23:30:00 true", "Dec 31, 2026 12:30:00 AM": "2026-12-31 00:30:00 false",
	} {
		f := failregex.New()
		if err := f.Add("failregex", `^ no <ADDR>`); err != nil {
			t.Fatal(err)
		}
		stamp := f.Match([]byte(date+" no 192.0.2.1 since 2020-01-01 00:00:00"), failregex.Stamp{}).Stamp
		if got := fmt.Sprint(stamp.Time(time.UTC, now).UTC().Format(time.DateTime), " ", stamp.Zoned()); got != want {
			t.Errorf("%s: got %s", date, got)
		}
	}
}

func TestRisks(t *testing.T) {
	for pattern, want := range map[string]string{
		`^<HOST>.* 429 `: "status", `^<HOST> -.*"POST.*" (401|403)`: "status", `<HOST> \S+ failed`: "address", `^.* from <HOST> .*`: "address",
		`^<HOST> .* "POST .*signin\.php`: "Referer", `^<HOST> .*POST /login`: "Referer", `^<HOST>.*/(wp-login|xmlrpc)`: "Referer", `^<HOST> -.*"(GET|POST).*/\.env`: "Referer",
		`^<HOST> .* "POST [^"]*signin\.php`: "", `^<HOST> .* "POST /login HTTP/1`: "",
		`^<ADDR> \S+ \S+ \[[^\]]*\] "[^"]*" 429 `: "", `^\s*user .* from <HOST>$`: "", `^<HOST> - \S+ \[\] "GET [^"]*" 404 .+$`: "",
	} {
		f := failregex.New()
		if err := f.Add("failregex", pattern); err != nil {
			t.Fatal(err)
		}
		if got := f.Risk(); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s: %q", pattern, got)
		}
	}
}

func FuzzThePrefilterPassesAllThatAPatternMatches(f *testing.F) {
	f.Add(`^(?:alpha|beta)+ <ADDR>: no`, "", "beta 192.0.2.1: no")
	f.Add(`(?i)^<HOST> \[\] "GET (a|bc){,2}\Z`, `\[(%d/%b/%Y:%H:%M:%S %z)`, `192.0.2.1 [25/Dec/2026:10:00:00 +0000] "get bc`)
	f.Add(`^ab cd <F-USER>\S+</F-USER> <ADDR>`, "{^LN-BEG}Epoch", "1798759800 ab cd x ::1")
	f.Fuzz(func(t *testing.T, pattern, date, line string) {
		filter := failregex.New()
		if filter.Add("failregex", pattern) != nil || date != "" && filter.Add("datepattern", date) != nil {
			return
		}
		filter.Risk()
		m := filter.Match([]byte(line), failregex.Stamp{})
		m.Stamp.Time(time.UTC, time.Now())
		if m.WhyNot == "" && (!m.Addr.IsValid() || !filter.MayMatch([]byte(line))) {
			t.Fatalf("%q finds %s in %q, which the prefilter passes: %v", pattern, m.Addr, line, filter.MayMatch([]byte(line)))
		}
	})
}
