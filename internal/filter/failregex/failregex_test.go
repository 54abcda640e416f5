package failregex_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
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
		{`^(?!admin )\S+ <ADDR>`, "\xff\xe2\x82é 192.0.2.1", "192.0.2.1"},
		{`^(?!admin )\S+ <ADDR>`, "admin 192.0.2.1", "invalid IP"},
		{`^\w+(?<!admin) <ADDR>`, "root 192.0.2.1", "192.0.2.1"},
		{`^(?P<first>ab)(cd) \2 (?P=first) <ADDR>`, "abcd cd ab 192.0.2.1", "192.0.2.1"},
		{`^(?P<quote>')?user(?(quote)' at| from) <ADDR>`, "user from 192.0.2.1", "192.0.2.1"},
		{`^(?P<quote>')?user(?(quote)' at| from) <ADDR>`, "'user from 192.0.2.1", "invalid IP"},
		{`^(?:one <HOST>|(?=two)two <HOST>)$`, "two 2001:db8::1", "2001:db8::1"},
		{`^(?>ab|a)c++d{1,2}+ <ADDR>`, "abccd 192.0.2.1", "192.0.2.1"},
		{`(?x) ^no \  good \  <ADDR>`, "no good 192.0.2.1", "192.0.2.1"},
		{`^\w{1,2000} <ADDR>`, "ab 192.0.2.1", "192.0.2.1"},
		{`^<SUBNET>$`, "192.0.2.77/24", "192.0.2.0"},
		{`^<SUBNET>$`, "192.0.2.77/33", "invalid IP"},
	} {
		f := failregex.New()
		if err := f.Add("failregex", c.pattern); err != nil {
			t.Fatal(c.pattern, err)
		}
		if got := f.NewReader().Match([]byte(c.line), failregex.Stamp{}).Addr.String(); got != c.want || got != "invalid IP" && !f.MayMatch([]byte(c.line)) {
			t.Errorf("%s finds %s in %q", c.pattern, got, c.line)
		}
	}
}

func TestWhatCannotRunIsNamedAndOtherErrorsAreMistakes(t *testing.T) {
	for pattern, unsupported := range map[string]bool{
		`<HOST><SKIPLINES>`: true, `<F-ID>a</F-ID><HOST>`: true, `(<HOST>`: false, `(?!a<HOST>`: false, `(?P=none)<HOST>`: false, `no address`: false,
	} {
		if err := failregex.New().Add("failregex", pattern); err == nil || errors.As(err, new(failregex.Unsupported)) != unsupported {
			t.Errorf("%s: %v", pattern, err)
		}
	}
}

// filterOf takes keys and their patterns in turn.
func filterOf(t *testing.T, settings ...string) *failregex.Filter {
	t.Helper()
	f := failregex.New()
	for pair := range slices.Chunk(settings, 2) {
		if err := f.Add(pair[0], pair[1]); err != nil {
			t.Fatal(err)
		}
	}
	return f
}

// strikesOf lists the addresses that the lines of a text strike.
func strikesOf(r *failregex.Reader, text string) string {
	var struck []string
	for line := range strings.SplitSeq(text, "\n") {
		if m := r.MatchUndated([]byte(line)); m.WhyNot == "" {
			struck = append(struck, m.Addr.String())
		}
	}
	return strings.Join(struck, " ")
}

func TestOnlyWhatGoCannotRunIsSlow(t *testing.T) {
	if filterOf(t, "failregex", `^(?i:a)[(?=]\(?=\++ <ADDR>`).Slow() || !filterOf(t, "failregex", `^<ADDR>`, "ignoreregex", `a(?!b)`).Slow() {
		t.Error("the wrong engine was chosen")
	}
}

func TestBacktrackingFindsTheAddressBehindAnyBytes(t *testing.T) {
	filter := filterOf(t, "failregex", `^user (?!root)\S+ from <ADDR>$`)
	for _, user := range []string{"ann", "zoë€", "\xff\xe2\x82", "€\xff😀"} {
		if m := filter.NewReader().MatchUndated([]byte("user " + user + " from 192.0.2.10")); m.Addr.String() != "192.0.2.10" {
			t.Errorf("%q gives %+v", user, m)
		}
	}
}

func TestALineThatBacktracksWithoutEndIsGivenUp(t *testing.T) {
	r := filterOf(t, "failregex", `^<ADDR> (?!x)(\w+\s?)+$`).NewReader()
	if m := r.MatchUndated([]byte("192.0.2.1 " + strings.Repeat("a", 100) + "!")); !m.OutOfTime || m.Addr.IsValid() {
		t.Errorf("%+v", m)
	}
}

func TestAConnectionJoinsItsLinesForAWhile(t *testing.T) {
	f := filterOf(t, "prefregex", `^<F-MLFID>\d+</F-MLFID> <F-CONTENT>.+</F-CONTENT>$`, "failregex", `^<F-NOFAIL>from</F-NOFAIL> <ADDR>`, "failregex", `^bad$`,
		"failregex", `^<F-NOFAIL>key</F-NOFAIL> <F-USER>\w+</F-USER>`, "failregex", `^<F-MLFFORGET><F-MLFGAINED>in</F-MLFGAINED></F-MLFFORGET> <ADDR>`)
	for text, want := range map[string]string{
		"1 from 192.0.2.1\n2 from 192.0.2.2\n1 bad\n3 bad": "192.0.2.1",
		"1 bad\n1 from 192.0.2.1":                          "192.0.2.1",
		"1 bad\n1 in 192.0.2.1\n1 bad":                     "",
		"1 from 192.0.2.1\n1 key ann\n1 key ann":           "",
		"1 from 192.0.2.1\n1 key ann\n1 key bob":           "192.0.2.1",
	} {
		if got := strikesOf(f.NewReader(), text); got != want {
			t.Errorf("%q strikes %q", text, got)
		}
	}
	synctest.Test(t, func(t *testing.T) {
		r := f.NewReader()
		strikesOf(r, "1 from 192.0.2.1")
		time.Sleep(time.Hour)
		if got := strikesOf(r, "1 bad"); got != "" {
			t.Errorf("a process id that came round again strikes %s", got)
		}
	})
}

func TestLinesOfOneMatchCountOnceAndThoseBetweenThemStay(t *testing.T) {
	f := filterOf(t, "maxlines", "4", "failregex", `^(?P<n>\d) from <ADDR><SKIPLINES>(?P=n) bad$`)
	for text, want := range map[string]string{
		"1 from 192.0.2.1\n2 from 192.0.2.2\n1 bad\n2 bad\n2 bad": "192.0.2.1 192.0.2.2",
		"1 from 192.0.2.1\na\nb\nc\n1 bad":                        "",
	} {
		if got := strikesOf(f.NewReader(), text); got != want {
			t.Errorf("%q strikes %q", text, got)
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
		stamp := f.NewReader().Match([]byte(date+" no 192.0.2.1 since 2020-01-01 00:00:00"), failregex.Stamp{}).Stamp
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
	f.Add(`^(?P<a>ab)?(?(a)cd|ef) (?!gh)(\w+) \2 <ADDR>`, "", "ef ij ij 192.0.2.1")
	f.Fuzz(func(t *testing.T, pattern, date, line string) {
		filter := failregex.New()
		if filter.Add("failregex", pattern) != nil || date != "" && filter.Add("datepattern", date) != nil {
			return
		}
		filter.Risk()
		m := filter.NewReader().Match([]byte(line), failregex.Stamp{})
		m.Stamp.Time(time.UTC, time.Now())
		if m.WhyNot == "" && (!m.Addr.IsValid() || !filter.MayMatch([]byte(line))) {
			t.Fatalf("%q finds %s in %q, which the prefilter passes: %v", pattern, m.Addr, line, filter.MayMatch([]byte(line)))
		}
	})
}

func FuzzALineHasTheSameDateWhateverCameBefore(f *testing.F) {
	f.Add("Dec 29 03:00:00 web x 192.0.2.1", "Dec 29 03:00:00 web y 192.0.2.1")
	f.Add("Dec 29 03:00:00 20 x", "Dec 29 03:00:00 2025 x")
	f.Add("2026-12-29 03:00:00  web x", "2026-12-29 03:00:00  +0100 x")
	f.Add("03:00:00 web x", "03:00:00 web 2026-12-29 04:00:00")
	now := time.Date(2026, 12, 30, 0, 0, 0, 0, time.UTC)
	filter := failregex.New()
	f.Fuzz(func(t *testing.T, before, line string) {
		reader := filter.NewReader()
		reader.Match([]byte(before), failregex.Stamp{})
		got, want := reader.Match([]byte(line), failregex.Stamp{}).Stamp, filter.FindStamp([]byte(line))
		if got.To != want.To || !got.Time(time.UTC, now).Equal(want.Time(time.UTC, now)) {
			t.Fatalf("%q after %q has the date %+v, and by itself %+v", line, before, got, want)
		}
	})
}

func TestTheContentIsCapturedWhole(t *testing.T) {
	filter := filterOf(t, "prefregex", `^app: <F-CONTENT>.+</F-CONTENT>$`, "failregex", `^no <ADDR>$`)
	filter.KeepCaptures = true
	m := filter.NewReader().MatchUndated([]byte("app: no 192.0.2.1"))
	if !slices.Contains(m.Captures, failregex.Capture{Name: "content", Text: "no 192.0.2.1"}) {
		t.Errorf("%+v", m)
	}
}
