// Package percent decodes URL escapes as lenient applications do. An invalid escape stays as it
// stands, where net/url would give up on the whole text.
package percent

import (
	"bytes"
	"encoding/hex"
)

// Next decodes the first byte of text, which must not be empty, and returns how many bytes spelled it.
func Next(text []byte) (decoded byte, width int) {
	if text[0] != '%' {
		return text[0], 1
	}
	return nextEscape(text)
}

// nextEscape stands apart so that Next is inlined.
func nextEscape(text []byte) (decoded byte, width int) {
	var b [1]byte
	if n, _ := hex.Decode(b[:], text[1:min(len(text), 3)]); n == 0 {
		return '%', 1
	}
	return b[0], 3
}

// DecodeQuery also takes + for a space. It returns text itself if there is nothing to decode.
func DecodeQuery(text []byte) []byte {
	if !bytes.ContainsAny(text, "%+") {
		return text
	}
	decoded := make([]byte, 0, len(text))
	for len(text) > 0 {
		b, width := Next(text)
		if text[0] == '+' {
			b = ' '
		}
		decoded = append(decoded, b)
		text = text[width:]
	}
	return decoded
}
