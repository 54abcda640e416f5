// Package bench measures edgeban beside its peers, on the same generated work in one run.
// Each benchmark checks that the work was done, and reports medians and their ratios.
package bench

import (
	"slices"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// A series is the results of one measurement, a number for each round.
type series []float64

func (s series) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[min(int(q*float64(len(s))), len(s)-1)]
}

func (s series) median() float64 { return s.quantile(0.5) }
