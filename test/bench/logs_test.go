package bench

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/test/lab"
)

// A workload describes a log: 5,000 lines a second, of 200 bytes each.
type workload struct {
	lines, clients int
	// refused is the share of lines with status 429.
	refused float64
}

var usual = workload{lines: 1_000_000, clients: 100_000, refused: 0.05}

func clientAddr(i int) string { return fmt.Sprintf("198.%d.%d.%d", 18+i>>16, i>>8&0xff, i&0xff) }

// write returns the path of a new log, and the number of refusals in it.
func (w workload) write(b *testing.B) (path string, refusals int) {
	b.Helper()
	path = filepath.Join(lab.Dir(b), "access.log")
	file, err := os.Create(path)
	lab.Must(b, err)
	out, random, start := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 1)), time.Now().Add(-time.Hour)
	const agent = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36 Edg/140.0"
	for i := range w.lines {
		status := 200
		if random.Float64() < w.refused {
			status, refusals = 429, refusals+1
		}
		stamp := start.Add(time.Duration(i) * time.Second / 5000).Format("02/Jan/2006:15:04:05 -0700")
		line := fmt.Sprintf(`%s - - [%s] "GET /products/%d?page=%d HTTP/1.1" %d %d "https://shop.example/" "%s`,
			clientAddr(random.IntN(w.clients)), stamp, random.IntN(100_000), random.IntN(20), status, 1000+random.IntN(9000), agent)
		fmt.Fprint(out, line[:198], "\"\n")
	}
	lab.Must(b, errors.Join(out.Flush(), file.Close()))
	return path, refusals
}

// cpuOf runs a command whose output must hold proof of its work, and returns its CPU seconds.
func cpuOf(b *testing.B, proof string, command ...string) float64 {
	b.Helper()
	result := lab.Execute(b, "", command...)
	if output := result.Stdout + result.Stderr; result.Status != 0 || !strings.Contains(output, proof) {
		b.Fatalf("%q did not print %q:\n%s", command, proof, output[max(len(output)-2000, 0):])
	}
	return result.CPU.Seconds()
}

func BenchmarkReplayAgainstGrep(b *testing.B) {
	log, refusals := usual.write(b)
	var own, grep series
	for b.Loop() {
		own = append(own, cpuOf(b, fmt.Sprint("nginx-429: 0 bans from ", refusals, " strikes"), lab.Binary(), "replay", "-c", b.TempDir(), log))
		grep = append(grep, cpuOf(b, fmt.Sprintln(refusals), "env", "LC_ALL=C", "grep", "-c", " 429 ", log))
	}
	b.ReportMetric(own.median()*1e9/float64(usual.lines), "ns/line")
	b.ReportMetric(grep.median()*1e9/float64(usual.lines), "grep-ns/line")
	b.ReportMetric(own.median()/grep.median(), "times-grep")
}
