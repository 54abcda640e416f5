package nginxlog

import (
	"bytes"
	"iter"
)

// Lines yields the lines of text that are not blank, without line endings or a byte order mark.
func Lines(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(text) > 0 {
			var raw []byte
			raw, text = CutLine(text)
			if len(raw) > 0 && !yield(raw) {
				return
			}
		}
	}
}

// CutLine returns the first line of text as Lines would, or nothing if it is blank, and the rest.
func CutLine(text []byte) (raw, rest []byte) {
	raw = text
	if end := bytes.IndexByte(text, '\n'); end >= 0 {
		raw = text[:end]
		rest = text[end+1:]
	}
	if n := len(raw); n > 0 && raw[n-1] == '\r' {
		raw = raw[:n-1]
	}
	// Only a line that begins oddly can be blank or marked.
	if len(raw) > 0 && (raw[0] <= ' ' || raw[0] > '~') {
		raw = bytes.TrimPrefix(raw, []byte("\uFEFF"))
		if len(bytes.TrimSpace(raw)) == 0 {
			raw = nil
		}
	}
	return raw, rest
}
