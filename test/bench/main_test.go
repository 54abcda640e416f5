// Package bench measures edgeban beside its peers, on the same generated work in one run.
// Each benchmark checks that the work was done, and reports medians and their ratios.
package bench

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// A series is the results of one measurement, a number for each round.
type series []float64

func (s series) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[min(int(q*float64(len(s))), len(s)-1)]
}

func (s series) median() float64 { return s.quantile(0.5) }

// results gathers a series for each unit, and reports their medians.
type results struct {
	b      *testing.B
	byUnit map[string]series
}

func newResults(b *testing.B) results { return results{b, map[string]series{}} }

func (r results) add(unit string, value float64) {
	r.byUnit[unit] = append(r.byUnit[unit], value)
}

// ratio reports the median of one series over that of another.
func (r results) ratio(name, above, below string) {
	r.b.ReportMetric(r.byUnit[above].median()/r.byUnit[below].median(), name)
}

func (r results) report() {
	r.b.ReportMetric(0, "ns/op") // which hides it
	for unit, values := range r.byUnit {
		r.b.ReportMetric(values.median(), unit)
	}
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

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

const edgeAddr, visitorAddr = "192.0.2.1", "203.0.113.9"

func newEdge(b *testing.B) *lab.Host { return lab.NewNetwork(b).Host(edgeAddr) }
