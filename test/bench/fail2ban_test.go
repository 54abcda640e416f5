package bench

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

// These are the quickest way to tell fail2ban what a 429 is.
const (
	accessPattern = `^<ADDR> \S+ \S+ \[[^\]]*\] "[^"]*" 429 `
	accessDate    = `^[^\[]*\[(%d/%b/%Y:%H:%M:%S %z)`
)

func filterText(pattern, date string) string {
	return "[Definition]\nfailregex = " + pattern + "\ndatepattern = " + strings.ReplaceAll(date, "%", "%%") + "\n"
}

// fail2banPerLine is the CPU microseconds that fail2ban-regex takes for a line, less its start.
func fail2banPerLine(b *testing.B, w workload, pattern, date string) func() float64 {
	b.Helper()
	w.lines = 50_000
	log, refusals := w.write(b)
	filter, empty := filepath.Join(lab.Dir(b), "filter.conf"), filepath.Join(lab.Dir(b), "empty.log")
	lab.Write(b, filter, filterText(pattern, date))
	lab.Write(b, empty, "")
	return func() float64 {
		run := func(log string, matches int) float64 {
			return cpuOf(b, fmt.Sprint(" ", matches, " matched"), "fail2ban-regex", "--usedns=no", "--no-check-all", "--print-no-missed", log, filter)
		}
		return (run(log, refusals) - run(empty, 0)) * 1e6 / float64(w.lines)
	}
}

func BenchmarkFailregex(b *testing.B) {
	log, refusals := usual.write(b)
	dir := lab.Dir(b)
	lab.Write(b, dir+"/filter.d/nginx-429.conf", filterText(accessPattern, accessDate))
	peer := fail2banPerLine(b, usual, accessPattern, accessDate)
	var own, theirs series
	for b.Loop() {
		own = append(own, cpuOf(b, fmt.Sprint("from ", refusals, " strikes"), lab.Binary(), "replay", "-c", dir, "--jail", "nginx-429", log)*1e6/float64(usual.lines))
		theirs = append(theirs, peer())
	}
	b.ReportMetric(own.median(), "µs/line")
	b.ReportMetric(theirs.median(), "fail2ban-µs/line")
	b.ReportMetric(theirs.median()/own.median(), "times-ahead")
}
