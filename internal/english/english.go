// Package english puts numbers into sentences.
package english

import (
	"fmt"
	"strings"
)

// Plural writes "1 ban" and "2 bans".
func Plural[N int | uint64](n N, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s"):
		noun += "es"
	default:
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
