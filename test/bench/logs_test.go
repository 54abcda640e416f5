package bench

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/test/lab"
	"github.com/edgeban/edgeban/test/visits"
)

// replayPerLine is in CPU microseconds, its start included.
func replayPerLine(b *testing.B, w workload, files lab.Files) func() float64 {
	b.Helper()
	log, refusals := w.write(b)
	dir := newPeer(b, files).dir
	return func() float64 {
		return cpuOf(b, fmt.Sprint("nginx-429: 0 bans from ", refusals, " strikes"), lab.Binary(), "replay", "-c", dir, log) * 1e6 / float64(w.lines)
	}
}

func BenchmarkReplay(b *testing.B) {
	log, refusals := usual.write(b)
	own := replayPerLine(b, usual, nil)
	fail2ban := fail2banPerLine(b, usual, accessFilter)
	crowdsec := crowdsecPerLine(b, usual)
	byPattern := replayPerLine(b, usual, lab.Files{"filter.d/nginx-429.conf": accessFilter})
	r := newResults(b)
	for b.Loop() {
		r.add("µs/line", own())
		r.add("grep-µs", cpuOf(b, fmt.Sprintln(refusals), "env", "LC_ALL=C", "grep", "-c", " 429 ", log)*1e6/float64(usual.lines))
		r.add("failregex-µs", byPattern())
		r.add("fail2ban-µs", fail2ban())
		r.add("crowdsec-µs", crowdsec())
	}
	r.report()
	r.ratio("times-grep", "µs/line", "grep-µs")
	r.ratio("ahead-of-fail2ban", "fail2ban-µs", "µs/line")
	r.ratio("failregex-ahead", "fail2ban-µs", "failregex-µs")
	r.ratio("ahead-of-crowdsec", "crowdsec-µs", "µs/line")
}

// follow has a daemon read logs while they are written, and returns its CPU microseconds for a line.
func follow(b *testing.B, d *lab.Daemon, jail string, logs map[string]workload) float64 {
	b.Helper()
	texts := map[string][]byte{}
	lines := 0
	strikes := 0
	for name, w := range logs {
		text, refusals := w.text()
		texts[d.Path(name)] = text
		lines += w.lines
		if name != "error.log" {
			strikes += refusals
		}
	}
	before := d.CPU()
	lab.Must(b, pour(texts))
	time.Sleep(100 * time.Millisecond)
	d.AwaitMetric(`edgeban_strikes_total{jail="`+jail+`"}`, strikes)
	return float64((d.CPU() - before).Microseconds()) / float64(lines)
}

func BenchmarkLive(b *testing.B) {
	json, refusals := usual, usual
	json.spell, refusals.refused = asJSON, 1
	witnesses := refusals.of(usual.lines / 2)
	witnesses.refusal = 503
	errors := witnesses
	errors.spell = asError
	for _, kind := range []struct {
		name, jail string
		files      lab.Files
		logs       map[string]workload
	}{
		{"usual", "nginx-429", nil, map[string]workload{"access.log": usual}},
		{"only-429", "nginx-429", nil, map[string]workload{"access.log": refusals}},
		{"json", "nginx-429", lab.Files{"jail.local": "[DEFAULT]\nlogformat = " + jsonFormat}, map[string]workload{"access.log": json}},
		{"error-log", "nginx-limit-req", nil, map[string]workload{"access.log": witnesses, "error.log": errors}},
	} {
		b.Run(kind.name, func(b *testing.B) {
			replay, r := replayPerLine(b, usual, nil), newResults(b)
			for b.Loop() {
				d := newEdge(b).Edgeban(kind.files)
				r.add("µs/line", follow(b, d, kind.jail, kind.logs))
				d.Kill()
				lab.Write(b, d.Path("access.log"), "")
				r.add("replay-µs", replay())
				if len(kind.logs) > 1 {
					r.add("fail2ban-µs", fail2banPerLine(b, errors, errorFilter)())
				}
			}
			r.report()
			r.ratio("times-replay", "µs/line", "replay-µs")
		})
	}
}

// BenchmarkTop follows the same log with and without the counting for top.
func BenchmarkTop(b *testing.B) {
	r := newResults(b)
	for b.Loop() {
		for unit, counts := range map[string]string{"µs/line": "true", "uncounted-µs": "false"} {
			d := newEdge(b).Edgeban(lab.Files{"edgeban.conf": "[daemon]\ncount_traffic = " + counts})
			r.add(unit, follow(b, d, "nginx-429", map[string]workload{"access.log": usual}))
			if counts == "true" && !strings.HasPrefix(d.Run("top"), fmt.Sprint(usual.lines, " requests")) {
				b.Fatal("not all requests were counted")
			}
			d.Kill()
			lab.Write(b, d.Path("access.log"), "")
		}
	}
	r.report()
	r.ratio("times-uncounted", "µs/line", "uncounted-µs")
}

// BenchmarkAdvise reads a gigabyte of generated days, in wall-clock seconds.
func BenchmarkAdvise(b *testing.B) {
	const gigabyte = 1e9
	path := filepath.Join(lab.Dir(b), "access.log")
	lines := 0
	for seed, size := uint64(0), 0; size < gigabyte; seed++ {
		traffic := visits.New(visits.Shop, seed).Visitors(10_000)
		traffic.Attack(visits.Attack{Scattered: true, Addresses: 5000, Requests: 20, Over: time.Hour, Paths: []string{"/p/%d"}})
		traffic.Attack(visits.Attack{Scattered: true, Addresses: 5, Requests: 5000, Over: time.Minute, Paths: []string{"/x%d.php"}, Status: 404})
		text := strings.ReplaceAll(traffic.Log(), "[02/Mar/", fmt.Sprintf("[%02d/Mar/", seed+1))
		lab.Write(b, path+fmt.Sprint(".", seed), text)
		size += len(text)
		lines += len(traffic.Requests)
	}
	logs, err := filepath.Glob(path + ".*")
	lab.Must(b, err)
	r := newResults(b)
	for b.Loop() {
		for unit, args := range map[string][]string{"advise-s": {"advise"}, "forecast-s": {"advise", "--rate", "10r/s"}, "top-s": {"top"}, "replay-s": {"replay"}} {
			began := time.Now()
			cpuOf(b, fmt.Sprint(lines, " "), slices.Concat([]string{lab.Binary(), "-c", b.TempDir()}, args, logs)...)
			r.add(unit, time.Since(began).Seconds())
		}
	}
	r.report()
	b.ReportMetric(float64(lines), "lines")
}
