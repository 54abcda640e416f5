package filter

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"
)

// A word is the text around its stars, in lower case.
type word [][]byte

// acceptWords ignores letter case. A * stands for any text, and - for none.
func acceptWords(texts []string) func([]byte) bool {
	var words []word
	for _, text := range texts {
		if text == "-" {
			text = ""
		}
		words = append(words, bytes.Split([]byte(strings.ToLower(text)), []byte("*")))
	}
	return func(got []byte) bool {
		var room [256]byte
		lower := appendLower(room[:0], got)
		return slices.ContainsFunc(words, func(w word) bool { return w.matches(lower) })
	}
}

// appendLower spares most texts the allocation of bytes.ToLower.
func appendLower(lower, text []byte) []byte {
	for _, c := range text {
		switch {
		case c >= utf8.RuneSelf:
			return bytes.ToLower(text)
		case 'A' <= c && c <= 'Z':
			c += 'a' - 'A'
		}
		lower = append(lower, c)
	}
	return lower
}

func (w word) matches(text []byte) bool {
	text, begins := bytes.CutPrefix(text, w[0])
	if !begins || len(w) == 1 {
		return begins && len(text) == 0
	}
	for _, part := range w[1 : len(w)-1] {
		var found bool
		if _, text, found = bytes.Cut(text, part); !found {
			return false
		}
	}
	return bytes.HasSuffix(text, w[len(w)-1])
}
