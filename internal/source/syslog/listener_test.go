package syslog

import (
	"bytes"
	"runtime"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
	"github.com/edgeban/edgeban/internal/source"
)

func FuzzAMessageIsOneLineOfItsSender(f *testing.F) {
	f.Add("a\n<38>Mar  4 05:06:07 web sshd[1]: Invalid user a from 192.0.2.1\r\n\x00")
	f.Add(`] [x a="b"] sshd[1]: a`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, header := range []string{"<190>Mar  4 05:06:07 web nginx: ", "<190>Mar  4 05:06:07 nginx: ", `<14>1 2026-03-04T05:06:07Z web nginx - - [x a="b"] `} {
			var lines [][]byte
			l := newListener("syslog:test", source.Sink{Consume: func(b source.Batch) { lines = append(lines, bytes.Split(b.Data, []byte("\n"))...) }}, nil)
			l.pass([]byte(header + "GET " + text))
			l.close()
			var line wrapper.Line
			unwrapper := wrapper.Unwrapper{Kind: wrapper.Syslog}
			if len(lines) != 1 || unwrapper.Unwrap(lines[0], &line) != nil {
				t.Fatalf("it becomes %q", lines)
			}
			want := "GET " + strings.ReplaceAll(strings.TrimRight(text, "\x00\r\n"), "\n", `\n`)
			if string(line.Program) != "nginx" || len(line.PID) > 0 || string(line.Text) != want {
				t.Errorf("%q reads as %q of %s[%s]", lines[0], line.Text, line.Program, line.PID)
			}
		}
	})
}

func heap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestMessagesPastTheCapAreLostAndReportedHoweverSmall(t *testing.T) {
	for size, count := range map[int]int{1: 10 * maxWaiting / queueOverhead, 4000: 10 * maxWaiting / 4000} {
		resume := make(chan struct{})
		l := newListener("syslog:test", source.Sink{Consume: func(source.Batch) { <-resume }}, nil)
		before, message := heap(), bytes.Repeat([]byte("a"), size)
		for range count {
			l.pass(message)
		}
		if grown := heap() - before; grown > maxWaiting*3/2 {
			t.Errorf("messages of %d bytes hold %d MiB", size, grown>>20)
		}
		if problems := l.problems(); len(problems) != 1 || problems[0].Kind != health.LogGap {
			t.Errorf("messages of %d bytes give the problems %v", size, problems)
		}
		close(resume)
		l.close()
	}
}
