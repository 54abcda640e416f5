package wrapper_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/parse/wrapper"
	"github.com/edgeban/edgeban/internal/source"
)

const stamp = "2026-03-04T05:06:07.5Z"

func TestSyslogsLinesAreCutIntoTheirParts(t *testing.T) {
	unwrapper := wrapper.Unwrapper{Kind: wrapper.Syslog}
	for raw, want := range map[string]string{
		"Mar  4 05:06:07 web sshd[12]: a: b":                                       "03-04 05:06:07 sshd 12 a: b",
		"Mar  4 05:06:07.123456 web kernel: a":                                     "03-04 05:06:07 kernel  a",
		"2026-03-04T06:06:07.123+01:00 web postfix/smtpd[7]: a":                    "03-04 05:06:07 postfix/smtpd 7 a",
		"2026-03-04T06:06:07+0100 web sshd[12]: a":                                 "03-04 05:06:07 sshd 12 a",
		"<190>Mar  4 05:06:07 nginx: a b: c":                                       "03-04 05:06:07 nginx  a b: c",
		`<14>1 2026-03-04T05:06:07Z web app 9 ID [x a="\"] b"][y] ` + "\ufeffa: b": "03-04 05:06:07 app 9 a: b",
		"<14>1 2026-03-04T05:06:07Z web app - - -":                                 "03-04 05:06:07 app  ",
		"Mar  4 05:06:07 web has no tag: a":                                        "",
		`192.0.2.1 - - [04/Mar/2026:05:06:07 +0000] "GET / HTTP/1.1" 200 1`:        "",
		"": "",
	} {
		var line wrapper.Line
		got := ""
		if unwrapper.Unwrap([]byte(raw), &line) == nil {
			got = fmt.Sprintf("%s %s %s %s", line.Time.UTC().Format("01-02 "+time.TimeOnly), line.Program, line.PID, line.Text)
		}
		if got != want {
			t.Errorf("%q reads as %q, want %q", raw, got, want)
		}
	}
}

func piece(kind wrapper.Kind, stream, text string, last bool) []byte {
	mark, ending := "P", ""
	if last {
		mark, ending = "F", "\n"
	}
	if kind == wrapper.CRI {
		return []byte(stamp + " " + stream + " " + mark + " " + text)
	}
	quoted, _ := json.Marshal(text + ending) // a string always can be
	return fmt.Appendf(nil, `{"log":%s,"stream":%q,"time":%q}`, quoted, stream, stamp)
}

func TestPiecesOfTwoStreamsAreJoinedApart(t *testing.T) {
	for _, kind := range []wrapper.Kind{wrapper.Docker, wrapper.CRI} {
		random := rand.New(rand.NewPCG(1, 2))
		u := wrapper.Unwrapper{Kind: kind}
		var written [2]string
		for i := range 2000 {
			stream := wrapper.Stream(random.IntN(2))
			text := fmt.Sprintf(` "%d" F `, i)[:random.IntN(7)]
			last := random.IntN(3) == 0
			written[stream] += text
			var line wrapper.Line
			err := u.Unwrap(piece(kind, []string{"stdout", "stderr"}[stream], text, last), &line)
			if !last && errors.Is(err, wrapper.ErrPartial) {
				continue
			}
			if !last || err != nil || line.Stream != stream || string(line.Text) != written[stream] {
				t.Fatalf("%s: piece %d gives %q of stream %d and %v, want %q of %d", kind, i, line.Text, line.Stream, err, written[stream], stream)
			}
			written[stream] = ""
		}
	}
}

func TestTheRestOfABrokenLineIsNoLine(t *testing.T) {
	for _, kind := range []wrapper.Kind{wrapper.Docker, wrapper.CRI} {
		u := wrapper.Unwrapper{Kind: kind}
		unwrap := func(text string, last bool) error {
			return u.Unwrap(piece(kind, "stdout", text, last), &wrapper.Line{})
		}
		got := []error{unwrap(strings.Repeat("a", source.MaxLine), false), unwrap("a", false), unwrap("forged", true), unwrap("whole", true)}
		u.NoteLoss()
		got = append(got, unwrap("forged", true), unwrap("whole", true))
		if want := []error{wrapper.ErrPartial, wrapper.ErrPartial, wrapper.ErrTooLong, nil, wrapper.ErrTooLong, nil}; !slices.Equal(got, want) {
			t.Errorf("%s: %v", kind, got)
		}
	}
}

func FuzzUnwrap(f *testing.F) {
	f.Add(piece(wrapper.Docker, "stderr", "a", true))
	f.Add(piece(wrapper.CRI, "stdout", "a", true))
	f.Add([]byte(stamp + " stdout web sshd[1]: a"))
	f.Add([]byte(`<14>1 - web app 9 ID [x a="b"] c`))
	f.Fuzz(func(t *testing.T, raw []byte) {
		for _, kind := range []wrapper.Kind{wrapper.Docker, wrapper.CRI, wrapper.Syslog, wrapper.Journal} {
			var line wrapper.Line
			u := wrapper.Unwrapper{Kind: kind}
			if u.Unwrap(raw, &line) == nil && kind != wrapper.Docker && !strings.HasSuffix(string(raw), string(line.Text)) {
				t.Errorf("%s finds %q in %q", kind, line.Text, raw)
			}
		}
	})
}
